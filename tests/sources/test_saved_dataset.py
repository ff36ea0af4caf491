"""Folders from Hugging Face's save_to_disk."""

import os
from pathlib import Path

import datasets

from tests.helpers.running import invoke, refused, result

ROWS = {"id": [f"{n:03}" for n in range(12)], "tokens": [[n, n + 1] for n in range(12)]}


def test_its_rows_in_order_without_its_caches():
    datasets.Dataset.from_dict(ROWS).save_to_disk("data", num_shards=3)
    datasets.load_from_disk("data").map(lambda row: {"tokens": [0]})
    assert list(Path("data").glob("cache-*.arrow"))
    assert result("cat data").to_pydict() == ROWS


def test_splits_are_not_mixed():
    whole = datasets.Dataset.from_dict(ROWS)
    datasets.DatasetDict(train=whole, test=whole.select([0])).save_to_disk("both")
    assert "'both/train', 'both/test'" in refused("cat both")
    assert result("cat both/train").to_pydict() == ROWS
    datasets.DatasetDict(train=whole).save_to_disk("one")
    assert result("cat one").to_pydict() == ROWS


def test_it_is_not_changed_in_place():
    datasets.Dataset.from_dict(ROWS).save_to_disk("data")
    assert "give -o instead" in invoke("enumerate --win 2 data --in-place", 2)
    assert datasets.load_from_disk("data").to_dict() == ROWS
    assert "windows" in result("enumerate --win 2 data").column_names


def test_a_damaged_folder():
    datasets.Dataset.from_dict(ROWS).save_to_disk("data", num_shards=2)
    os.remove("data/data-00001-of-00002.arrow")
    assert "lacks 'data-00001-of-00002.arrow'" in refused("cat data")
    Path("data/state.json").write_text('{"_data_files": [{"filename": "../other.arrow"}]}')
    assert "does not list" in refused("cat data")
    Path("data/state.json").write_text("{")
    assert "not JSON" in refused("cat data")
