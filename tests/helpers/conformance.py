"""Runs a kernel beside its reference, and compares the results."""

from typing import NamedTuple

import numpy as np
import pytest

from seqtool.kernels import external, reference
from seqtool.kernels.contract import CtcBatch, CtcStatus
from seqtool.kernels.graph import FUNCTIONS, Node
from tests.support import assert_losses

POISON = 0x5A
FENCE = 192
SPECIALS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30, 88.7, -87.3, 709.7, -708.3, 3e38]


SMOOTH = ("gelu", "gelu_tanh", "silu", "softplus", "log_sigmoid", "elu")
SMOOTH_ERROR = {"float32": 1e-5, "float64": 1e-12}


class Tolerance(NamedTuple):
    """The defaults are what our own providers promise. docs/providers.md states the others."""

    function_ulps: int = 3  # Of exp, log, sigmoid and tanh.
    smooth_floor: float = 0  # An absolute error that the SMOOTH functions may have too.
    flushed_below: float = 0  # As well as below the smallest normal number.
    scales_in_float32: bool = False
    float64_gradient: float = 1e-8


TOLERANCES = {
    "warpctc": Tolerance(float64_gradient=1e-5),
    "onednn": Tolerance(
        function_ulps=8, smooth_floor=1e-5, flushed_below=2e-38, scales_in_float32=True
    ),
    "openvino": Tolerance(function_ulps=8, smooth_floor=1e-5, flushed_below=2e-38),
}
OUTSIDE = [pytest.param(provider, marks=pytest.mark.external) for provider in external.PROVIDERS]


def tolerance_of(provider):
    return TOLERANCES.get(provider.name, Tolerance())


class Fenced:
    """An output array of junk, between fences that must come back untouched."""

    def __init__(self, shape, dtype, misalign=0):
        self.start = FENCE + misalign * np.dtype(dtype).itemsize
        self.end = self.start + int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.memory = np.full(self.end + FENCE, POISON, np.uint8)
        self.array = self.memory[self.start : self.end].view(dtype).reshape(shape)

    def checked(self):
        assert (self.memory[: self.start] == POISON).all()
        assert (self.memory[self.end :] == POISON).all()
        return self.array


def run(provider, kernel, dtype, outputs, *inputs, **settings):
    """The kernel's outputs, given as the arguments of `Fenced`."""
    if dtype not in provider.kernels.get(kernel, ()):
        pytest.skip(f"{provider.name} has no {kernel} for {dtype}")
    if provider.only_when_asked and (reason := provider.why_unusable(**settings)):
        pytest.skip(reason)
    fenced = [Fenced(*output) for output in outputs]
    provider.load(kernel, dtype, 0, **settings)(*(output.array for output in fenced), *inputs)
    return [output.checked() for output in fenced]


def both(provider, *call, **settings):
    return run(provider, *call, **settings), run(reference.PROVIDERS[0], *call, **settings)


def assert_ulps(actual, expected, ulps, flushed_below=0):
    """Subnormal results may be flushed."""
    tiny = max(np.finfo(actual.dtype).tiny, flushed_below)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    actual, expected = actual[finite], expected[finite]
    allowed = np.where(abs(expected) < tiny, tiny, ulps * np.spacing(abs(expected)))
    assert (abs(actual - expected) <= allowed).all()


def assert_smooth(actual, expected, floor):
    tiny, relative = np.finfo(actual.dtype).tiny, SMOOTH_ERROR[actual.dtype.name]
    allowed = np.where(abs(expected) < tiny, 2 * tiny, 0) + floor
    assert np.isclose(actual, expected, relative, allowed, equal_nan=True).all()


def op(name, *operands):
    return Node(
        name, tuple(Node("constant", (), o) if isinstance(o, float) else o for o in operands)
    )


A, B = Node("input", (), 0), Node("input", (), 1)
GRAPHS = {
    "input": A,
    **{name: op(name, A) for name in FUNCTIONS},
    "elu": op("elu", A, 1.7),
    "leaky": op("leaky_relu", op("add", A, B), 0.2),
    "not leaky": op("leaky_relu", A, 0.0),
    "clip": op("minimum", op("maximum", A, -1.0), 2.0),
    "bounds in the other order": op("maximum", op("minimum", op("minimum", A, 3.0), 1.0), 2.0),
    "clip by arrays": op("minimum", op("maximum", 0.5, A), B),
    "clip at NaN": op("maximum", A, float("nan")),
    "swapped": op("sub", B, A),
    "fused": op("mul", op("relu", op("add", A, B)), 0.3),
    "numbers first": op("div", 2.0, op("sub", 0.1, op("add", 1.0, op("mul", -3.0, A)))),
    "numbers last": op("div", op("sub", A, 0.7), 3.0),
    "huge number": op("mul", A, 1e300),
    "shared": op("sub", op("mul", op("add", A, B), op("add", A, B)), op("relu", op("add", A, B))),
    "swish": op("mul", op("sigmoid", op("add", op("mul", 0.5, A), 1.0)), A),
    "branches": op("div", op("exp", op("tanh", A)), op("add", op("sigmoid", B), op("mul", B, B))),
}


def check_ctc(provider, logits, labels, blank=0, part=None, extreme=False, **flags):
    """Only an outside provider, and only on `extreme` logits, may find a good row out of range."""
    dtype = logits.values.dtype.name
    batch = CtcBatch(logits.values, logits.offsets, labels.values, labels.offsets, blank, **flags)
    batch = batch.part(*part) if part else batch
    count = len(batch.frame_offsets) - 1
    outputs = [(count, np.float64), (count, np.int8), (logits.values.shape, dtype)]
    settings = {"optional_last": batch.optional_last}
    (loss, status, gradient), expected = both(
        provider, "ctc_grad", dtype, outputs, batch, **settings
    )
    alone = run(provider, "ctc_loss", dtype, outputs[:2], batch, **settings)
    for losses, verdicts in (alone, (loss, status)):
        declined = (verdicts == CtcStatus.OUT_OF_RANGE) & (extreme and provider.only_when_asked)
        assert np.where(declined, CtcStatus.OK, verdicts).tolist() == expected[1].tolist()
        good = verdicts == CtcStatus.OK
        assert_losses(losses[good], expected[0][good], dtype)
    specified = np.ones(len(gradient), bool)
    for row in np.flatnonzero(~good):
        specified[slice(*batch.frame_offsets[row : row + 2])] = False
    atol = 1e-4 if dtype == "float32" else tolerance_of(provider).float64_gradient
    np.testing.assert_allclose(gradient[specified], expected[2][specified], rtol=0, atol=atol)
    if "ctc_align" in provider.kernels:
        check_alignment(provider, batch, status)
    return status.tolist()


def check_alignment(provider, batch, expected_status):
    dtype, count, length = batch.logits.dtype.name, len(expected_status), len(batch.labels)
    outputs = [(count, np.float64), (count, np.int8), ((length, 2), np.int64), (length, np.float64)]
    (score, status, spans, means), expected = both(provider, "ctc_align", dtype, outputs, batch)
    assert status.tolist() == expected_status.tolist()
    good = status == CtcStatus.OK
    assert_losses(-score[good], -expected[0][good], dtype)
    specified = np.ones(length, bool)
    for row in np.flatnonzero(~good):
        specified[slice(*batch.label_offsets[row : row + 2])] = False
    np.testing.assert_array_equal(spans[specified], expected[2][specified])
    np.testing.assert_allclose(means[specified], expected[3][specified], rtol=1e-6, atol=1e-300)
