import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged

LIMITS = {"s8": (-128, 127), "u8": (0, 255), "s32": (-(2**31), 2**31 - 1)}
PERS = ["sequence", "channel", "sequence-channel", "tensor"]


@pytest.mark.parametrize("per", PERS)
@given(
    lengths=st.lists(st.integers(0, 5), min_size=1, max_size=4),
    type_=st.sampled_from(list(LIMITS)),
    rounding=st.sampled_from(["nearest", "down"]),
    dtype=st.sampled_from(["float16", "float32", "float64"]),
)
def test_equals_the_formula(on, per, lengths, type_, rounding, dtype):
    values = np.random.default_rng(lengths).normal(0, 3, (sum(lengths), 3)).astype(dtype)
    values = abs(values) if type_ == "u8" else values
    values[:, 1] = 0
    x = Ragged(values, np.cumsum([0, *lengths]))
    q, scales = seqtool.quantize(x, type_, per, rounding, **on)
    restored = seqtool.dequantize(q, scales, per, dtype, **on)
    assert restored.values.dtype == dtype
    low, high = LIMITS[type_]
    for row, channel in np.ndindex(len(x), 3):
        peers = x[row] if "sequence" in per else values
        largest = float(abs(peers[:, channel] if "channel" in per else peers).max(initial=0))
        scale = high / largest if largest else 1
        assert scales[(row,) * ("sequence" in per) + (channel,) * ("channel" in per)] == scale
        own = x[row][:, channel].astype(float)
        whole = [(round if rounding == "nearest" else math.floor)(v * scale) for v in own.tolist()]
        assert q[row][:, channel].tolist() == [min(max(each, low), high) for each in whole]
        step = (0.5 if rounding == "nearest" else 1) / scale
        assert (
            abs(restored[row][:, channel] - own) <= step + abs(own) * 4 * np.finfo(dtype).eps
        ).all()


def test_a_given_scale_saturates_and_ties_go_to_even(on):
    x = Ragged([0.5, 1.5, 2.5, -0.5, 300, -300], [0, 6])
    assert seqtool.quantize(x, scale=1, **on)[0].values.tolist() == [0, 2, 2, 0, 127, -128]
    assert seqtool.quantize(x, "u8", round="down", scale=1, **on)[0].values.tolist() == [
        0,
        1,
        2,
        0,
        255,
        0,
    ]


def test_the_tiniest_values_get_a_finite_scale():
    q, scales = seqtool.quantize(Ragged([1e-310, 0], [0, 2]))
    assert np.isfinite(scales).all()
    assert q.values.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "row 1: it holds NaN"),
        (-np.inf, {"scale": 2}, "row 1: it holds an infinity"),
        (-0.25, {"type": "u8", "per": "tensor"}, "row 1: it holds -0.25, and u8"),
        (1, {"scale": 0}, "positive, finite"),
        (1, {"scale": [1, 2, 3]}, r"shape \(2,\)"),
        (1, {"type": "s4"}, "s8, u8, s32"),
    ],
)
def test_refusals(on, value, options, message):
    with pytest.raises(seqtool.SeqtoolError, match=message):
        seqtool.quantize(Ragged([1.0, 2.0, value], [0, 1, 3]), **options, **on)
