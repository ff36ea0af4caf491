"""Speech that strays from its text, numbers read out, and control over the cues of subtitles."""

import json
import re
from itertools import pairwise
from pathlib import Path

import pytest
import srt
import webvtt

from tests.helpers.alignments import recording, said, save_rows
from tests.helpers.running import result, save, text
from tests.helpers.speaking import LETTERS, saying

CAT = "cat in.parquet"
SENTENCE = "He had come to the island in the year of the great storm and he never left it again"


def about(seconds):
    return pytest.approx(seconds, abs=0.15)


def cues(command):
    parsed = srt.parse(text(command, "srt"))
    found = [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in parsed]
    assert all(start < end for start, end, _ in found)
    assert all(before[1] <= after[0] for before, after in pairwise(found))
    return found


def shown(command):
    return [" ".join(content.split()) for *_, content in cues(command)]


def clips(command):
    return [json.loads(line) for line in text(command, "manifest").splitlines()]


def aligned(command):
    [row] = result(command).to_pylist()
    return row, {word["text"]: word for word in row["words"]}


@pytest.fixture
def case(shared):
    """Gives the command that aligns a shared case, with its own text or with another."""
    folder = shared.parent / "cases/speech"

    def command(name, written=None):
        [logits] = folder.glob(f"{name}.np[yz]")
        [side] = [*folder.glob(f"{name}.txt"), *folder.glob(f"{name}.srt")]
        if written:
            side = Path(side.name)
            side.write_text(written, encoding="utf-8")
        return f"ctc-align {logits} --join {side} --vocab {shared}/speech/vocab.json --frame-ms 20"

    return command


def test_an_aside_within_a_sentence_is_unscripted(case):
    command = case("aside")
    row, words = aligned(command)
    [aside] = row["unscripted"]
    assert words["it"]["end_s"] <= aside["start_s"] < aside["end_s"] <= words["in"]["start_s"]
    assert cues(command)[0][0] == about(0.2)
    parts = ["We tested it", "in the harbour for a whole winter."]
    assert shown(command) == [clip["text"] for clip in clips(command)] == parts


def test_a_clause_that_was_not_read_has_no_times(case):
    row, _ = aligned(case("skip"))
    unread = [word for word in row["words"] if word["start"] is None]
    assert (
        " ".join(w["text"] for w in unread) == "which we describe at length in the written report,"
    )
    assert all(word["end"] is None and word["gap"] > 0 for word in unread)
    assert shown(case("skip")) == ["The results, were very good.", "It costs £1,250."]


@pytest.mark.parametrize("marks", ["()", "[]", "{}", "**", "\u266a\u266a"])
def test_a_remark_need_not_be_spoken(case, marks):
    command = case("remark", f"It was a mistake. {marks[0]}Applause{marks[1]} Thank you.")
    _, words = aligned(command)
    assert (words["Thank"]["start_s"], words["you."]["end_s"]) == about((4.9, 5.4))
    assert shown(command) == ["It was a mistake.", "Thank you."]


def test_a_number_does_not_swallow_other_speech(case):
    row, words = aligned(case("swallow"))
    number, [rest] = words["£1,250"], row["unscripted"]
    assert number["end_s"] == about(3.4)
    assert number["word"] == "ONE THOUSAND TWO HUNDRED AND FIFTY POUNDS"
    assert number["end_s"] <= rest["start_s"] < rest["end_s"] <= words["and"]["start_s"]
    assert rest["end_s"] - rest["start_s"] > 7


def test_a_wrong_amount_has_a_large_gap(case):
    assert aligned(case("number"))[1]["£7."]["gap"] > 40
    assert aligned(case("number", "It costs £1,250."))[1]["£1,250."]["gap"] == 0


def test_a_currency_is_read_after_its_amount(case):
    _, words = aligned(case("dollars"))
    assert words["million."]["end_s"] == about(4.9)
    spoken = "ON MARCH THIRD TWENTY TWENTY ONE WE RAISED FOUR POINT FIVE MILLION DOLLARS"
    assert [clip["spoken_text"] for clip in clips(case("dollars"))] == [spoken]


def test_an_unspoken_number_gets_no_cue(case):
    assert shown(case("ghost")) == ["Because the parts are cheap.", "Doors open at 9:30 a.m."]


@pytest.mark.parametrize("name", ["neighbour", "clean"])
def test_a_clips_gap_ignores_speech_outside_it(case, name):
    assert [clip["gap"] for clip in clips(case(name))] == [0]


def test_a_long_pause_ends_a_cue(case):
    assert shown(case("pause")) == ["From", "now on you work here.", "Yes.", "Go!"]
    assert all(end - start <= 7 for start, end, _ in cues(case("pause")))


def test_subtitles_are_timed_again(case):
    starts, _, contents = zip(*cues(case("resync")), strict=True)
    assert starts == about((2.0, 4.4, 6.4))
    assert contents == (
        "The ferry leaves at noon.",
        "<i>Bring a warm coat.</i>",
        "We will meet\nat the pier.",
    )


def test_subtitles_keep_their_cues_line_breaks_and_italics():
    given = ["Go. Now\n<i>go on,</i>", "Nobody reads this.", "<i>and stop\nhere.</i>"]
    speech = "_" * 10 + "go now go on" + "_" * 10 + "and stop here"
    Path("v.json").write_text(json.dumps(LETTERS))
    save({"id": ["talk"], "logits": [saying(speech)]})
    old = (f"{n}\n00:01:0{n},000 --> 00:01:0{n},500\n{cue}\n\n" for n, cue in enumerate(given, 1))
    Path("talk.srt").write_text("".join(old))
    command = "ctc-align in.parquet --join talk.srt --vocab v.json --frame-ms 50 --peaks"
    assert cues(command) == [
        pytest.approx((0.05 * (2 * speech.index(s) + 1), 0.1 * (speech.index(s) + len(s)), cue))
        for s, cue in (("go now go on", given[0]), ("and stop here", given[2]))
    ]
    assert [cue.raw_text for cue in webvtt.from_string(text(command, "vtt"))] == given[::2]


@pytest.mark.parametrize(
    ("options", "width", "lines", "words"),
    [
        ("--cue-width 12", 12, 2, 99),
        ("--cue-lines 1", 42, 1, 99),
        ("--cue-width 20 --cue-lines 3", 20, 3, 99),
        ("--cue-words 3", 42, 1, 3),
    ],
)
def test_cue_options_limit_a_cue_and_lose_nothing(options, width, lines, words):
    save_rows(recording(said(SENTENCE, 1)))
    contents = [content for *_, content in cues(f"{CAT} {options}")]
    assert " ".join(contents).split() == SENTENCE.split()
    assert max(len(line) for each in contents for line in each.splitlines()) <= width
    assert max(len(each.splitlines()) for each in contents) == lines
    assert max(len(each.split()) for each in contents) <= words


def test_each_word_is_highlighted_from_its_start():
    sentence = said("We go there.", 1)
    save_rows(recording(sentence))
    starts, _, contents = zip(*cues(f"{CAT} --highlight"), strict=True)
    assert starts == pytest.approx([word["start_s"] for word in sentence[1]])
    assert contents == ("<u>We</u> go there.", "We <u>go</u> there.", "We go <u>there.</u>")


def test_a_short_cue_stays_up_while_there_is_room():
    save_rows(recording(said("One.", 1), said("Two.", 1.5), said("Three.", 4), duration=4.5))
    assert cues(CAT) == [(1, 1.5, "One."), (1.5, 2.335, "Two."), (4, 4.5, "Three.")]


@pytest.mark.parametrize("options", ["", "--highlight", "--cue-words 1", "--cue-lines 9"])
def test_slow_cues_last_at_most_seven_seconds_and_never_overlap(options):
    save_rows(recording(said(SENTENCE, 0, pauses=dict.fromkeys(range(1, 19), 1))))
    found = cues(f"{CAT} {options}")
    assert all(end - start <= 7 for start, end, _ in found)
    whole = " ".join(content for *_, content in found)
    assert (re.findall("<u>(.*?)</u>", whole) or whole.split()) == SENTENCE.split()


@pytest.mark.parametrize(
    ("written", "spoken", "language"),
    [
        ("We left.\nANN: Go on.", "we left go on", "en"),
        ("We left. >> Go on.", "we left go on", "en"),
        ("He left (a (very) long pause) later.", "he left later", "en"),
        ("He said[1] that.", "he said that", "en"),
        ("Take .5 grams.", "take point five grams", "en"),
        ("In the '80s.", "in the eighties", "en"),
        ("Um 14:20 Uhr kam er.", "um vierzehn uhr zwanzig kam er", "de"),
        ("Nur 3,20 \u20ac heute.", "nur drei euro zwanzig heute", "de"),
        ("Nur 100 Leute.", "nur hundert leute", "de"),
    ],
)
def test_what_people_write_matches_what_they_say(written, spoken, language):
    Path("v.json").write_text(json.dumps(LETTERS))
    save({"logits": [saying(spoken)], "text": [[written]]})
    row, _ = aligned(f"ctc-align in.parquet --vocab v.json --language {language}")
    assert " ".join(word["word"] for word in row["words"] if word["end"]) == spoken
    assert max(word["gap"] or 0 for word in row["words"]) <= 12  # One delimiter at most.


def test_a_sign_keeps_two_numbers_apart_and_a_dash_stays_with_its_speaker():
    Path("v.json").write_text(json.dumps(LETTERS))
    save({"logits": [saying("five three yes")], "text": [["- 5*3?\n- Yes."]]})
    _, words = aligned("ctc-align in.parquet --vocab v.json")
    assert [word["word"] for word in words.values()] == ["five", "three", "yes"]
    assert "- Yes." in words
