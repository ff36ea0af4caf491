"""An index into one flat file."""

import os
import pickle
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool.errors import UsageError
from seqtool.run.flat_values import read_flat_values
from seqtool.storage import locate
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

VALUES = np.arange(10, 30, dtype=np.uint16)
RANGES = st.lists(st.none() | st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=1)


@pytest.mark.parametrize("file", ["v.npy", "v.parquet"])
@given(ranges=RANGES, by_length=st.booleans(), batch_bytes=st.sampled_from([1, 30, 1 << 22]))
def test_rows_are_slices(monkeypatch, file, ranges, by_length, batch_bytes):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch_bytes)
    np.save("v.npy", VALUES.astype(">u2"))
    save({"x": VALUES}, "v.parquet", row_group_size=7)
    starts, ends = ([pair and pick(pair) for pair in ranges] for pick in (min, max))
    index = {"start": starts, "end": ends}
    if by_length:
        index = {"offset": starts, "length": [pair and max(pair) - min(pair) for pair in ranges]}
    table = seqtool.apply(seqtool.Cat(values=file), pa.table(index))
    expected = [pair and VALUES[min(pair) : max(pair)].tolist() for pair in ranges]
    assert table.to_pydict() == index | {"values": expected}


@pytest.mark.parametrize("file", ["v.npy", "v.parquet"])
def test_frames(file):
    frames = 9 * np.eye(3)[[1, 1, 2, 0, 1]]
    np.save("v.npy", frames)
    save({"logits": frames.tolist()}, "v.parquet")
    save({"start": [2, 0], "end": [5, 2]})
    assert column(f"ctc-decode in.parquet --values {file}", "decoded") == [[2, 1], [1]]
    sent = pickle.loads(pickle.dumps(read_flat_values(locate(file))))  # As to a Ray worker.
    assert sent.ranges(np.array([3]), np.array([2])).tolist() == frames[3:].tolist()


@pytest.mark.parametrize("bad", [(18, 21), (-1, 2), (5, 4), (2**62, 2**63 - 1)])
def test_an_index_that_points_outside(bad):
    np.save("v.npy", VALUES)
    save({"id": ["a", "b"], "start": [0, bad[0]], "end": [2, bad[1]]})
    command = "enumerate --win 2 in.parquet --values v.npy"
    error = error_of(command)
    assert place_of(error) == ("in.parquet", "end", 1)
    assert re.search(f"start {bad[0]} .*end {bad[1]} .*no range.*v.npy", error.reason)
    windows = [[10, 11], [11, 0]]
    assert column(f"{command} --on-error null", "windows") == [windows, None]
    assert column(f"{command} --where 'id == \"a\"'", "windows") == [windows]


def test_wrong_calls():
    np.save("v.npy", VALUES)
    save({"start": [0], "end": [1], "offset": [1], "length": [2]})
    error = error_of("cat in.parquet --values v.npy", UsageError)
    assert re.search("'start'.*'offset'", error.reason)
    assert advice_of(error) == ["--drop"]
    assert column("cat in.parquet --values v.npy --drop start,end", "values") == [[11, 12]]
    assert "one column" in error_of("cat in.parquet --values in.parquet").reason
    assert "also an input" in invoke("cat in.parquet --values v.npy -o v.npy --format csv", 2)
    assert "as integers" in refused(f"cat {save({'start': [0.0], 'end': [1.0]})} --values v.npy")
    assert (
        "'start' and 'end'"
        in error_of(f"cat {save({'from': [0]})} --values v.npy", UsageError).remedy
    )
    save({"x": [1, None]}, "v.parquet")
    error = error_of("cat in.parquet --values v.parquet")
    assert place_of(error) == ("v.parquet", "x", 1)
    assert "a null" in error.reason


def test_resuming_notices_other_values():
    os.mkdir("in")
    save({"start": [0], "end": [2]}, "in/a.parquet")
    for shift in (0, 1):
        np.save("v.npy", VALUES + shift)
        invoke("cat in --values v.npy -o out/ --resume")
    assert result("cat out --keep values").to_pylist() == [{"values": [11, 12]}]
