from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.cli.running import column, invoke, refused, result, save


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
    assert "several kinds: arrow, csv" in refused("cat in")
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
