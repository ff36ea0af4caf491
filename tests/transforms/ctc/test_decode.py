"""The times of decoded words, and timed text."""

import json
from pathlib import Path

import numpy as np
import pytest

from seqtool.errors import UsageError
from tests.helpers.decoding import decoded
from tests.helpers.running import advice_of, error_of, invoke, result, save, text
from tests.helpers.speaking import LETTERS, saying
from tests.support import SAMPLES

SPEECH = f"{SAMPLES}/speech.parquet --vocab {SAMPLES}/vocab.json --frame-ms 20"
SEARCHES = ["", "--beam 10"]


@pytest.mark.parametrize("search", ["", f"--lm {SAMPLES}/words.arpa"])
def test_they_are_those_of_an_alignment(search):
    table = result(f"ctc-decode {SPEECH} {search} --words --keep logits")
    save(table.drop_columns("words"))
    aligned = result(f"ctc-align in.parquet --labels decoded {SPEECH.partition(' ')[2]}")
    for ours, theirs in zip(table["words"].to_pylist(), aligned["words"].to_pylist(), strict=True):
        assert list(ours[0]) == ["word", "start", "end", "score", "start_s", "end_s"]
        assert ours == [{name: word[name] for name in ours[0]} for word in theirs]


@pytest.mark.parametrize("beam", [None, 10])
def test_long_rows_are_timed_in_parts(beam):
    words = ["aaaa", "hello", "b" * 300, "moon"] * 3
    rows = [saying("a"), saying(" ".join(words)), saying(""), saying("a" * 600), saying("so on")]
    found = decoded(rows, words=True, beam=beam, peaks=True)
    firsts = np.cumsum([0, *(len(word) + 1 for word in words[:-1])])
    expected = [(w, 2 * at + 1, 2 * (at + len(w))) for w, at in zip(words, firsts, strict=True)]
    times = [[(w["word"], w["start"], w["end"]) for w in row["words"]] for row in found]
    assert times[:4] == [[("a", 1, 2)], expected, [], [("a" * 600, 1, 1200)]]
    assert times[4] == [("so", 1, 4), ("on", 7, 10)]


def test_each_word_of_noise_is_on_a_path():
    logits = np.random.default_rng(0).normal(0, 1, (2000, 5))
    [row] = decoded([logits], ["<blank>", "▁", "▁a", "b", "▁ab"], beam=20, words=True)
    assert [word["word"] for word in row["words"]] == row["hypothesis"].split()
    edges = [word[edge] for word in row["words"] for edge in ("start", "end")]
    assert edges == sorted(edges)
    assert all(0 < word["score"] <= 1 for word in row["words"])


@pytest.fixture
def talk():
    save({"id": ["talk"], "name": ["other"], "logits": [saying("hi you")]})
    Path("vocab.json").write_text(json.dumps(LETTERS))
    return "ctc-decode in.parquet --vocab vocab.json"


@pytest.mark.parametrize("search", SEARCHES)
def test_timed_text(talk, search):
    command = f"{talk} {search} --frame-ms 100 --peaks"
    sure = f"{1 / (1 + 28 * np.exp(-12)):.4f}"
    assert text(command, "ctm") == f"talk 1 0.100 0.300 hi {sure}\ntalk 1 0.700 0.500 you {sure}\n"
    assert text(f"{command} --id name", "ctm").startswith("other 1 ")
    invoke(f"{command} --words -o talk.srt")
    assert Path("talk.srt").read_text() == "1\n00:00:00,100 --> 00:00:01,200\nhi you\n\n"
    assert "xmax = 1.3" in text(command, "textgrid")
    assert json.loads(text(command, "manifest"))["text"] == "hi you"


def test_an_earlier_alignment_does_not_get_into_subtitles(talk):
    save({"id": ["talk"], "text": ["Hi, Hugh."], "logits": [saying("hi you")]})
    save(result("ctc-align in.parquet --vocab vocab.json --frame-ms 100"))
    assert "\nhi you\n" in text(f"{talk} --frame-ms 100", "vtt")


def test_what_is_missing_is_named(talk):
    assert advice_of(error_of(f"{talk} --format ctm", UsageError)) == ["--frame-ms"]
    assert advice_of(error_of("ctc-decode in.parquet --words", UsageError)) == [
        "--words",
        "--vocab",
    ]
