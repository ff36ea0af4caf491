"""Subtitles, TextGrids and manifests, as other programs read them."""

import html
import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import parselmouth
import pyarrow.parquet as pq
import pysubs2
import pytest
import srt
import webvtt
from parselmouth.praat import call

from seqtool.errors import UsageError
from tests.helpers.alignments import recording, said, save_rows, times, unscripted
from tests.helpers.running import advice_of, error_of, invoke, save, text

CAT = "cat in.parquet"
TRICKY = [
    "Go --> there & <b>stay</b> &amp; wait.",
    r"{\an8}Up \N top, a < b > c.",
    "9 00:00:01,000 --> 00:00:02,000",
    'She said "no" and ""yes"".',
    "12",
    "NOTE this",
]


def srt_cues():
    cues = list(srt.parse(text(CAT, "srt")))
    assert [cue.index for cue in cues] == list(range(1, len(cues) + 1))
    return [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in cues]


def cues_of(*sentences):
    save_rows(recording(*sentences))
    return srt_cues()


def width(line):
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in line)


def tiers(command=CAT):
    """As Praat itself reads them."""
    invoke(f"{command} -o x.TextGrid")
    grid = parselmouth.read("x.TextGrid")
    questions = "Get start time of interval", "Get end time of interval", "Get label of interval"
    return {
        call(grid, "Get tier name", tier): [
            tuple(call(grid, question, tier, i + 1) for question in questions)
            for i in range(call(grid, "Get number of intervals", tier))
        ]
        for tier in range(1, call(grid, "Get number of tiers") + 1)
    }


def manifest(options=""):
    return [json.loads(line) for line in text(f"{CAT} {options}", "manifest").splitlines()]


def test_a_cue_for_each_spoken_sentence():
    cues = cues_of(said("Hello there.", 1), said("Never read.", None), said("Good-bye!", 3725.5))
    assert cues == [(1, 1.835, "Hello there."), (3725.5, 3726.335, "Good-bye!")]
    invoke(f"{CAT} -o x.vtt")
    assert [(cue.start, cue.end, cue.text) for cue in webvtt.read("x.vtt")] == [
        ("00:00:01.000", "00:00:01.835", "Hello there."),
        ("01:02:05.500", "01:02:06.335", "Good-bye!"),
    ]


def test_a_long_sentence_is_cut_at_punctuation_or_at_a_pause():
    first, second = "He had come to the island in the year of the great storm", "and " * 9 + "more."
    for mark, pauses in ((",", {}), ("", {13: 0.5})):
        cues = cues_of(said(f"{first}{mark} {second}", 0, pauses=pauses))
        assert [" ".join(cue[2].split()) for cue in cues] == [first + mark, second]
        assert (cues[0][1], cues[1][0]) == (3.84, 3.9 + sum(pauses.values()))


def test_a_line_does_not_break_within_a_hyphenated_word_or_after_a_title():
    sentence = "They all met the very well-known man at the old gate"
    words = sentence.replace("-", "- ").split()
    [(_, _, lines)] = cues_of(said(sentence, 0, words))
    assert lines.replace("\n", " ") == sentence != lines
    [(_, _, lines)] = cues_of(said("The winter was long, and Mr. Hartley had not seen a ship.", 0))
    assert lines == "The winter was long,\nand Mr. Hartley had not seen a ship."


@pytest.mark.parametrize("letters", ["abcdefg,", "\u4e00\u4e8c\u4e09\u3002", "a\u4e00e\u0301"])
def test_cues_fit_follow_each_other_and_lose_nothing(letters):
    random = np.random.default_rng(0)
    sentences, now = [], 0
    for _ in range(60):
        lengths = random.choice(
            [1, 2, 5, 9, 43, 130], random.integers(1, 40), p=[0.24] * 4 + [0.02] * 2
        )
        words = ["".join(random.choice(list(letters), length)) for length in lengths]
        space = " " if "a" in letters else ""
        sentences.append(said(space.join(words), now, words))
        now = sentences[-1][0]["end_s"]
    cues = cues_of(*sentences)
    lines = [cue[2].split("\n") for cue in cues]
    assert max(map(len, lines)) == 2
    assert max(width(line) for each in lines for line in each) <= 42
    assert all(start < end for start, end, _ in cues)
    assert (np.diff([time for cue in cues for time in cue[:2]]) >= 0).all()
    assert {each["start_s"] for each, _ in sentences} <= {cue[0] for cue in cues}
    written = "".join(each["text"] for each, _ in sentences)
    assert "".join("".join(cue[2] for cue in cues).split()) == written.replace(" ", "")
    assert space or not any(" " in cue[2] for cue in cues)


def test_cues_of_no_length_get_one():
    row = recording(said("One.", 1), said("Two.", 1))
    row["words"][0]["end_s"] = 1.0
    save_rows(row)
    assert srt_cues() == [(1, 1.001, "One."), (1.001, 1.835, "Two.")]


def test_text_stays_text():
    save_rows(recording(*(said(each, 5 * i) for i, each in enumerate(TRICKY)), id="a"))
    shown = [html.unescape(cue.plaintext) for cue in pysubs2.SSAFile.from_string(text(CAT, "srt"))]
    assert [unicodedata.normalize("NFKC", s).replace("\u2060", "") for s in shown] == TRICKY
    assert len(srt_cues()) == len(TRICKY)
    assert [cue.text for cue in webvtt.from_string(text(CAT, "vtt"))] == TRICKY
    assert [label for *_, label in tiers()["sentences"] if label] == TRICKY
    assert [line["text"] for line in manifest()] == TRICKY


def test_line_breaks_and_control_codes_are_left_out():
    words = ["a\n\nb", "\x1b[2Jc\0", "\x07", "d\u2028e"]
    assert cues_of(said(" ".join(words), 0, words)) == [(0, 1.14, "a b [2Jc d e")]
    assert tiers()["sentences"] == [(0, 1.14, "a b [2Jc d e")]


def test_words_alone_are_cut_at_pauses():
    _, words = said("one two three four", 1, pauses={2: 1})
    save(
        {
            "id": ["a"],
            "words": [[{"word": w["word"], **times(w["start_s"], w["end_s"])} for w in words]],
        }
    )
    assert srt_cues() == [(1, 1.835, "ONE TWO"), (2.6, 3.435, "THREE FOUR")]
    assert [line["text"] for line in manifest()] == ["ONE TWO", "THREE FOUR"]
    assert list(tiers()) == ["words"]


def test_a_textgrid_has_three_tiers_without_holes():
    spans = [(2, 1, 1.1), (1, 1.26, 1.28), (3, 1.3, 1.54), (2, None, None)]
    spans = [{"label": label, **times(start, end)} for label, start, end in spans]
    save_rows(recording(said("\u00c4, b.", 1), said("A.", None), spans=spans, duration=2.5))
    assert [label for *_, label in tiers()["labels"] if label] == ["2", "1", "3"]
    spans = [span | {"token": "_ \u00c4B"[span["label"]]} for span in spans]
    save_rows(recording(said("\u00c4, b.", 1), said("A.", None), spans=spans, duration=2.5))
    before, after = (0, 1, ""), (1.54, 2.5, "")
    assert tiers() == {
        "sentences": [before, (1, 1.54, "\u00c4, b."), after],
        "words": [before, (1, 1.24, "\u00c4,"), (1.24, 1.3, ""), (1.3, 1.54, "b."), after],
        "labels": [before, (1, 1.1, "\u00c4"), (1.1, 1.3, ""), (1.3, 1.54, "B"), after],
    }


def test_a_row_without_an_alignment_gives_an_empty_file():
    table = pq.read_table(save_rows(recording(said("A.", 0), id="a"), {"id": "b"}))
    for rest in (table[1:], table[:0]):
        save(rest)
        assert (srt_cues(), text(CAT, "vtt"), manifest()) == ([], "WEBVTT\n\n", [])
        assert [label for tier in tiers().values() for *_, label in tier] == ["", ""]


def test_a_clips_margin_ends_half_way_to_other_speech():
    sentences = said("One.", 0.1), said("No.", None), said("Two.", 0.44, gaps={0: 7}), said("3", 2)
    aside = [unscripted("UM", 1, 1.9)]
    save_rows(
        recording(*sentences, id="a", audio="x/a.wav", unscripted=aside, duration=2.3),
        recording(said("Four.", 5), id="b", audio="b.wav"),
    )
    invoke(f"{CAT} --format manifest -o x.json")
    assert Path("x.json").read_text() == text(CAT, "manifest")
    assert manifest()[1] == {
        "audio_filepath": "x/a.wav",
        "offset": 0.39,
        "duration": 0.45,
        "text": "Two.",
        "spoken_text": "TWO",
        "id": "a",
        "score": 0.9,
        "gap": 7,
        "worst_gap": 7,
    }
    clips = [(line["offset"], round(line["offset"] + line["duration"], 3)) for line in manifest()]
    assert clips == [(0, 0.39), (0.39, 0.84), (1.95, 2.3), (4.8, 5.24)]


def test_where_a_manifest_gets_its_audio():
    save_rows(recording(said("One.", 1), audio_filepath="a.wav", offset=60))
    assert [(line["audio_filepath"], line["offset"]) for line in manifest()] == [("a.wav", 60.8)]
    save_rows(recording(said("One.", 1), id=7))
    assert manifest()[0]["audio_filepath"] == "7"
    save_rows(recording(said("One.", 1), audio="a.wav"), recording(said("Two.", 1)))
    assert re.search(r"no audio.*'Two\.'", error_of(f"{CAT} --format manifest").reason)


def test_ctm_leaves_out_what_was_not_spoken():
    save_rows(recording(said("No.", None), said("Yes!", 1), id="a"))
    assert text(CAT, "ctm") == "a 1 1.000 0.240 YES 0.9000\n"


def test_tables_as_other_programs_save_them():
    polars = pytest.importorskip("polars")
    save_rows(recording(said("No.", None), said("Yes, sir!", 1), id="a"))
    expected = {each: text(CAT, each) for each in ("ctm", "srt", "textgrid", "manifest")}
    invoke(f"{CAT} -o x.jsonl")
    polars.read_parquet("in.parquet").write_ipc("x.arrow")
    for name in ("x.jsonl", "x.arrow"):
        assert {each: text(f"cat {name}", each) for each in expected} == expected


@pytest.mark.parametrize("format_", ["srt", "vtt", "textgrid", "manifest"])
def test_what_a_table_lacks_is_named(format_):
    command = f"{CAT} --format {format_}"
    save({"id": ["a"], "words": [["not", "aligned"]]})
    assert "seqtool ctc-align" in advice_of(error_of(command, UsageError))
    save({"id": ["a"], "words": [[{"word": "A", "start": 0, "end": 1, "score": 1.0}]]})
    assert advice_of(error_of(command, UsageError)) == ["--frame-ms"]
    save({"id": ["a"], "words": [[{"word": "A", "start_s": 2, "end_s": float("nan")}]]})
    assert re.search(r"2\.0 s.*nan s", error_of(command).reason)
    if format_ != "textgrid":
        save({"id": ["a"], "spans": [[{"label": 1, **times(0, 1)}]]})
        assert "--text" in advice_of(error_of(command, UsageError))


def test_from_ctc_align_itself():
    Path("vocab.txt").write_text("<pad>\n|\nA\nB\n")
    logits = (20.0 * np.eye(4)[[0, 2, 3, 1, 0, 3, 0, 0]]).tolist()
    save({"id": ["x"], "audio": ["x.wav"], "logits": [logits], "text": ["Ab, b!"]})
    align = "ctc-align in.parquet --vocab vocab.txt --frame-ms 500"
    invoke(f"{align} -o out/ --format srt")
    assert Path("out/x.srt").read_text() == "1\n00:00:00,500 --> 00:00:03,000\nAb, b!\n\n"
    line = json.loads(text(align, "manifest"))
    assert (line["audio_filepath"], line["offset"], line["duration"]) == ("x.wav", 0.3, 2.9)
    labels = [(0, 0.5, ""), (0.5, 1, "A"), (1, 1.5, "B"), (1.5, 2.5, ""), (2.5, 3, "B"), (3, 4, "")]
    assert tiers(align)["labels"] == labels
