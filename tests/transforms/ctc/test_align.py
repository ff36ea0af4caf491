"""Aligning a text that the speech does not quite match."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import seqtool
from tests.helpers.running import column, error_of, invoke, result, save
from tests.helpers.speaking import LETTERS, saying, speaking

ALIGN = "ctc-align in.parquet --vocab v.json --peaks"


@pytest.fixture(autouse=True)
def vocabulary(in_an_empty_folder):
    Path("v.json").write_text(json.dumps(LETTERS))


def span(speech, part):
    """The frames in which `saying` says that part."""
    start = speech.index(part)
    return 2 * start + 1, 2 * (start + len(part))


def times(entries, key):
    return [(entry[key], entry["start"], entry["end"]) for entry in entries]


def test_a_preamble_an_unread_sentence_a_number_and_an_aside():
    speech = "this is my own recording__we met in twenty ten at home__excuse me a moment__it rained"
    sentences = ["\u201cWe met in 2010, at home.\u201d", "Nobody knows why.", "It rained."]
    save({"logits": [saying(speech)], "text": [" ".join(sentences)]})
    said = invoke(f"{ALIGN} --frame-ms 20 -o out.parquet")
    assert "1 number read out in English" in said
    assert "1 of 3 sentences not spoken; 2 parts of the speech not in the text" in said
    assert "in.parquet, row 0: 'Nobody knows why.'" in said
    [row] = result("cat out.parquet").to_pylist()
    assert times(row["sentences"], "text") == [
        (sentences[0], *span(speech, "we met in twenty ten at home")),
        (sentences[1], None, None),
        (sentences[2], *span(speech, "it rained")),
    ]
    asides = ["this is my own recording", "excuse me a moment"]
    assert times(row["unscripted"], "heard") == [(part, *span(speech, part)) for part in asides]
    number, unread = row["words"][3], row["words"][6]
    assert times([number], "text") == [("2010,", *span(speech, "twenty ten"))]
    assert (number["word"], number["heard"]) == ("twenty ten", "twenty ten")
    assert {key for key, value in unread.items() if value is not None} == {
        "word",
        "text",
        "sentence",
    }
    assert [word["gap"] for word in row["words"] if word["start"]] == [0] * 8
    assert row["path_gap"] > 2 * len("".join(asides).replace(" ", ""))
    assert "".join(each["token"] for each in row["spans"] if each["start"] is None) == (
        "nobody knows why"
    )


@pytest.mark.parametrize("strict", ["", "--strict"])
@pytest.mark.parametrize(
    ("written", "wrong"),
    [
        ("the old keeper lit his lamp on time", 4),
        ("the old keeper lit the red lamp on time", 5),
        ("the old keeper lit lamp on time", 3),
        ("old keeper lit the lamp on time", 0),
        ("the old keeper lit the lamp on", 6),
    ],
)
def test_the_largest_gap_is_at_the_wrong_word(written, wrong, strict):
    speech = "the old keeper lit the_____ lamp on time"
    save({"logits": [saying(speech)], "text": [written]})
    [row] = result(f"{ALIGN} {strict}").to_pylist()
    gaps = [word["gap"] for word in row["words"]]
    assert abs(np.argmax(gaps) - wrong) <= 1
    heard = "".join(word["heard"] or "" for word in row["words"])
    assert re.sub("[ _]", "", speech) == heard.replace(" ", "")
    unspoken = [word["text"] for word in row["words"] if word["start"] is None]
    assert unspoken == (["red"] if "red" in written and not strict else [])
    # A sentence's gap leaves out strays, where each letter loses 12, and unspoken words.
    strays = 0 if strict else sum(12 * len(part["heard"]) for part in row["unscripted"])
    spoken = sum(word["gap"] for word in row["words"] if word["start"] is not None)
    assert spoken - strays == row["sentences"][0]["gap"]
    if strict or not (row["unscripted"] or unspoken):
        assert sum(gaps) == pytest.approx(row["path_gap"])


def test_a_row_whose_text_was_left_out_ranks_worst():
    speech = saying("the gulls wheeled above")
    texts = [
        "the gulls wheeled above",
        "the gulls reeled above",
        "nothing of that kind is said",
        "",
    ]
    save({"logits": [speech] * 4, "text": texts})
    right, nearly, other, empty = column(ALIGN, "path_gap")
    assert right == 0 < nearly < empty < other
    right, nearly, other, empty = column(ALIGN, "worst_gap")
    assert right == 0 < nearly < empty <= other


@pytest.mark.parametrize(
    ("text", "options", "sentences"),
    [
        ("Dr. Moe is\r\nhere. Go\n \nOn", "", ["Dr. Moe is here.", "Go", "On"]),
        (
            "Dr. Moe is\nhere. Go\n\n* * *\nOn",
            "--sentences lines",
            ["Dr. Moe is", "here. Go", "On"],
        ),
        (
            '"Dr. Moe is here. Go!" \u2018On.\u2019',
            "",
            ['"Dr. Moe is here.', 'Go!"', "\u2018On.\u2019"],
        ),
        ('"Dr. Moe is here?" go on', "", ['"Dr. Moe is here?" go on']),
        (["Dr. Moe. Is", "", "here go on"], "", ["Dr. Moe. Is", "here go on"]),
    ],
)
def test_sentences(text, options, sentences):
    save({"logits": [saying("dr moe is here go on")], "text": [text]})
    for strict in ("", "--strict"):
        [found] = column(f"{ALIGN} {options} {strict}", "sentences")
        assert [sentence["text"] for sentence in found] == sentences
        assert None not in [sentence["start"] for sentence in found]
    assert column("ctc-loss in.parquet --vocab v.json", "loss")[0] < 0.01


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\u300c今天天气\u300d好。", ["\u300c今", "天", "天", "气\u300d", "好。"]),
        ("今天 天气 好", ["今天", "天气", "好"]),
    ],
)
def test_chinese_words(text, words):
    Path("v.json").write_text(json.dumps(["<blk>", *"今天气好"]))
    save({"logits": [speaking([1, 2, 2, 3, 4], 5)], "text": [text], "labels": [[1, 2, 2, 3, 4]]})
    assert [word["text"] for word in column(f"{ALIGN} --text text", "words")[0]] == words
    assert [word["word"] for word in column(ALIGN, "words")[0]] == list("今天天气好")


def test_a_speakers_name_and_a_remark_cost_no_sentence():
    text = "INTERVIEWER: Go on.\nMr. Moe: [laughter] So it [coughs], ends."
    save({"logits": [saying("go on__so it ends")], "text": [text]})
    [sentences] = column(ALIGN, "sentences")
    assert [s["text"] for s in sentences if s["start"]] == ["Go on.", "So it", "ends."]


def test_a_text_that_cannot_be_encoded_is_not_taken_for_a_clean_one():
    speech = saying("the gulls wheeled above")
    texts = ["the gulls wheeled above", "the gulls wheele\u0434 above", "Это текст"]
    save({"logits": [speech] * 5, "text": [*texts, "the gulls 12 above", "12345"]})
    said = invoke(f"{ALIGN} -o out.parquet")
    assert "2 rows with a word that cannot be encoded (first: in.parquet, row 1" in said
    right, *doubtful = column("cat out.parquet", "worst_gap")
    assert right == 0 < 4 * 12 <= min(doubtful)  # Four times the logits' contrast.
    save({"logits": [speech], "text": ["Это совсем другой текст"]})
    assert re.search("most of.*encoded.*'э'", error_of(ALIGN).reason)


def test_spaces_separate_words_without_a_delimiter():
    Path("v.json").write_text(json.dumps(["-", *"weonit"]))
    save({"logits": [speaking([1, 2, 1, 3, 4, 5, 6], 7)], "text": ["We won it."]})
    assert times(column(ALIGN, "words")[0], "word") == [
        ("we", 1, 4),
        ("won", 5, 10),
        ("it", 11, 14),
    ]


def test_rows_do_not_affect_each_other(request):
    speeches = ["so we go", "", "um well anyhow then we go", "no", "we go on"]
    texts = ["We go.", "Unheard.", "We go. Far away from here.", "", None]
    save({"logits": [saying(speech) if speech else [] for speech in speeches], "text": texts})
    together = result(ALIGN).to_pylist()
    request.getfixturevalue("tiny_batches")
    assert result(ALIGN).to_pylist() == together


def test_the_book(shared):
    logits = seqtool.Ragged.from_sequences([np.load(shared / "book/book.npy")]).to_arrow()
    save({"logits": logits, "text": [(shared / "book/book.txt").read_text()]})
    command = f"ctc-align in.parquet --vocab {shared}/speech/vocab.json --frame-ms 20"
    [row] = result(command).to_pylist()
    truth = json.loads((shared / "book/truth.json").read_text())
    for kinds, found in (
        (("ok", "unread"), row["sentences"]),
        (("pre", "notext", "post"), row["unscripted"]),
    ):
        for part, entry in zip([p for p in truth if p["kind"] in kinds], found, strict=True):
            expected = [part.get("start"), part.get("end")]
            assert [entry["start_s"], entry["end_s"]] == pytest.approx(expected, abs=0.4)
