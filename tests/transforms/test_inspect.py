"""What people see: `inspect`, and the table on a terminal."""

import json

import numpy as np
import pyarrow as pa
import pytest

import seqtool
from tests.helpers.running import save, text
from tests.support import process


def test_skewed_lengths_get_bins_that_grow():
    lengths = np.append(np.random.default_rng(0).lognormal(4, 1, 1000).astype(int), [0, 40_000])
    table = pa.table({"x": [np.zeros(length, np.int8) for length in lengths]})
    [found] = seqtool.apply(seqtool.Inspect(), table).to_pylist()
    for name, length in found["percentiles"].items():
        assert length == np.percentile(lengths, int(name[1:]), method="inverted_cdf")
    counts = [bin_["sequences"] for bin_ in found["histogram"]]
    assert counts == [
        ((b["from"] <= lengths) & (lengths <= b["to"])).sum() for b in found["histogram"]
    ]
    assert sum(counts) == len(lengths)
    assert max(counts) < len(lengths) / 2


def test_the_range_is_exact_and_without_padding():
    x = [[0.5, np.nan, -99], [-np.inf, None]]
    save({"x": x, "x_len": [2, 2], "hash": pa.array([2**64 - 1, 3], pa.uint64())})
    columns = json.loads(process("inspect", "in.parquet", "--json").stdout)["columns"]
    ranges = [(each["min"], each["max"], each["nans"]) for each in columns]
    assert ranges == [("-inf", 0.5, 1), (2, 2, 0), (3, 2**64 - 1, 0)]


@pytest.mark.parametrize("width", [60, 100])
def test_results_get_the_room_first(monkeypatch, width):
    monkeypatch.setattr("seqtool.formats.terminal.table._PIPE_WIDTH", width)
    texts = {name: ["a long line of text " * 9] for name in ("title", "text", "source")}
    save({"id": ["a"], **texts, "input_ids": [list(range(50_000, 50_026))]})
    lines = text("enumerate --win 3 in.parquet", "table").splitlines()
    assert "[[50000, " in lines[2]
    assert lines[2].startswith("a ")
    assert max(map(len, lines)) <= width
