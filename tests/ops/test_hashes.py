import json
import re

import numpy as np
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged
from tests.helpers.windows import INTEGERS, defined_hash, sliced
from tests.support import ROOT


def hashes_of(tokens, win, **options):
    return seqtool.hash_windows(Ragged(tokens, [0, len(tokens)]), win, **options).values


@given(
    data=st.data(),
    dtype=st.sampled_from(INTEGERS),
    win=st.integers(1, 6),
    stride=st.sampled_from([1, 1, 2, 3, 7, 10**30]),
    side=st.sampled_from(["left", "right"]),
    buckets=st.sampled_from([None, None, 1, 7, 2**32, 2**64 - 1]),
)
def test_equals_the_definition(on, data, dtype, win, stride, side, buckets):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    token = st.integers(low, high) | st.sampled_from([low, high])
    sequences = data.draw(st.lists(st.lists(token, max_size=20), max_size=5))
    tokens = Ragged.from_sequences([np.array(each, dtype) for each in sequences], dtype)
    hashes = seqtool.hash_windows(tokens, win, buckets, stride=stride, pad_side=side, **on)
    assert hashes.values.dtype == np.uint64
    assert hashes.to_list() == [
        [defined_hash(window) % (buckets or 2**64) for window in sliced(s, win, None, stride, side)]
        for s in sequences
    ]


def test_a_long_window_over_a_long_sequence(on):
    tokens = np.random.default_rng(0).integers(-(2**63), 2**63, 50_000)
    hashes = hashes_of(tokens, 5000, stride=7, **on)
    for index in (0, 1, 5714, 5715, len(hashes) - 1):
        assert hashes[index] == defined_hash(tokens[7 * index : 7 * index + 5000].tolist())


def test_threads_give_the_same_hashes():
    rng = np.random.default_rng(0)
    tokens = Ragged.from_sequences(rng.integers(0, 99, n) for n in rng.integers(0, 400, 4000))
    one, three = (seqtool.hash_windows(tokens, 3, threads=n) for n in (1, 3))
    assert np.array_equal(one.values, three.values)


def test_what_a_plain_polynomial_would_confuse():
    singles = np.array([0, 1, 7, -1, 2**32, 2**61 - 1, 2**61, 2**63 - 1, -(2**63)])
    zeros = [hashes_of(np.zeros(win, np.int64), win)[0] for win in range(2, 100)]
    hashes = [*hashes_of(singles, 1), *zeros]
    assert len(set(hashes)) == len(hashes)


@pytest.mark.parametrize("win", [64, 1024, 2048, 4096])
def test_periodic_sequences_do_not_collide(win):
    """Thue-Morse blocks break every polynomial modulo 2^64, and periods of 64 break rotations."""
    thue_morse = np.bitwise_count(np.arange(1 << 14)) % 2
    periodic = [np.arange(2 * win) % period == 0 for period in (1, 2, 3, 61, 64, 128)]
    tokens = np.concatenate([thue_morse, *periodic]).astype(np.uint8)
    windows = {tokens[i : i + win].tobytes() for i in range(len(tokens) - win + 1)}
    assert len(np.unique(hashes_of(tokens, win))) == len(windows)


@pytest.mark.parametrize("win", [1, 2, 3])
def test_the_spread_of_words(win):
    """A few ids are most of a text, and the rest are rare: Zipf's law."""
    tokens = np.random.default_rng(0).zipf(1.1, 300_000) % 50_257
    windows = np.lib.stride_tricks.sliding_window_view(tokens, win) @ 50_257 ** np.arange(win)
    hashes = np.unique(hashes_of(tokens, win))
    assert len(hashes) == len(np.unique(windows))
    for buckets, numbers in [(1000, hashes % 1000), (1024, hashes % 1024), (1024, hashes >> 54)]:
        counts, mean = np.bincount(numbers.astype(int), minlength=buckets), len(hashes) / buckets
        chi_squared = ((counts - mean) ** 2 / mean).sum()
        assert abs(chi_squared - buckets) < 4 * np.sqrt(2 * buckets)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"win": 0}, "at least 1"),
        ({"win": 2**20 + 1}, "1,048,576"),
        ({"win": 2, "stride": 0}, "at least 1"),
        ({"win": 2, "buckets": 0}, "from 1"),
        ({"win": 2, "buckets": 2**64}, "from 1"),
        ({"win": 2, "pad_side": "top"}, "right, left"),
    ],
)
def test_wrong_calls(options, message):
    with pytest.raises(seqtool.UsageError, match=message):
        hashes_of([1, 2, 3], **options)


def test_the_manuals_vectors(on):
    page = (ROOT / "docs/windows.md").read_text()
    vectors = re.findall(r"^# (\[.*\]) (\d+)$", page, re.MULTILINE)
    assert len(vectors) == 5
    for window, expected in [map(json.loads, vector) for vector in vectors]:
        assert hashes_of(window, len(window), **on).tolist() == [expected]
