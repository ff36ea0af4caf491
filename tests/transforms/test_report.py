"""The report's choice of rows, and its page in a real browser."""

import os
import re
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

import seqtool
from seqtool.errors import UsageError
from tests.helpers.alignments import recording, said, save_rows, unscripted
from tests.helpers.running import advice_of, error_of, invoke, save
from tests.support import SEQTOOL

REPORT = "report in.parquet -o page.html"
ATTACK = '</p><script>document.title="x"</script><img src=x onerror="document.title=1">$style&amp;'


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


class Page:
    def __init__(self, browser, path="page.html"):
        self.browser = browser
        browser.get_log("browser")
        browser.get(Path(path).absolute().as_uri())
        browser.execute_script(
            """window.times = [];
            for (const event of ["playing", "pause"])
                document.addEventListener(event, (e) => times.push(e.target.currentTime), true);"""
        )

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [" ".join(each.text.split()) for each in self.all(selector)]

    def wait(self, expression):
        script = f"return {expression}"
        return WebDriverWait(self.browser, 30, 0.05).until(lambda b: b.execute_script(script))

    def played(self):
        """Where the sound started and stopped."""
        return self.wait("times.length > 1 && times")


def save_silence(path, seconds=20):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16000 * seconds))


def is_word_at(start, played):
    """With 0.1 s before it and after its 0.24 s. A busy machine may stop late."""
    return -0.11 < played[0] - start < 0.24 and 0.33 < played[-1] - start < 3


@pytest.mark.parametrize("batch_bytes", [100, 1 << 20])
def test_the_worst_rows_and_the_histogram_are_those_of_all_rows(batch_bytes, monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch_bytes)
    gaps = np.random.default_rng(0).lognormal(1, 2, 300).round().tolist()
    gaps[5], gaps[70], gaps[71], gaps[200], gaps[201] = None, np.nan, None, np.inf, -1e-9
    [found] = seqtool.apply(
        seqtool.Report(top=40), pa.table({"id": range(300), "path_gap": gaps})
    ).to_pylist()
    aligned = [row for row in range(300) if row not in (5, 70, 71)]
    assert [int(row["id"]) for row in found["worst"]] == sorted(aligned, key=lambda r: -gaps[r])[
        :40
    ]
    assert [row["id"] for row in found["first_unaligned"]] == ["5", "70", "71"]
    assert found["unaligned"] == 3
    for each in found["histogram"]:
        inside = [each["from"] <= np.clip(gaps[row], 0, 1e300) < each["to"] for row in aligned]
        assert each["rows"] == sum(inside)
    assert sum(each["rows"] for each in found["histogram"]) == 297


def test_a_pipe_in_and_out():
    save_rows(recording(said("Hello.", 0), id="a"))
    invoke(REPORT)
    table = subprocess.run([*SEQTOOL, "cat", "in.parquet"], capture_output=True, check=True).stdout
    page = subprocess.run([*SEQTOOL, "report"], input=table, capture_output=True, check=True).stdout
    assert page.decode() == Path("page.html").read_text().replace("in.parquet", "standard input")


def test_wrong_calls():
    save({"id": ["a"]})
    error = error_of(REPORT, UsageError)
    assert "'path_gap'" in error.reason
    assert advice_of(error) == ["seqtool ctc-align"]
    assert "seqtool report" in invoke("cat in.parquet -o page.html", 2)
    save_rows(recording(said("Hello.", 0), wav=["a"]))
    assert "-o FILE.html" in invoke("report in.parquet -o x.parquet", 2)
    assert "no column 'sound'" in invoke(f"{REPORT} --audio sound", 2)
    assert re.search("'wav'.*no names", error_of(f"{REPORT} --audio wav", UsageError).reason)
    assert os.listdir() == ["in.parquet"]


def test_the_page_shows_what_went_wrong(browser):
    wrong = said("A red door.", 4, gaps={1: 35, 2: 3}, heard={1: "GREEN"})
    aside = [unscripted("CHAPTER ONE", 0, 2)]
    save_rows(
        recording(said("All good.", 0), id="good"),
        {"id": "bad", "error": "a logit is NaN", "text": "Lost."},
        recording(wrong, said("Skipped.", None), id="worst", unscripted=aside),
        recording(said("\u4f60\u597d", 0, "\u4f60\u597d", gaps={0: 1}), id="second"),
    )
    invoke(f"{REPORT} --top 2")
    page = Page(browser)
    assert page.texts("h3") == ["worst", "second", "bad"]
    assert page.texts(".summary") == ["The worst 2 of 3 aligned rows. 1 row could not be aligned."]
    assert page.texts(".passage") == [
        "0:00.0 not in the text CHAPTER ONE",
        "0:04.0 A red GREEN 35 door. 3",
        "not spoken Skipped.",
        "0:00.0 \u4f60\u597d",
    ]
    assert page.texts("article > p") == ["a logit is NaN", "Lost."]
    styles = [u.value_of_css_property("text-decoration-style") for u in page.all(".word u")]
    assert styles == ["double", "dotted"]
    assert page.texts("svg .count") == ["1", "1", "1"]
    assert not page.all("button")
    assert not browser.get_log("browser")


def test_text_stays_text_and_no_url_is_followed(browser):
    sentences = said(ATTACK, 0, [ATTACK], heard={0: ATTACK}), said(ATTACK, None)
    paths = ["http://localhost/a.wav", "javascript:alert(1)", "//localhost/a.wav", ATTACK]
    aside = [unscripted(ATTACK, 1, 2)]
    rows = [recording(*sentences, id=ATTACK, audio=path, unscripted=aside) for path in paths]
    save_rows(*rows, {"error": ATTACK, "text": ATTACK})
    assert "3 rows of the report with no such audio file" in invoke(REPORT)
    page = Page(browser)
    assert page.texts("body")[0].count(ATTACK) == 5 * len(paths) + 2
    assert (browser.title, len(page.all("script, img"))) == ("Alignment report", 1)
    assert len(page.all(".whole")) == 3
    for button in page.all(".whole"):
        button.click()
        page.wait("document.querySelector('footer p').textContent.startsWith('Cannot play')")
        assert all(s.get_property("src").startswith("file:///") for s in page.all("source"))


def test_a_click_or_a_key_plays_a_word(browser):
    name = "sound/a #1?%41 \u00e4:\\'\".wav"
    save_silence(f"corpus/{name}")
    save_rows(recording(said("One two three.", 5), wav=name), name="corpus/in.parquet")
    os.mkdir("pages")
    invoke("report corpus/in.parquet --audio wav -o pages/page.html")
    page = Page(browser, "pages/page.html")
    page.all(".word")[1].click()
    assert is_word_at(5.3, page.played())

    assert page.all("source")[0].get_dom_attribute("src").startswith("../corpus/sound/")

    os.rename("pages/page.html", "page.html")
    page = Page(browser)
    keys = [Keys.TAB, Keys.TAB, *[Keys.RIGHT] * 3, Keys.ENTER]
    webdriver.ActionChains(browser).send_keys(*keys).perform()
    assert is_word_at(5.6, page.played())


def test_a_book_shows_its_worst_passages_first(browser):
    book = [said(f"Line {i}.", i, gaps={1: 50 * (i == 2000)}) for i in range(3000)]
    save_rows(recording(*book, said("more " * 3000, 3000, gaps={999: 20})))
    invoke(REPORT)
    page = Page(browser)
    assert page.texts(".passage u") == ["2000.", "more"]
    assert page.texts(".note") == ["The worst of its 3,050 passages, worst first."]
    assert Path("page.html").stat().st_size < 100_000


def test_no_rows():
    save({"path_gap": pa.array([], "float64")})
    invoke(REPORT)
    assert ">0 aligned rows" in Path("page.html").read_text()
