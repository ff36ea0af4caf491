import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import seqtool
from seqtool import Ragged
from seqtool.ops import overlap as operation
from tests.helpers.windows import INTEGERS, searched

SEQUENCES = st.lists(st.lists(st.integers(0, 2), max_size=30), max_size=6)


@pytest.mark.parametrize("all_collide", [False, True])
@settings(max_examples=150)
@given(
    sequences=SEQUENCES,
    against=st.none() | SEQUENCES,
    win=st.integers(1, 5),
    dtypes=st.lists(st.sampled_from(INTEGERS), min_size=2, max_size=2),
)
def test_equals_brute_force(all_collide, sequences, against, win, dtypes):
    other = None if against is None else Ragged.from_sequences(against, dtypes[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operation, "_WINDOWS_AT_ONCE", 7)
        if all_collide:
            hashes_of = operation.hashes_of
            patch.setattr(
                operation, "hashes_of", lambda *call: hashes_of(*call) | np.uint64(2**64 - 1)
            )
        tokens = Ragged.from_sequences(sequences, dtypes[0])
        matches, shares = seqtool.overlap(tokens, win, other, repeats=against is None)
    assert (matches.tolist(), shares.tolist()) == searched(sequences, win, against)


def test_equal_bits_are_not_equal_tokens():
    signed = Ragged(np.array([-1, 5]), [0, 1, 2])
    for dtype in ("uint8", "uint64"):
        unsigned = Ragged(signed.values.astype(dtype), [0, 2])
        assert seqtool.overlap(signed, 1, unsigned).matches.tolist() == [0, 1]


def test_on_threads_and_any_device(on):
    rng = np.random.default_rng(0)
    count = 3000 if on["kernel"] == "baseline" else 30
    sequences = [rng.integers(0, 9, n).tolist() for n in rng.integers(0, 400, count)]
    tokens, against = Ragged.from_sequences(sequences), Ragged.from_sequences(sequences[:20])
    matches, shares = seqtool.overlap(tokens, 5, against, threads=3, **on)
    assert (matches.tolist(), shares.tolist()) == searched(sequences, 5, sequences[:20])


def test_it_must_be_told_where_to_look():
    tokens = Ragged([1, 2], [0, 2])
    for options in ({}, {"against": tokens, "repeats": True}):
        with pytest.raises(seqtool.UsageError, match="either"):
            seqtool.overlap(tokens, 1, **options)
