import math

import numpy as np
import pytest

import seqtool
from seqtool import Ragged

# In long double, which is at least as precise as float64 and more so on x86 and Linux on Arm.
TRUE_FUNCTIONS = {"exp": np.exp, "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "tanh": np.tanh}


def activated(values, function, **options):
    return seqtool.activate(Ragged(values, [0, len(values)]), function, **options).values


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", TRUE_FUNCTIONS)
def test_within_three_ulp_over_the_whole_range(on, function, dtype):
    rng, held = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(40_000 * held.bits // 8), dtype)
    reach = 1.05 * float(np.log(held.max))
    spans = [rng.uniform(-edge, edge, 30_000).astype(dtype) for edge in (0.7, 4, 20, reach)]
    x = np.concatenate([any_bits[np.isfinite(any_bits)], *spans])
    actual = activated(x, function, **on)
    with np.errstate(all="ignore"):
        true = TRUE_FUNCTIONS[function](x.astype(np.longdouble))
        rounded = true.astype(dtype)
    normal = np.isfinite(rounded) & (abs(rounded) >= held.tiny)
    assert (abs(actual[normal] - true[normal]) / np.spacing(abs(rounded[normal]))).max() <= 3
    assert np.isinf(actual[np.isinf(rounded)]).all()
    assert (abs(actual[abs(rounded) < held.tiny]) <= held.tiny).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("exp", [0, np.inf, np.nan, 1]),
        ("sigmoid", [0, 1, np.nan, 0.5]),
        ("tanh", [-1, 1, np.nan, 0]),
        ("relu", [0, np.inf, np.nan, 0]),
        ("gelu", [0, np.inf, np.nan, 0]),
        ("gelu-tanh", [0, np.inf, np.nan, 0]),
        ("silu", [0, np.inf, np.nan, 0]),
        ("leaky-relu", [-np.inf, np.inf, np.nan, 0]),
        ("elu", [-1, np.inf, np.nan, 0]),
        ("identity", [-np.inf, np.inf, np.nan, 0]),
    ],
)
def test_infinities_and_nan(on, function, expected, dtype):
    actual = activated(np.array([-np.inf, np.inf, np.nan, 0], dtype), function, **on)
    np.testing.assert_array_equal(actual, np.array(expected, dtype), strict=True)


def logistic(x):
    return 1 / (1 + np.exp(-x))


SMOOTH_FUNCTIONS = {
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x.astype(float) / math.sqrt(2)) / 2,
    "gelu-tanh": lambda x: x * logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "silu": lambda x: x * logistic(x),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    "log-sigmoid": lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "leaky-relu": lambda x: np.where(x < 0, x / 100, x),
}


@pytest.mark.parametrize(("dtype", "allowed"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("function", SMOOTH_FUNCTIONS)
def test_the_relative_error_is_small_on_the_tails_too(on, function, dtype, allowed):
    rng, held = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(10_000 * held.bits // 8), dtype)
    edges = (0.7, 4, 14, 37, 1.03 * float(np.log(held.max)) if dtype == "float32" else 700)
    spans = [rng.uniform(-edge, edge, 10_000).astype(dtype) for edge in edges]
    extremes = np.array([held.max, held.min, 2 * held.tiny, -3 * held.tiny], dtype)
    x = np.concatenate([any_bits[np.isfinite(any_bits)], *spans, extremes])
    actual = activated(x, function, **on)
    with np.errstate(all="ignore"):
        true = SMOOTH_FUNCTIONS[function](x.astype(np.longdouble))
    normal = abs(true) >= held.tiny
    assert abs(actual[normal] / true[normal] - 1).max() <= allowed
    assert (abs(actual[~normal]) <= 2 * held.tiny).all()


def test_softplus_and_log_sigmoid_at_the_infinities(on):
    x = np.array([-np.inf, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(activated(x, "softplus", **on), [0, np.inf, np.nan])
    np.testing.assert_array_equal(activated(x, "log-sigmoid", **on), [-np.inf, 0, np.nan])


@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        ("leaky-relu", {"alpha": 0.5}, [-np.inf, -1, 3, np.nan]),
        ("leaky-relu", {"alpha": 0}, [0, 0, 3, np.nan]),
        ("elu", {"alpha": 2}, [-2, 2 * math.expm1(-2), 3, np.nan]),
        ("clip", {"min": -1, "max": 1}, [-1, -1, 1, np.nan]),
        ("clip", {"max": 0}, [-np.inf, -2, 0, np.nan]),
    ],
)
def test_alphas_and_bounds(on, function, options, expected):
    actual = activated(np.array([-np.inf, -2, 3, np.nan]), function, **options, **on)
    np.testing.assert_allclose(actual, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("gelu", {"alpha": 1}),
        ("elu", {"alpha": math.nan}),
        ("elu", {"alpha": "1"}),
        ("relu", {"max": 6}),
        ("clip", {}),
        ("clip", {"min": 2, "max": 1}),
    ],
)
def test_options_that_do_not_fit_the_function(function, options):
    with pytest.raises(seqtool.UsageError):
        seqtool.Activate(function, **options)


def test_a_bound_of_zero_keeps_its_sign_whatever_ran_before(on):
    for bound in (0.0, -0.0, 0.0):
        [actual] = activated(np.array([-1.0]), "clip", min=bound, **on)
        assert np.signbit(actual) == np.signbit(bound)


def test_integers_give_float64(on):
    actual = activated(np.array([-2, 3], np.int8), "relu", **on)
    np.testing.assert_array_equal(actual, np.array([0.0, 3.0]), strict=True)


def test_softmax_normalises_the_innermost_axis(on):
    frames = Ragged(np.log([[1.0, 3.0], [2.0, 2.0], [9.0, 1.0]]), [0, 2, 3])
    expected = [[0.25, 0.75], [0.5, 0.5], [0.9, 0.1]]
    np.testing.assert_allclose(seqtool.activate(frames, "softmax", **on).values, expected)
    steps = Ragged(np.log([1.0, 3.0, 7.0]), [0, 2, 2, 3])
    actual = seqtool.activate(steps, "log-softmax", **on).values
    np.testing.assert_allclose(actual, np.log([0.25, 0.75, 1]))


@pytest.mark.parametrize("function", ["exp", "sigmoid", "tanh", "softmax"])
def test_results_do_not_depend_on_position_or_threads(on, function):
    values = np.random.default_rng(1).normal(0, 5, (1201, 499)).astype(np.float32)
    whole = activated(values, function, threads=1, **on)
    assert np.array_equal(activated(values, function, threads=3, **on), whole)
    assert np.array_equal(activated(values[7:8], function, **on), whole[7:8])


def test_the_kernels_leave_subnormals_working():
    activated(np.zeros(3), "exp")
    assert np.float64(1e-308) / 4 > 0


def test_unknown_function():
    with pytest.raises(seqtool.UsageError, match="choose from relu"):
        activated([1.0], "mish")
