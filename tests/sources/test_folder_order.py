"""Shards are read in the order in which their writers numbered them."""

from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from tests.helpers.running import column, save


@pytest.mark.parametrize("rows_a_user", [5, 24])
def test_sequences_across_more_than_ten_shards(rows_a_user):
    steps = list(range(24))
    table = pa.table({"user": [step // rows_a_user for step in steps], "item": steps})
    ds.write_dataset(table, "in", format="parquet", max_rows_per_file=2, max_rows_per_group=2)
    assert Path("in/part-11.parquet").exists()
    expected = [steps[start : start + rows_a_user] for start in steps[::rows_a_user]]
    assert column("pack --by user in", "item") == expected


@pytest.mark.parametrize(
    "names",
    [
        ["part.2", "part.9", "part.10", "part.100"],
        ["a-2-9", "a-2-10", "a-10-2", "b-1"],
        ["day=9/part-2", "day=9/part-10", "day=10/part-0"],
        ["a/x", "a-b/x", "b/x"],
        ["01", "09", "0a", "10", "1a"],
        ["l=en/12a3", "l=en/1a23", "l=eng/09", "l=eng/0a"],
    ],
)
def test_numbers_count_by_value_unless_names_have_one_length(names):
    for number, name in enumerate(names):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        save({"n": [number]}, f"in/{name}.parquet")
    assert column("cat in", "n") == list(range(len(names)))
