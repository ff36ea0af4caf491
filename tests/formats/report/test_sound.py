"""The samples that the page plays, compared with their source."""

import os
import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import soundfile
from selenium.webdriver import Keys

from tests.helpers.alignments import recording, said, save_rows, unscripted
from tests.helpers.browsing import REPORT, Page
from tests.helpers.media import assert_is_passage, babble, encode
from tests.helpers.running import invoke

RATE = 16000
SOUND = babble(20, RATE)


def assert_plays(page, button, start, end, sound=SOUND):
    button.click()
    assert_is_passage(page.played(), sound, RATE, start, end, error=0.002)


def test_a_long_mp3_of_variable_bitrate_in_a_page_that_is_moved_and_served(browser):
    sound = babble(300, RATE)
    sound[20 * RATE : 140 * RATE] = 0  # So that bytes are a poor guide to times.
    with soundfile.SoundFile(
        "a.mp3", "w", RATE, 1, bitrate_mode="VARIABLE", compression_level=0.5
    ) as file:
        file.write(sound)
    starts = range(143, 299, 12)
    save_rows(recording(*(said("One two.", at, gaps={1: 9}) for at in starts), audio="a.mp3"))
    assert "the page contains audio" in invoke(REPORT)
    assert os.path.getsize("page.html") < 100_000
    os.mkdir("served")
    os.rename("page.html", "served/page.html")
    os.remove("a.mp3")
    handler = partial(SimpleHTTPRequestHandler, directory="served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        page = Page(browser, f"http://127.0.0.1:{server.server_port}/page.html")
        server.shutdown()
    for word, at in zip(page.all(".stack .word")[:3], starts, strict=False):
        assert_plays(page, word, at + 0.2, at + 0.64, sound)


def test_a_row_plays_only_its_own_part_and_channel(browser):
    os.makedirs("corpus/clips")
    name = "a #1?%41 \u00e4'\".wav"
    encode(f"corpus/clips/{name}", [babble(20, RATE, seed=1), SOUND], "pcm_s16le", RATE)
    row = recording(said("One two three.", 0), path=name, offset=5, duration=0.9, channel=1)
    save_rows(row, name="corpus/in.parquet")
    invoke("report corpus/in.parquet -o page.html")
    page = Page(browser)
    assert_plays(page, page.all(".whole")[0], 5, 5.9)
    assert_plays(page, page.all(".word")[0], 5, 5.34)
    page.press(Keys.RIGHT, Keys.RIGHT, Keys.ENTER)
    assert_is_passage(page.played(), SOUND, RATE, 5.5, 5.9)


def test_what_was_left_out_of_the_text_or_of_the_speech(browser):
    content = Path(encode("a.flac", SOUND, "flac", RATE)).read_bytes()
    sentences = said("A basket.", 3, heard={1: "BASKET OF APPLES"}), said("Unread.", None)
    stray = unscripted("OF APPLES", 3.6, 4.4) | {"word_index": 1}
    audio = {"bytes": content, "path": None}
    save_rows(
        recording(*sentences, said("End.", 4.5), audio=audio, unscripted=[stray], duration=20)
    )
    invoke(REPORT)
    page = Page(browser)
    assert_plays(page, page.all(".stack .word")[0], 3.2, 4.6)
    assert_plays(page, page.all(".unspoken .time")[0], 1.54, 6.5)
    [playing] = page.all(".playing")
    filled = playing.value_of_css_property("background-color")
    page.press(Keys.ESCAPE)
    assert playing.value_of_css_property("background-color") != filled


def test_a_row_without_audio_says_why_and_names_the_file(browser, monkeypatch):
    os.truncate(encode("cut.wav", SOUND, "pcm_s16le", RATE), 9000)
    save_rows(*(recording(said("Hi.", 1), id=x, audio=x) for x in ("gone.wav", "cut.wav")))
    summary = invoke(REPORT)
    assert "2 rows of the report without audio" in summary and "contains audio" not in summary
    gone, cut = Page(browser).texts("article .note")
    assert re.search("gone.wav.*No such file", gone) and re.search("cut.wav.*cut short", cut)
    assert "audio" not in invoke(f"{REPORT} --drop audio")
    monkeypatch.setitem(sys.modules, "av", None)
    assert "extra `audio`" in invoke(REPORT)


def test_dropped_audio_does_not_come_in_by_another_column():
    name = encode("a.wav", SOUND, "pcm_s16le", RATE)
    save_rows(recording(said("Hi.", 1), id="a", audio=name, path=name))
    invoke(f"{REPORT} --drop audio")
    assert 'data-sound="' not in Path("page.html").read_text()


def test_sizes(monkeypatch):
    soundfile.write("a.wav", np.random.default_rng(0).uniform(-1, 1, 70 * RATE), RATE)
    text = "word " * 30
    short = [recording(said(text, 0), id=f"u{i}", audio="a.wav", duration=10) for i in range(10)]
    save_rows(*short)
    invoke(REPORT)
    assert os.path.getsize("page.html") < 500_000  # So a hundred rows take under 5 MB.

    monkeypatch.setattr("seqtool.formats.report.sound.MOST_BYTES", 100_000)
    assert "there is none for 8 rows" in invoke(REPORT)
    assert Path("page.html").read_text().count("the page has no room") == 8
    long = recording(*(said("One two three.", 2 * i) for i in range(35)), audio="a.wav")
    save_rows(long | {"id": "a"}, long | {"id": "b"})
    assert re.search(r"none for \d+ passages", invoke(REPORT))
    page = Path("page.html").read_text()
    assert sum(map(len, re.findall('data-sound="(.*?)"', page))) <= 100_000
    assert len(re.findall(r"Only its \d+ worst passages", page)) == 2
