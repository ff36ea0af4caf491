"""`seqtool wer`: its rows, its totals, and where they go."""

import csv
import datetime
import os
import pty
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import jiwer
import numpy as np
import pyarrow as pa
import pytest

from seqtool import Wer, apply
from seqtool.errors import DataError, UsageError
from seqtool.text.scoring import normalisers
from tests.helpers.running import (
    advice_of,
    column,
    error_of,
    invoke,
    place_of,
    refused,
    result,
    save,
)
from tests.helpers.texts import COUNTS, random_texts
from tests.support import PEAK_MEMORY, SAMPLES, SEQTOOL, process

PAIRS = {
    "text": ["The cat sat.", "", None, "a b", "one"],
    "hypothesis": ["the hat sat down", "uh", "x", None, ""],
}


def corpus(rows=120):
    names = ("text", "hypothesis", "old")
    texts = {name: random_texts(seed, rows, "abcd", 9) for seed, name in enumerate(names)}
    return pa.table({**texts, "speaker": np.arange(rows) ** 2 % 7})


@pytest.mark.parametrize(
    "type_",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
def test_rows_with_empty_and_null_texts(type_):
    save({name: pa.array(texts, type_) for name, texts in PAIRS.items()}, "in.arrow")
    assert result("wer in.arrow --drop text,hypothesis").to_pydict() == {
        "hits": [2, 0, None, 0, 0],
        "substitutions": [1, 0, None, 0, 0],
        "deletions": [0, 0, None, 2, 1],
        "insertions": [1, 1, None, 0, 0],
        "wer": [2 / 3, None, None, 1, 1],
        "cer": [6 / 11, None, None, 1, 1],
    }
    said = invoke("wer in.arrow -o out.parquet")
    assert "WER 100.00 % (6 of 6 words); CER" in said
    assert "1 row not counted, for a null reference (first: in.arrow, row 2)" in said
    assert "1 row counted as deleted, for a missing hypothesis (first: in.arrow, row 3)" in said
    [total] = result("wer in.arrow --summary").to_pylist()
    names = ("rows", "null_rows", "missing", "words", "wer", "normalize")
    assert [total[name] for name in names] == [4, 1, 1, 6, 1, "basic"]


@pytest.mark.parametrize("texts", [[], [None], ["", "?"]])
def test_no_rate_of_no_words(texts):
    save({"text": texts, "hypothesis": pa.array(["a"] * len(texts), pa.string())})
    [total] = result("wer in.parquet --baseline hypothesis --ref text").to_pylist()
    assert {value for name, value in total.items() if re.search("[wc]er|diff", name)} == {None}
    assert total["insertions"] == sum(text is not None for text in texts)
    assert len(result("wer in.parquet --by text")) == len(texts)
    assert sum(column("wer in.parquet --confusions 5", "count")) == total["insertions"]
    said = invoke("wer in.parquet -o out.parquet")
    assert "no WER" in said
    assert "%" not in said


def test_each_group_is_scored_as_it_would_be_alone_and_as_jiwer_does():
    table = corpus()
    groups = apply(Wer(by="speaker", baseline="old"), table).to_pylist()
    assert [group["speaker"] for group in groups] == [0, 1, 2, 4]
    for group in groups:
        own = table.filter(np.array(table["speaker"]) == group.pop("speaker"))
        assert [group] == apply(Wer(baseline="old"), own).to_pylist()
        text, hypothesis, old, _ = own.to_pydict().values()
        peer = jiwer.process_words(text, hypothesis)
        assert [group[name] for name in [*COUNTS, "wer"]] == [
            getattr(peer, name) for name in [*COUNTS, "wer"]
        ]
        assert group["cer"] == jiwer.cer(text, hypothesis)
        assert group["baseline_wer"] == jiwer.wer(text, old)
        assert group["difference"] == pytest.approx(peer.wer - jiwer.wer(text, old))
        for name in ("wer", "difference"):
            assert group[f"{name}_low"] < group[name] < group[f"{name}_high"]


def test_the_difference_is_paired():
    wrong = [" ".join("x" * n + "a" * (10 - n)) for n in range(11)]
    table = pa.table(
        {"text": wrong[:1] * 11, "hypothesis": wrong, "old": [*wrong[1:], " ".join("x" * 11)]}
    )
    [total] = apply(Wer(baseline="old"), table).to_pylist()
    assert (total["rows"], total["null_rows"], total["wer"]) == (11, 0, 0.5)
    assert total["wer_high"] - total["wer_low"] > 0.3
    assert total["difference_low"] == total["difference"] == total["difference_high"] == -0.1


@pytest.mark.parametrize("options", ["--summary", "--by speaker --baseline old", "--confusions 99"])
def test_totals_do_not_depend_on_order_batches_or_threads(options, monkeypatch):
    table = corpus()
    expected = result(f"wer {save(table)} {options} --threads 1")
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 1000)
    save(table.take(np.random.default_rng(0).permutation(len(table))))
    assert result(f"wer in.parquet {options} --threads 3") == expected


@pytest.mark.parametrize(
    ("low", "high", "type_"),
    [
        (False, True, pa.bool_()),
        (2**63, 2**63 + 1, pa.uint64()),
        (0.5, 1.5, pa.float16()),
        (1, 2, pa.timestamp("ns", "UTC")),
        (datetime.date(2020, 1, 1), datetime.date(2021, 1, 1), pa.date32()),
        (Decimal("1.5"), Decimal("2.5"), pa.decimal128(3, 1)),
        (b"a", b"\xff", pa.binary()),
        ("", "b", pa.string_view()),
        ("a", "b", pa.dictionary(pa.int8(), pa.string())),
    ],
)
def test_groups_of_any_plain_type(low, high, type_):
    keys = pa.array([high, None, low, high], type_)
    found = apply(Wer(by="k"), pa.table({"text": ["a"] * 4, "hypothesis": list("abbb"), "k": keys}))
    assert found["k"].cast(type_).to_pylist() == pa.array([low, high, None], type_).to_pylist()
    assert found["wer"].to_pylist() == [1, 0.5, 1]
    assert found["wer_low"].to_pylist() == [None, 0, None]  # One row gives no interval.


def test_equal_floats_are_one_group_and_a_taken_name_is_changed():
    keys = [0.0, -0.0, np.nan, -np.nan, None]
    found = apply(
        Wer(by="wer"), pa.table({"text": ["a"] * 5, "hypothesis": ["b"] * 5, "wer": keys})
    )
    assert str(found["by_wer"].to_pylist()) == "[0.0, nan, None]"
    assert found["rows"].to_pylist() == [2, 2, 1]


def test_confusions_are_those_of_jiwers_alignments():
    table = corpus()
    peer = jiwer.process_words(table["text"].to_pylist(), table["hypothesis"].to_pylist())
    expected = Counter()
    for ref, hyp, chunks in zip(peer.references, peer.hypotheses, peer.alignments, strict=True):
        for chunk in (chunk for chunk in chunks if chunk.type != "equal"):
            said = ref[chunk.ref_start_idx : chunk.ref_end_idx]
            heard = hyp[chunk.hyp_start_idx : chunk.hyp_end_idx]
            expected.update(
                zip(said or [None] * len(heard), heard or [None] * len(said), strict=True)
            )
    rows = [(*pair, count) for pair, count in expected.items()]
    rows.sort(key=lambda row: (-row[2], row[0] or "z", row[1] or "z"))
    for most in (5, 10**30):
        found = result(f"wer {save(table)} --confusions {most}").to_pylist()
        assert [(row["ref"], row["hyp"], row["count"]) for row in found] == rows[:most]
    save({"text": ["a"], "hypothesis": ["[UNK]"]})
    assert column("wer in.parquet --confusions 1", "hyp") == ["<unk>"]


def test_earlier_scores_are_replaced_and_other_columns_are_not():
    speech, vocab = SAMPLES / "speech.parquet", SAMPLES / "vocab.json"
    invoke(f"ctc-decode {speech} --vocab {vocab} --ref text --keep text -o in.parquet")
    assert column("wer in.parquet", "wer") == column("cat in.parquet", "wer")
    invoke("wer in.parquet --in-place")
    assert set(column("wer in.parquet --hyp text --ref text", "wer")) == {0}
    save({**PAIRS, "hits": range(5)})
    error = error_of("wer in.parquet", UsageError)
    assert re.search("already has.*'hits'", error.reason)
    assert advice_of(error) == ["--drop"]
    assert column("wer in.parquet --drop hits", "hits")[0] == 2


def test_the_reference_is_found_by_its_name():
    save({"transcript": ["a"], "sentence": ["b"], "text": ["c"], "hypothesis": ["c"], "x": ["b"]})
    assert column("wer in.parquet", "wer") == [0]
    assert column("wer in.parquet --hyp text", "wer") == [1]  # Never against itself.
    save({"truth": ["a"], "hypothesis": ["a"]})
    assert advice_of(error_of("wer in.parquet", UsageError)) == ["--ref"]
    assert column("wer in.parquet --ref truth", "wer") == [0]


def test_lists_of_texts_are_refused_with_advice_that_works():
    save({"id": [7], "text": [["a b", "c"]], "hypothesis": [["a", "c"]]})
    advice = re.search(r"seqtool (unpack .*)", refused("wer in.parquet"))[1]
    invoke(f"{advice} in.parquet -o rows.parquet")
    assert column("wer rows.parquet", "wer") == [0.5, 0]


@pytest.mark.parametrize(
    ("options", "kind", "row", "cause"),
    [
        ("--hyp n", DataError, None, "'n'.*int64, not text"),
        ("--hyp hypotesis", UsageError, None, "mean 'hypothesis'"),
        ("--by list", DataError, None, "plain value"),
        ("--hyp digits --normalize english", DataError, 1, "'digits'.*English normaliser"),
        ("--summary --confusions 3", UsageError, None, "two tables"),
        ("--summary --keep n", UsageError, None, "no input columns"),
    ],
)
def test_what_is_refused(options, kind, row, cause):
    texts = {"text": [None, "a"], "hypothesis": ["a", "b"], "digits": ["1", "9" * 5000]}
    save({**texts, "n": [1, 2], "list": [[1], [2]]})
    error = error_of(f"wer in.parquet {options}", kind)
    assert error.row == row
    assert re.search(cause, str(error))


def test_references_from_another_file():
    save({"id": ["a", "b", "c"], "hypothesis": ["x y", "x", "z"], "text": ["stale"] * 3})
    Path("text").write_text("c w\na X, Y!\n")
    command = "wer in.parquet --join text --drop text"
    assert place_of(error_of(command)) == ("in.parquet", "id", 1)
    rows = result(f"{command} --on-error null")
    assert rows["wer"].to_pylist() == [0, None, 1]
    assert rows["error"].is_valid().to_pylist() == [False, True, False]
    said = invoke(f"{command} --on-error null --summary -o total.parquet")
    assert "1 row failed" in said
    assert "not counted" not in said
    [total] = result("cat total.parquet").to_pylist()
    assert (total["wer"], total["null_rows"]) == (1 / 3, 1)


def test_a_missing_normaliser_names_its_extra(monkeypatch):
    normalisers._whisper_normaliser.cache_clear()
    monkeypatch.setitem(sys.modules, "whisper_normalizer.english", None)
    assert "pip install '.[english]'" in refused(f"wer {save(PAIRS)} --normalize english")


@pytest.mark.parametrize("options", ["--summary", "--confusions 3"])
def test_totals_are_neither_in_place_nor_sharded(options):
    before = Path(save(PAIRS)).read_bytes()
    assert "erase the rows" in error_of(f"wer in.parquet {options} --in-place", UsageError).reason
    assert Path("in.parquet").read_bytes() == before
    assert "whole input" in invoke(
        f"wer in.parquet {save(PAIRS, 'b.parquet')} {options} -o out/", 2
    )


def test_a_pipe_gets_totals_as_text_and_rows_as_arrow():
    rows = process("wer", save(PAIRS)).stdout
    assert pa.ipc.open_stream(rows).read_all().num_rows == 5
    totals = process("wer", "--summary", input=rows).stdout.decode()
    [total] = csv.DictReader(totals.splitlines(), delimiter="\t")
    assert (total["words"], float(total["wer"])) == ("6", 1)
    again = process("cat", "--keep", "words", "--format", "jsonl", input=totals.encode())
    assert again.stdout == b'{"words":6}\n'


def test_cells_of_csv_are_texts_even_if_they_are_digits_or_empty():
    Path("in.csv").write_text("text,hypothesis,old\n42,42,4\n7,,7\n1.50,1.5,\n")
    assert column("wer in.csv", "wer") == [0, 1, 1]
    assert column("wer in.csv --baseline old", "rows") == [3]
    Path("refs.csv").write_text("id,text\na,1.50\nb,\n")
    save({"id": ["a", "b"], "hypothesis": ["1.50", "x"]})
    assert column("wer in.parquet --join refs.csv", "insertions") == [0, 1]


def on_a_terminal(options, **environment):
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": "80", "NO_COLOR": "", **environment}
    with subprocess.Popen([*SEQTOOL, *options], stdout=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # How Linux ends a terminal's output.
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    return shown.decode().replace("\r", "")


def test_a_diff_has_both_texts_and_the_counted_errors():
    for row in result(f"wer {save(corpus())} --diff").to_pylist():
        ref, hyp, marks = (line[4:].split() for line in row["diff"].split("\n"))
        for words, name in ((ref, "text"), (hyp, "hypothesis")):
            assert [word for word in words if word != "***"] == row[name].split()
        counts = [row[name] for name in ("hits", "substitutions", "deletions", "insertions")]
        assert list(map(marks.count, ".SDI")) == counts
        assert [a == b for a, b in zip(ref, hyp, strict=True)] == [mark == "." for mark in marks]


def test_a_diff_on_a_terminal_is_wrapped_in_colour_and_stays_text():
    save({"text": ["word " * 30 + "nine"], "hypothesis": ["word " * 30 + "[red]\x1b[2J"]})
    shown = on_a_terminal(["wer", "in.parquet", "--diff", "--normalize", "none"], TERM="xterm")
    assert re.search(r"\x1b\[33mnine", shown)
    assert (shown.count("ref:"), "[red]" in shown, "\x1b[2J" in shown) == (3, True, False)


def test_a_terminal_of_80_columns_shows_every_figure():
    table = corpus().append_column("book", pa.array([f"book-{n % 30:02}" for n in range(120)]))
    options = ["wer", save(table), "--by", "book", "--baseline", "old", "-q"]
    shown = on_a_terminal(options, TERM="dumb")
    found = {}
    for block in shown.split("\n\n"):
        assert max(map(len, block.splitlines())) <= 80
        names, _, *rows = map(str.split, block.splitlines())
        found |= zip(names, zip(*rows, strict=True), strict=True)
    expected = result(" ".join(options)).to_pydict()
    assert list(found.pop("book")) == expected.pop("book")
    assert list(found.pop("normalize")) == expected.pop("normalize")
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(np.array(found[name], float), values, rtol=1e-6)


def test_an_hour_in_one_row_takes_little_memory():
    words = [f"w{n}" for n in np.random.default_rng(0).integers(1000, 4000, 10_000)]
    heard = ["wrong" if index % 10 == 0 else word for index, word in enumerate(words)]
    save({"text": [" ".join(words)], "hypothesis": [" ".join(heard)]})
    command = [sys.executable, "-c", PEAK_MEMORY, *SEQTOOL, "wer", "in.parquet", "-o", "o.parquet"]
    status, peak = map(int, subprocess.check_output(command).split())
    assert status == 0
    assert peak < 250e6
    assert column("cat o.parquet", "substitutions") == [1000]


def test_two_files_in_kaldis_form():
    Path("hyp.txt").write_text("\ufeffutt2 we won, cup\r\nutt1\r\n")
    Path("ref.txt").write_text("utt1 so\nutt2 we won the cup\n")
    assert column("wer hyp.txt --join ref.txt", "wer") == [1 / 4, 1]
