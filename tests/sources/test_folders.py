from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.helpers.running import column, error_of, invoke, refused, result, save


@pytest.mark.parametrize("suffix", ["arrow", "jsonl", "jsonl.gz", "csv", "tsv"])
def test_a_folder_that_was_written_can_be_read(suffix):
    for number in (2, 10):
        invoke(f"cat {save({'x': [[number]]})} -o part-{number}.{suffix}")
    invoke(f"cat part-2.{suffix} part-10.{suffix} -o out/")
    assert column("cat out", "x") == [[2], [10]]


def test_kinds_are_never_mixed():
    Path("in").mkdir()
    save({"x": [1]}, "in/a.arrow")
    Path("in/b.csv").write_text("x\n2\n")
    assert (
        refused("cat in")
        == "seqtool: in holds tables of several kinds: arrow, csv; name the files one by one\n"
    )
    save({"x": [3]}, "in/c.parquet")
    assert column("cat in", "x") == [3]


def test_saved_datasets_below_a_folder_are_not_swept_up():
    Path("in/train").mkdir(parents=True)
    save({"x": [1]}, "in/train/cache-1.arrow")
    Path("in/train/dataset_info.json").write_text("{}")
    assert "holds no tables" in refused("cat in")


def two_shards(first, second):
    for name, (type_, value) in (("a", first), ("b", second)):
        save({"x": pa.array([np.array([value], type_)])}, f"{name}.parquet")
    return "cat a.parquet b.parquet"


@pytest.mark.parametrize(
    ("first", "second", "wider"),
    [
        (("uint16", 60000), ("int32", -1), pa.int32()),
        (("int8", -128), ("uint32", 2**32 - 1), pa.int64()),
        (("float16", 0.5), ("float64", 0.1), pa.float64()),
    ],
)
def test_shards_take_the_wider_type(first, second, wider):
    x = result(two_shards(first, second))["x"]
    assert (x.type.value_type, x.to_pylist()) == (wider, [[first[1]], [second[1]]])


@pytest.mark.parametrize("other", ["uint64", "float64"])
def test_no_type_is_taken_that_could_change_a_value(other):
    assert "disagree" in refused(two_shards(("int64", 1), (other, 1)))


@pytest.mark.parametrize("name", ["_Zk4pQ9vR1s.parquet", "_b/c.parquet", "b.jsonl.zstd"])
def test_no_shard_of_our_own_is_skipped(name):
    names = [f"in/a.{name.partition('.')[2]}", f"in/{name}"]
    for number, each in enumerate(names):
        Path(each).parent.mkdir(exist_ok=True)
        invoke(f"cat {save({'x': [number]})} -o {each}")
    invoke("cat in -o out/")
    assert sorted(column("cat out", "x")) == [0, 1]


@pytest.mark.parametrize("other", ["b.jsonl", "b.npy", "deep/b.csv.gz", ".b.parquet", "part-01"])
def test_data_that_is_passed_over_is_named_and_stops_a_total(other):
    for name in (other, "_SUCCESS", "_temporary/0.parquet", "vocab.json", "._a.parquet"):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text("{}")
    save({"text": ["a"], "hypothesis": ["a"]}, "in/a.parquet")
    assert "1 file passed over" in (said := invoke("cat in -o out.parquet"))
    assert f"(first: in/{other})" in said
    assert "1 file passed over" in invoke("inspect in")
    error = error_of("wer in --summary")
    assert f"in/{other}" in error.reason
    assert "one by one" in error.remedy
    assert column("wer in/a.parquet --summary", "wer") == [0]


def test_a_joined_file_is_not_passed_over():
    Path("in").mkdir()
    save({"id": ["a"], "hypothesis": ["x"]}, "in/a.parquet")
    Path("in/true.csv").write_text("id,text\na,x\n")
    assert column("wer in --join in/true.csv --summary", "wer") == [0]
