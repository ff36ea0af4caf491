import numpy as np
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged
from tests.helpers.windows import sliced


@given(
    sequences=st.lists(st.lists(st.integers(-128, 127), max_size=40), max_size=6),
    win=st.integers(1, 6),
    pad=st.none() | st.integers(-128, 127),
    stride=st.sampled_from([1, 1, 2, 3, 7, 10**30]),
    side=st.sampled_from(["left", "right"]),
    dtype=st.sampled_from(["int8", "int16", "int32", "int64"]),
)
def test_equals_slicing(on, sequences, win, pad, stride, side, dtype):
    tokens = Ragged.from_sequences(sequences, dtype)
    windows = seqtool.enumerate_windows(tokens, win, pad, stride=stride, pad_side=side, **on)
    assert windows.to_list() == [sliced(each, win, pad, stride, side) for each in sequences]
    assert windows.values.dtype == dtype


def test_paddle_ids(on):
    tokens = Ragged(np.arange(1, 6).reshape(5, 1), [0, 3, 5])
    windows = seqtool.enumerate_windows(tokens, 2, **on)
    assert windows.values.tolist() == [[1, 2], [2, 3], [3, 0], [4, 5], [5, 0]]


def test_the_largest_unsigned_values(on):
    top = 2**64 - 1
    tokens = Ragged(np.array([top - 1], np.uint64), [0, 1])
    assert seqtool.enumerate_windows(tokens, 2, top, **on).to_list() == [[[top - 1, top]]]


@pytest.mark.parametrize("pad", [7, None])
def test_threads_give_the_same_windows(pad):
    rng = np.random.default_rng(0)
    tokens = Ragged.from_sequences(rng.integers(0, 99, n) for n in rng.integers(0, 200, 4000))
    one, three = (seqtool.enumerate_windows(tokens, 3, pad, threads=n) for n in (1, 3))
    assert np.array_equal(one.values, three.values)


@pytest.mark.parametrize(
    ("win", "pad", "message"),
    [
        (2, -1, r"pad -1 does not fit uint8 \(0 to 255\)"),
        (2, 256, "does not fit"),
        (2, 0.5, "whole number"),
        (0, 0, "at least 1"),
        (2_000_000_000, 0, "would need 2 GB for every step.*1,048,576"),
    ],
)
def test_wrong_calls(win, pad, message):
    with pytest.raises(seqtool.UsageError, match=message):
        seqtool.enumerate_windows(Ragged(np.ones(3, np.uint8), [0, 3]), win, pad)


def test_a_result_too_large_for_one_row():
    tokens = Ragged(np.ones(100_001, np.int64), [0, 1, 100_001])
    with pytest.raises(seqtool.BadRowsError, match=r"row 1: .*100,000,000,000 values \(800 GB\)"):
        seqtool.enumerate_windows(tokens, 1_000_000)


def test_floats_are_refused():
    with pytest.raises(seqtool.DataError, match="one integer per step"):
        seqtool.enumerate_windows(Ragged([1.5], [0, 1]), 2)
