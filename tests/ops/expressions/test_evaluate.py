import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged
from seqtool.kernels.graph import Backend, Node
from tests.helpers.constants import assert_edge_constants

OFFSETS = [0, 3, 3, 20]
A, B = np.random.default_rng(0).normal(0, 2, (2, 20))

expressions = st.recursive(
    st.sampled_from(["a", "b", "0.5", "3"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds("{}({})".format, st.sampled_from(["relu", "-", "identity"]), inner)
    ),
    max_leaves=8,
)


def evaluated(expression, dtype="float64", **options):
    operands = {"a": Ragged(A.astype(dtype), OFFSETS), "b": Ragged(B.astype(dtype), OFFSETS)}
    return seqtool.evaluate(expression, operands, **options).values


@pytest.mark.parametrize("kernel", [None, "baseline", "reference"])
@given(expression=expressions)
def test_equals_numpy(kernel, expression):
    expression = f"a + {expression}"
    names = {"a": A, "b": B, "relu": lambda x: np.maximum(x, 0), "identity": lambda x: x}
    with np.errstate(all="ignore"):
        as_arrays = expression.replace("3", "np.float64(3)").replace("0.5", "np.float64(.5)")
        expected = eval(as_arrays, {"np": np}, names)
    np.testing.assert_allclose(evaluated(expression, kernel=kernel), expected, rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_infinities_and_nan_as_constants(on, dtype):
    assert_edge_constants(dtype, **on)


def test_a_statement_that_is_too_long_can_be_split():
    with pytest.raises(seqtool.UsageError, match="split it, as in `t = "):
        evaluated("a" + " + b" * 300)
    split = evaluated(f"t = a{' + b' * 150}; y = t{' + b' * 150}")
    np.testing.assert_allclose(split, A + 300 * B)


def test_a_guessed_function_comes_with_the_others():
    with pytest.raises(
        seqtool.UsageError, match=r"are relu, sigmoid, tanh, exp, identity, .*; did"
    ):
        evaluated("tan(a)")


def test_functions_and_statements(on):
    actual = evaluated("s = sigmoid(0.5 * a + 1); tanh(s * a) / exp(b)", **on)
    np.testing.assert_allclose(actual, np.tanh(A / (1 + np.exp(-0.5 * A - 1))) / np.exp(B))


@pytest.mark.parametrize(
    ("expression", "kernels"),
    [
        ("relu(a + b)", ["vaddrelu"]),
        ("2 * a", ["vscal"]),
        ("a + 1", ["vaddbias"]),
        ("a * (1 / 4) - exp(0)", ["vscal", "vaddbias"]),
        ("(a - b) * (a - b)", ["vsub", "vmul"]),
        ("identity(a)", ["videntity"]),
    ],
)
def test_fused_kernels_are_picked(expression, kernels, caplog):
    transform = seqtool.Eval(expression, as_="y", explain=True, kernel="baseline")
    with caplog.at_level("INFO", "seqtool"):
        seqtool.apply(transform, pa.table({"a": [[1.0]], "b": [[1.0]]}))
    assert caplog.messages == [f"y = {', '.join(kernels)} (baseline, float64)"]


def test_a_back_end_says_whether_it_takes_a_graph():
    backend = Backend({"input": lambda _, node: 1, "add": lambda _, node, a, b: a + b})
    graph = Node("add", (Node("input"), Node("input")))
    assert (backend.obstacle(graph), backend.convert(graph)) == (None, 2)
    assert backend.obstacle(Node("exp", (graph,))) == "it has no converter for exp"


def test_types_and_numbers_per_sequence():
    half = Ragged(np.ones((3, 2), np.float16), [0, 1, 3])
    assert seqtool.evaluate("x * 2", {"x": half}).values.dtype == np.float16
    scaled = seqtool.evaluate("w * x", {"x": half, "w": [2, 5]})
    assert (scaled.to_list(), scaled.values.dtype) == ([[[2, 2]], [[5, 5], [5, 5]]], np.float64)


def test_unequal_lengths_are_a_bad_row():
    operands = {"a": Ragged([1, 2, 3], [0, 1, 3]), "b": Ragged([1, 2], [0, 1, 2])}
    with pytest.raises(seqtool.BadRowsError, match="b, row 1: it has a length of 1"):
        seqtool.evaluate("a + b", operands)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("y = a ** 2", "character 5, `a \\*\\* 2`: this is not supported"),
        ("  y = a + __import__('os').getpid()", "character 11, `__import__"),
        ("y = 'é' + a.b", "character 5, `'é'`"),
        ("é = a + a%b", "character 9, `a%b`"),
        ("y = a\nz = sigmod(a)", "line 2, character 5, `sigmod`.*did you mean sigmoid"),
        ("y = relu(a, b)", r"write relu\(x\)"),
        ("y = a + True", "`True`"),
        ("y += a", "NAME = EXPRESSION"),
        ("import os", "NAME = EXPRESSION"),
        ("y = (a + ", "character 5 of"),
        ("y = 1 + 2", "uses no column"),
        ("y = a * 1e999", "too large"),
        ("y = c", "no operand 'c'"),
        ("", "empty"),
        ("a" + "+a" * 300, "200 operations"),
        ("a" + "+a" * 6000, "the limit is 10,000"),
        ("-" * 9000 + "a", "too deeply|too complex|200 operations"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_an_error_that_points_at_the_place(expression, message):
    with pytest.raises(seqtool.UsageError, match=message):
        evaluated(expression)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("function", "ulps"), [("log", 3), ("sqrt", 0), ("abs", 0)])
def test_log_sqrt_and_abs_over_the_whole_range(on, function, ulps, dtype):
    rng, held = np.random.default_rng(0), np.finfo(dtype)
    edges = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, held.max, held.tiny, held.smallest_subnormal]
    spans = [rng.uniform(*span, 5000) for span in ((0.5, 2), (0.999, 1.001), (0, held.tiny))]
    any_bits = np.frombuffer(rng.bytes(10_000 * held.bits // 8), dtype)
    x = np.concatenate([np.concatenate([edges, *spans]).astype(dtype), any_bits])
    actual = seqtool.evaluate(f"{function}(x)", {"x": Ragged(x, [0, len(x)])}, **on).values
    with np.errstate(all="ignore"):
        true = getattr(np, function)(x.astype(np.longdouble) if ulps else x).astype(dtype)
        near = abs(actual - true) <= ulps * np.spacing(abs(true))
    assert (near | (actual == true) | (np.isnan(actual) & np.isnan(true))).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "uint64"])
@pytest.mark.parametrize("step", [(), (3,), (2, 3)])
def test_reductions_go_over_the_steps(on, dtype, step):
    rng = np.random.default_rng(1)
    parts = [rng.uniform(0, 99, (length, *step)).astype(dtype) for length in (1, 70, 5)]
    operands = {"x": Ragged.from_sequences(parts)}
    for expression, function in {
        "sum(x)": lambda x: x.sum(0, np.float64),
        "mean(x)": lambda x: x.mean(0, np.float64),
        "max(x)": lambda x: x.max(0),
        "min(x)": lambda x: x.min(0),
        "first(x)": lambda x: x[0],
        "last(x)": lambda x: x[-1],
        "len(x)": len,
        "sum(x > 50)": lambda x: (x > 50).sum(0),
        "max(x - mean(x))": lambda x: x.max(0) - x.mean(0, np.float64),
    }.items():
        actual = seqtool.evaluate(expression, operands, **on)
        np.testing.assert_allclose(actual, list(map(function, parts)), 1e-12, 1e-12)


def test_an_empty_sequence_has_a_sum_but_no_mean():
    operands = {"x": Ragged([1.0], [0, 1, 1])}
    assert seqtool.evaluate("sum(x)", operands).tolist() == [1, 0]
    with pytest.raises(seqtool.BadRowsError, match="row 1: an empty sequence"):
        seqtool.evaluate("mean(x)", operands)


def test_a_comparison_is_a_mask_for_keep():
    x = Ragged([5, 0, 7], [0, 2, 3])
    assert x.keep(seqtool.evaluate("x != 0", {"x": x})).to_list() == [[5], [7]]


def test_operands_on_a_gpu_give_results_there(cupy):
    x = Ragged(cupy.asarray(np.array([1.0, 3.0, 5.0])), [0, 2, 3])
    counts = Ragged(cupy.asarray(np.array([1, 2, 3])), [0, 2, 3])
    operands = {"x": x, "n": counts, "w": [1, 2]}
    assert seqtool.evaluate("(x - mean(x)) * (n + w)", operands).values.get().tolist() == [-2, 3, 0]
    assert seqtool.evaluate("sum(n) + last(x)", operands).get().tolist() == [6, 8]


def edge_integers(dtype):
    held = np.iinfo(dtype)
    near = [held.min, held.min + 1, 0, 1, 2, held.max // 2, held.max // 2 + 1, held.max]
    return st.sampled_from(near) | st.integers(held.min, held.max)


@given(data=st.data(), sign=st.sampled_from("+-*"))
def test_integers_are_exact_or_a_bad_row(data, sign):
    dtypes = data.draw(st.tuples(*[st.sampled_from(["int8", "uint32", "int64", "uint64"])] * 2))
    a, b = (data.draw(edge_integers(dtype)) for dtype in dtypes)
    operands = {"a": Ragged(np.array([a], dtypes[0]), [0, 1]), "b": np.array([b], dtypes[1])}
    assert seqtool.evaluate("a < b", operands).to_list() == [[a < b]]
    assert seqtool.evaluate(f"a == {b}", operands).to_list() == [[a == b]]
    true, held = eval(f"({a}) {sign} ({b})"), np.iinfo("uint64" if "uint64" in dtypes else "int64")
    if held.min <= true <= held.max:
        assert seqtool.evaluate(f"a {sign} b", operands).to_list() == [[true]]
    else:
        with pytest.raises(seqtool.BadRowsError, match=f"{true} does not fit"):
            seqtool.evaluate(f"a {sign} b", operands)
