"""Decisions in the page, and what the exported file does to the corpus."""

import shlex
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from tests.helpers.alignments import recording, said, save_rows, unscripted
from tests.helpers.browsing import REPORT, Page
from tests.helpers.media import babble, encode
from tests.helpers.running import column, invoke, save
from tests.helpers.speaking import LETTERS, saying
from tests.support import read_jsonl


def text_of(page):
    return page.all("textarea")[0].get_property("value")


def test_from_wrong_transcripts_to_a_clean_manifest(browser):
    speech = {"a": "see you on monday", "b": "quite another thing", "c": "good", "d": "he knows it"}
    texts = ["See you on Friday!", "The wrong file entirely.", "Good.", "He snews it."]
    Path("vocab.txt").write_text("\n".join(LETTERS))
    audio = [encode(f"{id_}.wav", babble(1), "pcm_s16le") for id_ in speech]
    logits = list(map(saying, speech.values()))
    save({"id": list(speech), "audio": audio, "text": texts, "logits": logits}, "corpus.parquet")
    settings = "--vocab vocab.txt --frame-ms 20"
    invoke(f"ctc-align corpus.parquet {settings} -o aligned.parquet")
    invoke("report aligned.parquet -o page.html")

    page = Page(browser)
    assert page.texts("h3") == ["b", "a", "d", "c"]
    page.press("jd", "j", Keys.RIGHT * 6, "h")
    assert page.texts("#counter") == ["2 of 4 reviewed"]
    page = Page(browser)
    assert page.texts(".verdict") == ["dropped", "corrected", "", ""]
    assert page.export() == "id\tverdict\ttext\nb\tdrop\t\na\tfixed\tSee you on Monday!\n"

    invoke(f"ctc-align aligned.parquet {settings} --update review.tsv --format manifest -o m.jsonl")
    assert [x["text"] for x in read_jsonl("m.jsonl")] == [
        "See you on Monday!",
        "Good.",
        "He snews it.",
    ]
    # The page's own command also drops what is over the threshold and has no verdict.
    command = page.all("pre")[0].get_property("textContent").replace("\\\n", "")
    invoke(f"{shlex.join(shlex.split(command)[1:])} {settings}")
    assert column("cat clean.parquet", "text") == ["See you on Monday!", "Good."]


def test_corrections_find_their_words_after_other_edits(browser):
    heard = {0: "THE", 1: "", 3: "TWO CATS"}
    first = said("A big \U00020bb7 \u201cdog\u201d, sat.", 1, heard=heard)
    text = f"{first[0]['text']}\r\nNot read. Bye."
    sentences = first, said("Not read.", None), said("Bye.", 9)
    aside = [unscripted("AND SO ON", 10, 12)]
    save_rows(recording(*sentences, id="a", text=text, unscripted=aside))
    invoke(REPORT)
    page = Page(browser)
    page.press("jc", Keys.END)
    browser.execute_script("document.activeElement.setSelectionRange(0, 0)")
    page.press("Ok: ", Keys.ESCAPE)
    for index in (2, 4, 0, 4):
        page.all(".take")[index].click()
    page = Page(browser)
    for index in (1, 3):
        page.all(".take")[index].click()
    assert text_of(page) == "Ok: The \U00020bb7 \u201ctwo cats\u201d, sat.\nBye. and so on"
    page.press("r")
    assert page.texts(".verdict") == ["corrected"]
    page.press("u")
    assert (text_of(page), page.texts("#counter")) == (text.replace("\r", ""), ["0 of 1 reviewed"])
    page.press("u")
    assert text_of(page).startswith("Ok: The")


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4, 5), (5, 4, 3, 2, 1, 0)])
def test_neighbours_are_removed_in_any_order(browser, order):
    text = "um uh It was, you see, late er ah"
    heard = dict.fromkeys((0, 1, 4, 5, 7, 8), "")
    save_rows(recording(said(text, 1, heard=heard), id="a", text=text))
    invoke(REPORT)
    page = Page(browser)
    for index in order:
        page.all(".take")[index].click()
    assert text_of(page) == "It was, late"


def test_a_corrected_list_of_cues_keeps_its_cues(browser):
    sentences = said("One red line.", 0, heard={1: "LONG"}), said("Two.", 3)
    save_rows(recording(*sentences, id="a", text=["One red\nline.", "Two."]))
    invoke(REPORT)
    page = Page(browser)
    page.all(".take")[0].click()
    page.export()
    assert column("cat in.parquet --update review.tsv", "text") == [["One long line.", "Two."]]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hi," he said', "=1+1", "\\=A1", "a\tb\nc\\n", '5" disk', " 007 "],
        ['"all quoted"'],
        ["NA"],
    ],
)
def test_any_id_and_text_survive_the_file(browser, texts):
    save_rows(*(recording(said("Hi.", 0), name=x, text="Hi.") for x in texts))
    invoke(f"{REPORT} --id name")
    page = Page(browser)
    for box, text in zip(page.all("textarea"), texts, strict=True):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        browser.execute_script(script, box, text)
    assert "\t=" not in page.export()
    assert "--on name" in page.all("pre")[0].get_property("textContent")
    assert column("cat in.parquet --update review.tsv --on name", "text") == texts


def test_decisions_stay_with_their_own_report(browser):
    def report_on(text):
        save_rows(recording(said(text, 0), id="a"))
        invoke(REPORT)

    report_on("One.")
    Page(browser).press("jd")
    for text, verdict in [("Two.", ""), ("One.", "dropped")]:
        report_on(text)
        assert Page(browser).texts(".verdict") == [verdict]


def test_closing_is_questioned_only_while_decisions_are_neither_saved_nor_exported(browser):
    save_rows(recording(said("Unsaved.", 0), id="a"))
    invoke(REPORT)
    page = Page(browser)
    may_close = "dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    page.press("jr")
    page.wait(may_close)
    browser.execute_script("IDBObjectStore.prototype.put = () => { throw new Error('full'); }")
    page.press("d")
    assert "Export" in page.texts("#warning")[0] and page.wait(f"!{may_close}")
    assert page.export().endswith("a\tdrop\t\n") and page.wait(may_close)


def test_rows_that_an_update_could_not_tell_apart_take_no_decisions(browser):
    save_rows(*(recording(said("Hi.", 0), id=x) for x in ("a", "a", None, "b")))
    invoke(REPORT)
    assert Page(browser).texts("#counter") == ["0 of 1 reviewed"]
    save_rows(recording(said("Hi.", 0), audio_filepath="a.wav", offset=3))
    assert "--id" in invoke(REPORT)
    assert not Page(browser).all(".review")
