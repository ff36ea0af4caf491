"""A report in a real browser."""

import time
from pathlib import Path

import numpy as np
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

REPORT = "report in.parquet -o page.html"
# Renders each sound a second time, to get the samples that go to the loudspeaker.
_LISTEN = """
const start = AudioBufferSourceNode.prototype.start;
window.heard = [];
AudioBufferSourceNode.prototype.start = function (...times) {
    start.apply(this, times);
    const seconds = Math.min(times[2] ?? Infinity, this.buffer.duration - (times[1] ?? 0));
    const context = new OfflineAudioContext(1, Math.round(16000 * seconds), 16000);
    const copy = new AudioBufferSourceNode(context, { buffer: this.buffer });
    copy.connect(context.destination);
    start.apply(copy, times);
    context.startRendering().then((result) => heard.push([...result.getChannelData(0)]));
};"""


class Page:
    def __init__(self, browser, path="page.html"):
        self.browser = browser
        self.wait("!globalThis.counter || !writesUnderWay")  # Or it would ask before it leaves.
        browser.get_log("browser")
        browser.get(path if "://" in path else Path(path).absolute().as_uri())
        self.wait("counter.textContent")
        browser.execute_script(_LISTEN)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [" ".join(each.text.split()) for each in self.all(selector)]

    def wait(self, expression):
        script = f"return {expression}"
        return WebDriverWait(self.browser, 30, 0.02).until(lambda b: b.execute_script(script))

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def played(self):
        """The samples of the next sound, at 16 kHz."""
        return np.array(self.wait("heard.shift()"))

    def export(self):
        Path("review.tsv").unlink(missing_ok=True)
        settings = {"behavior": "allow", "downloadPath": str(Path.cwd())}
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", settings)
        self.all("#export")[0].click()
        file = Path("review.tsv")
        for _ in range(1500):
            if file.exists() and file.stat().st_size:
                break
            time.sleep(0.02)
        return file.read_bytes().decode()
