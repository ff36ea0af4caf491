import os
import shutil

import pytest
from selenium import webdriver


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("it needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless mute-audio disable-gpu disable-background-networking disable-component-update"
    for flag in [
        *flags.split(),
        "window-size=1400,1000",
        *(["no-sandbox"] if os.geteuid() == 0 else []),
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
