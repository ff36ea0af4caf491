"""What the page shows."""

import pytest
from selenium.webdriver.support.select import Select

from tests.helpers.alignments import recording, said, save_rows, unscripted
from tests.helpers.browsing import REPORT, Page
from tests.helpers.running import invoke

ATTACK = '</p><script>document.title="x"</script><img src=x onerror="document.title=1">$style&amp;'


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
        "0:04.8 not spoken Skipped.",
        "0:00.0 \u4f60\u597d",
    ]
    assert page.texts("article > p") == ["a logit is NaN", "Lost."]
    styles = [u.value_of_css_property("text-decoration-style") for u in page.all(".word u")]
    assert styles == ["double", "dotted"]
    assert page.texts("svg .count") == ["1", "1", "1"]
    assert not page.all("[data-start]")
    assert not browser.get_log("browser")


def test_text_stays_text_and_no_url_is_followed(browser):
    sentences = said(ATTACK, 0, [ATTACK], heard={0: ATTACK}), said(ATTACK, None)
    paths = ["http://localhost/a.wav", "javascript:alert(1)", "//localhost/a.wav", ATTACK]
    aside = [unscripted(ATTACK, 1, 2)]
    rows = [recording(*sentences, id=ATTACK + x, audio=x, unscripted=aside) for x in paths]
    save_rows(*rows, {"error": ATTACK, "text": ATTACK})
    assert "5 rows of the report without audio" in invoke(REPORT)
    page = Page(browser)
    assert page.texts("body")[0].count(ATTACK) == 5 * len(paths) + 4
    assert (browser.title, len(page.all("script, img, [src], [href^=h]"))) == (
        "Alignment report",
        1,
    )
    assert not browser.get_log("browser")


@pytest.mark.parametrize("marked", [(), (1,), (2,), (1, 2, 3), (0, 4)])
def test_words_keep_their_order_in_text_of_two_directions(browser, marked):
    hebrew = "\u05d4\u05e2\u05d9\u05ea\u05d5\u05df\u05d4\u05d9\u05d5\u05dd"
    text = f"{hebrew} new york times {hebrew}"
    save_rows(recording(said(text, 0, gaps=dict.fromkeys(marked, 20)), id="a"))
    invoke(REPORT)
    lefts = [word.rect["x"] for word in Page(browser).all(".word")]
    assert sorted(range(5), key=lefts.__getitem__) == [4, 1, 2, 3, 0]


def test_a_book_shows_its_worst_passages_or_all_in_order(browser):
    book = [said(f"Line {i}.", i, gaps={1: 50 * (i == 200)}) for i in range(300)]
    save_rows(recording(*book, said("more " * 600, 300, gaps={99: 20}), id="book"))
    invoke(REPORT)
    page = Page(browser)
    shown = """[...document.querySelectorAll(".passage p")]
        .filter((each) => each.checkVisibility()).map((each) => each.textContent)"""
    assert page.texts(".passage u") == ["200.", "more"] and len(page.wait(shown)) == 5
    views = Select(page.all("select")[0])
    views.select_by_value("all")
    texts = page.wait(shown)
    assert len(texts) == 310 and texts[201:300] == [f"Line {i}." for i in range(201, 300)]
    views.select_by_value("worst")
    assert len(texts := page.wait(shown)) == 200 and texts[0].startswith("Line 200.")


def test_a_threshold_counts_the_rows_that_are_not_listed_too(browser):
    save_rows(*(recording(said("Hi.", 0, gaps={0: i}), id=f"u{i}") for i in range(40)))
    invoke(f"{REPORT} --top 3")
    page = Page(browser)
    assert page.texts("output") == ["would drop 25 of 40 rows (62.5 %)."]
    page.all("input")[0].clear()
    page.all("input")[0].send_keys("38")
    assert page.texts("output") == ["would drop 2 of 40 rows (5.0 %)."]
    assert page.texts(".over h3") == ["u39", "u38"]


def test_on_a_phone_nothing_is_cut_off_or_covers_the_focus(browser):
    save_rows(*(recording(said("Hi.", 0, gaps={0: 2**i}), id=f"{i}" * 60) for i in range(14)))
    invoke(REPORT)
    size = {"width": 390, "height": 600, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        page = Page(browser)
        assert page.wait("document.documentElement.scrollWidth") <= 390
        assert max(bar.rect["x"] + bar.rect["width"] for bar in page.all("rect")) < 390
        page.press("j" * 14)
        for _ in range(13):
            page.press("k")
            top = page.wait("[document.activeElement.getBoundingClientRect().top]")[0]
            assert top >= page.all("nav")[0].rect["height"]
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
