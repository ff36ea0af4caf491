"""Transcripts as text, alignment, decoding and error rates."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from seqtool.errors import UsageError
from tests.helpers.running import (
    advice_of,
    column,
    error_of,
    invoke,
    place_of,
    result,
    save,
    text,
)
from tests.support import SAMPLES, assert_losses, read_jsonl

TOKENS = "_|AB"
TEXT = "--text text --vocab vocab.txt"


@pytest.fixture(autouse=True)
def vocabulary(in_an_empty_folder):
    Path("vocab.txt").write_text("\n".join(TOKENS))


def frames(path, confidence=9.0):
    return (confidence * np.eye(len(TOKENS))[[TOKENS.index(token) for token in path]]).tolist()


@pytest.fixture
def speech(shared, on):
    folder = shared / "speech"
    where = f"--device {on['device']} --kernel {on['kernel']}"
    arguments = f"{folder}/speech.parquet --vocab {folder}/vocab.json --keep id {where}"
    return arguments, read_jsonl(folder / "expected.jsonl")


def test_real_losses_from_text(speech):
    arguments, expected = speech
    losses = column(f"ctc-loss {arguments} --text text", "loss")
    assert_losses(losses, [row["loss_from_text"] for row in expected], "float32")


def test_real_alignments(speech):
    arguments, expected = speech
    align = f"ctc-align {arguments} --text text --peaks"
    table = result(f"{align} --strict")
    assert_losses(
        -table["path_score"].to_numpy(), [-row["path_score"] for row in expected], "float32"
    )
    for rows in (table["words"].to_pylist(), column(align, "words")):
        words = [[[w["word"], w["start"], w["end"]] for w in row] for row in rows]
        assert words == [row["words"] for row in expected]


def test_real_decoding(speech):
    arguments, expected = speech
    assert "WER 12.45 %" in invoke(f"ctc-decode {arguments} --ref text -o out.parquet")
    assert column("cat out.parquet", "hypothesis") == [row["greedy"] for row in expected]


def test_the_closing_delimiter_is_optional_with_text_alone():
    logits = [frames("A|B_|", 2)] * 3
    save({"logits": logits, "text": ["a b"] * 3, "labels": [[2, 1, 3], [2, 1, 3, 1], []]})
    bare, closed, _ = column("ctc-loss in.parquet --vocab vocab.txt", "loss")
    assert bare > closed
    assert column(f"ctc-loss in.parquet {TEXT}", "loss")[0] == pytest.approx(
        -math.log(math.exp(-bare) + math.exp(-closed))
    )


def test_scores():
    save(
        {
            "logits": [frames("A|B|"), frames("A|B_"), frames("A|B|"), []],
            "text": ["a b", "a b", "b", ""],
        }
    )
    table = result(f"ctc-loss in.parquet {TEXT} --scores --keep ''").to_pydict()
    loss = np.array(table["loss"])
    assert list(table) == ["loss", "loss_per_frame", "loss_per_label", "gap"]
    assert table["loss_per_frame"] == pytest.approx(loss / 4)
    assert table["loss_per_label"] == pytest.approx(loss / [3, 3, 1, 1])
    assert table["gap"] == pytest.approx([0, 0, loss[2] - loss[0], 0])


def test_the_gap_finds_the_wrong_transcript_in_the_sample():
    gaps = column(
        f"ctc-loss {SAMPLES}/speech.parquet --text text --vocab {SAMPLES}/vocab.json --scores",
        "gap",
    )
    assert np.argmax(gaps) == 7


def test_spans_words_and_ctm():
    logits = [frames("_AAB|_B|"), frames("A"), None, frames("__")]
    save({"id": ["one", "two", "three", "four"], "logits": logits, "text": ["ab b", "aa", "a", ""]})
    align = f"ctc-align in.parquet {TEXT} --strict --peaks --frame-ms 20"
    said = invoke(f"{align} -o out.parquet")
    assert "1 row cannot be aligned (first: in.parquet, row 1: needs 3 frames, has 1)" in said
    first, impossible, null, silent = result(
        "cat out.parquet --keep path_score,spans,words"
    ).to_pylist()
    p = math.exp(9) / (math.exp(9) + 3)
    assert first["path_score"] == pytest.approx(8 * math.log(p))
    assert [(s["label"], s["start"], s["end"]) for s in first["spans"]] == [
        (2, 1, 3),
        (3, 3, 4),
        (1, 4, 5),
        (3, 6, 7),
        (1, 7, 8),
    ]
    assert first["words"][0] == {
        "word": "AB",
        "start": 1,
        "end": 4,
        "score": pytest.approx(p),
        "start_s": 0.02,
        "end_s": 0.08,
        "text": "ab",
        "gap": 0,
        "heard": "AB",
        "sentence": 0,
    }
    assert impossible == null == {"path_score": None, "spans": None, "words": None}
    assert silent["spans"] == silent["words"] == []
    ctm = text(align, "ctm")
    assert ctm == "one 1 0.020 0.060 AB 0.9996\none 1 0.120 0.020 B 0.9996\n"
    assert advice_of(error_of(f"ctc-align in.parquet {TEXT} --format ctm", UsageError)) == [
        "--frame-ms"
    ]
    assert "seqtool ctc-align" in advice_of(error_of("cat in.parquet -o out.ctm", UsageError))
    assert text("cat out.parquet", "ctm") == ctm
    assert (
        "cannot name"
        in error_of(f"ctc-align in.parquet {TEXT} --format ctm --frame-ms 20 --id text").reason
    )


def test_a_word_score_weighs_frames():
    logits = np.log([[0.1, 0.1, 0.7, 0.1], [0.1, 0.1, 0.7, 0.1], [0.2, 0.2, 0.2, 0.4]]).tolist()
    save({"logits": [logits], "text": ["ab"]})
    assert column(f"ctc-align in.parquet {TEXT}", "words")[0][0]["score"] == pytest.approx(0.6)


def test_several_transcripts_a_row():
    save({"logits": [frames("A_B|")], "offsets": [[0, 2, 4]], "text": [["a", "b"]]})
    [row] = column(f"ctc-align in.parquet {TEXT}", "words")
    assert [[(w["word"], w["start"]) for w in words] for words in row] == [[("A", 0)], [("B", 0)]]
    table = result("ctc-decode in.parquet --vocab vocab.txt --ref text").to_pydict()
    assert (table["decoded"], table["wer"]) == ([[[2], [3, 1]]], [[0, 0]])


@pytest.mark.usefixtures("tiny_batches")
def test_error_rates_are_totals_not_means():
    paths, references = ["A|B|A|B", "AA_A", "A", "B", "_"], ["a b a b", "b", None, "", ""]
    save({"logits": list(map(frames, paths)), "text": references})
    said = invoke("ctc-decode in.parquet --vocab vocab.txt --ref text -o out.parquet")
    assert "WER 40.00 % (2 of 5 words); CER 37.50 % (3 of 8 characters)" in said
    table = result("cat out.parquet").to_pydict()
    assert table["decoded"][1] == [2, 2]
    assert table["hypothesis"] == ["A B A B", "AA", "A", "B", ""]
    assert (table["wer"], table["cer"]) == ([0, 1, None, None, None], [0, 2, None, None, None])


@pytest.mark.parametrize("command", [f"ctc-loss {TEXT}", f"ctc-align --strict {TEXT}"])
def test_refusals(command):
    save({"logits": [frames("AB")] * 2, "text": ["ab", "a&b"]})
    error = error_of(f"{command} in.parquet")
    assert place_of(error) == ("in.parquet", "text", 1)
    assert "character '&'" in error.reason
    said = invoke(f"{command} in.parquet --unknown skip -o out.parquet")
    assert "1 unknown character skipped" in said
    assert "(first: in.parquet, row 1: '&')" in said
    error = error_of(f"{command.replace('--vocab vocab.txt', '')} in.parquet", UsageError)
    assert advice_of(error) == ["--vocab"]
    Path("vocab.txt").write_text("_\n|\nA\nB\nC")
    assert re.search("5 tokens.*4 classes", error_of(f"{command} in.parquet").reason)
