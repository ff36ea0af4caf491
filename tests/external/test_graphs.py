"""oneDNN and OpenVINO on hard values, hard graphs and threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from seqtool.kernels import external
from seqtool.kernels.graph import ACTIVATIONS
from tests.helpers.conformance import (
    GRAPHS,
    SMOOTH,
    SPECIALS,
    A,
    B,
    assert_smooth,
    assert_ulps,
    both,
    op,
    tolerance_of,
)

pytestmark = pytest.mark.external

AS_WRITTEN = {
    "sums in order": op("sub", op("add", A, 1e8), 1e8),
    "products in order": op("mul", op("mul", A, 1e30), 1e-30),
    "a true quotient": op("div", A, B),
    "no fused multiply-add": op("add", op("mul", A, B), A),
    "times zero": op("mul", A, 0.0),
    "minus itself": op("sub", A, A),
    "over its second operand": op("mul", op("sub", A, op("mul", B, B)), A),
    "relu in place": op("mul", op("relu", op("mul", A, B)), 2.0),
}


@pytest.fixture(params=["onednn", "openvino"])
def outside(request):
    [provider] = [provider for provider in external.PROVIDERS if provider.name == request.param]
    assert provider.why_unusable() is None
    return provider


def every_kind_of_value(seed):
    rng = np.random.default_rng(seed)
    spans = [rng.uniform(-edge, edge, 30_000).astype(np.float32) for edge in (0.7, 4, 20, 93)]
    any_bits = np.frombuffer(rng.bytes(160_000), np.float32)
    values = rng.permutation(np.concatenate([np.float32(SPECIALS), any_bits, *spans]))
    values.flags.writeable = False  # As Arrow's memory is.
    return values


def compared(provider, graph):
    inputs = [every_kind_of_value(node.number) for node in sorted({A, B} & {*graph.in_order()})]
    outputs = [(len(inputs[0]), np.float32)]
    [actual], [expected] = both(provider, "graph", "float32", outputs, *inputs, graph=graph)
    return actual, expected


@pytest.mark.parametrize("function", ACTIVATIONS)
def test_functions_over_the_whole_range(outside, function):
    tolerance = tolerance_of(outside)
    ulps = 0 if function in ("relu", "identity") else tolerance.function_ulps
    if function in SMOOTH:
        assert_smooth(*compared(outside, op(function, A)), tolerance.smooth_floor)
    else:
        assert_ulps(*compared(outside, op(function, A)), ulps, tolerance.flushed_below)


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_arithmetic_is_done_as_written(outside, name):
    assert_ulps(*compared(outside, AS_WRITTEN[name]), 0)


def test_results_do_not_depend_on_position_or_threads(outside):
    kernel = outside.load("graph", "float32", 0, graph=GRAPHS["branches"])
    x, y = every_kind_of_value(0), every_kind_of_value(1)
    whole, in_parts = np.empty_like(x), np.empty_like(x)
    kernel(whole, x, y)
    cuts = [1, 4, 21, *range(100, len(x), 997)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(kernel, *(np.split(array, cuts) for array in (in_parts, x, y))))
    np.testing.assert_array_equal(in_parts, whole)


@pytest.mark.parametrize("name", ["mish", "log", "abs", "sqrt"])
def test_an_unknown_op_is_refused(outside, name):
    assert outside.why_unusable(graph=op(name, A)) == f"it has no converter for {name}"
