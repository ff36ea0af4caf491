"""`enumerate`'s strides and hashes, and `overlap`, as commands."""

import os
import re
import subprocess

import pyarrow as pa
import pytest

import seqtool
from seqtool.errors import UsageError
from tests.helpers.layouts import LAYOUTS, SEQUENCES, in_layout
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
from tests.helpers.windows import defined_hash, searched, sliced
from tests.support import SEQTOOL

BENCHMARK = [[1, 2, 3], [4], [9, 9]]


def per_sequence(command, name):
    table = result(command)
    if "offsets" in table.schema.names:
        table = seqtool.apply(seqtool.Pack(), table)
    return table[name].to_pylist()


@LAYOUTS
def test_strides_and_hashes(layout):
    save(in_layout(layout, SEQUENCES))
    command = "enumerate in.parquet --win 3 --stride 2"
    expected = [sliced(each, 3, -1, 2, "left") for each in SEQUENCES]
    assert per_sequence(f"{command} --pad-side left --pad -1", "windows") == expected
    hashes = [list(map(defined_hash, sliced(each, 3, None, 2))) for each in SEQUENCES]
    assert per_sequence(f"{command} --hash", "hashes") == hashes
    remainders = [[each % 10 for each in row] for row in hashes]
    assert per_sequence(f"{command} --hash --buckets 10 --as ids", "ids") == remainders


@LAYOUTS
def test_overlap_in_every_layout(layout):
    save(in_layout(layout, SEQUENCES))
    save(in_layout(layout, BENCHMARK, "uint16"), "benchmark.parquet")
    for option, against in [("--against benchmark.parquet", BENCHMARK), ("--repeats", None)]:
        command = f"overlap in.parquet --win 2 {option}"
        found = per_sequence(command, "matches"), per_sequence(command, "overlap")
        assert found == searched(SEQUENCES, 2, against)


def test_nulls_and_a_sequence_shorter_than_the_window():
    save({"tokens": [[1, 2], None, [1, None], [2, 1]]})
    save({"tokens": [None, [1], [1, 2]]}, "benchmark.parquet")
    command = "overlap in.parquet --win 2 --against benchmark.parquet --on-error null"
    said = invoke(f"{command} -o out.parquet")
    assert "benchmark.parquet: looking for the whole of 1 sequence" in said
    assert "2 sequences with a match" in said
    assert column("cat out.parquet", "overlap") == [1, None, None, 0.5]
    error = error_of("overlap benchmark.parquet --win 2 --against in.parquet --on-error null")
    assert place_of(error) == ("in.parquet", "tokens", 2)


def test_several_tables_of_any_format():
    save({"tokens": [[1, 2], [300, 4], [5, 6]]})
    save({"input_ids": pa.array([[1, 2]], pa.list_(pa.uint8())), "question": ["?"]}, "a.arrow")
    save({"tokens": [[]]}, "blank.parquet")
    with open("b.jsonl", "w") as file:
        file.write('{"ids": [300, 4]}\n')
    command = "overlap in.parquet --win 2 --against blank.parquet --as seen"
    assert column(command, "seen") == [0, 0, 0]
    assert column(f"{command} --against a.arrow --against b.jsonl", "seen_matches") == [1, 1, 0]
    in_memory = seqtool.Overlap(2, against=[pa.table({"x": [[5, 6]]}), "a.arrow"])
    assert seqtool.apply(in_memory, "in.parquet")["matches"].to_pylist() == [1, 0, 1]


def test_the_other_tables_column():
    save({"question": [[1]], "answer": [[2]]})
    save({"question": [[2]], "answer": [[1]]}, "b.parquet")
    save({"tokens": [[1]]}, "tokens.parquet")
    assert column("overlap in.parquet --win 1 --against b.parquet -c answer", "matches") == [0]
    command = "overlap tokens.parquet --win 1 --against b.parquet"
    error = error_of(command, UsageError)
    assert error.source == "b.parquet"
    assert "several columns" in error.reason
    assert advice_of(error) == ["--against-column"]
    assert column(f"{command} --against-column answer", "matches") == [1]


def test_shards_resume_until_the_other_table_changes():
    os.mkdir("in")
    for number, sequence in enumerate([[1, 2], [3, 4]]):
        save({"tokens": [sequence]}, f"in/{number}.parquet")
    command = "overlap in --win 2 --against b.parquet -o out/ --resume"
    for benchmark, skips, matches in [
        ([1, 2], False, [1, 0]),
        ([1, 2], True, [1, 0]),
        ([3, 4], False, [0, 1]),
    ]:
        save({"tokens": [benchmark]}, "b.parquet")
        assert ("2 shards skipped" in invoke(command)) == skips
        assert column("cat out", "matches") == matches


def test_the_other_table_is_not_overwritten():
    save({"tokens": [[1]]})
    os.mkdir("b")
    save({"tokens": [[1]]}, "b/0.parquet")
    command = "overlap in.parquet --win 1 --against"
    assert "also an input" in invoke(f"{command} b/0.parquet -o b/0.parquet", 2)
    assert "inside the input" in error_of(f"{command} b -o b/0.parquet", UsageError).reason


def test_the_other_table_from_a_pipe():
    save({"tokens": [[1, 2], [2, 1]]})
    command = [*SEQTOOL, "overlap", "--win", "2", "--against", "-", "-o", "out.parquet"]
    subprocess.run([*command, "in.parquet"], input=b'{"tokens": [2, 1]}', check=True)
    assert column("cat out.parquet", "matches") == [0, 1]
    both = subprocess.run(command, input=b'{"tokens": [2, 1]}', capture_output=True)
    assert b"read only once" in both.stderr


@pytest.mark.parametrize("name", ["big.parquet", "big.arrow"])
def test_a_table_beyond_the_memory(name, monkeypatch):
    monkeypatch.setattr("seqtool.ops.overlap.memory_bytes", lambda: 10_000)
    save({"tokens": [[1, 2]]})
    save({"tokens": [list(range(1000))]}, name)
    with monkeypatch.context() as patch:
        if name.endswith(".parquet"):  # Its footer is enough.
            patch.delattr("seqtool.run.inputs.Inputs.read_batches")
        error = error_of(f"overlap in.parquet --win 2 --against {name}")
    assert error.source == name
    assert re.search("windows.*22 kB", error.reason)
    assert "smaller table" in error.remedy
    assert column(f"overlap {name} --win 2 --against in.parquet", "matches") == [1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("enumerate --win 2 --hash --pad 0", "only full windows"),
        ("enumerate --win 2 --buckets 9", "add --hash"),
        ("overlap --win 2", "either --against or --repeats"),
        ("overlap --win 2 --repeats --against in.parquet", "either"),
        ("overlap --win 2 --repeats --against-column x", "needs --against"),
        ("overlap --win 2 --against gone.parquet", "gone.parquet"),
    ],
)
def test_wrong_calls(command, message):
    save({"tokens": [[1]]})
    assert message in refused(f"{command} in.parquet", 2)
