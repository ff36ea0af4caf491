import numpy as np
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged
from seqtool.kernels import chain
from seqtool.kernels.graph import Backend, Node
from seqtool.ops.expression import parse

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


EDGES = {"0": 0.0, "-0": -0.0, "(0/0)": np.nan, "(1/0)": np.inf, "(1/-0)": -np.inf, "1": 1.0}


def assert_edge_constants(dtype, **options):
    """Bit for bit as NumPy has them, but for the sign and payload of a NaN."""
    a = np.array([0.0, -0.0, 1.5, -1.5, np.inf, -np.inf, np.nan] * 9, dtype)
    with np.errstate(all="ignore"):
        expected = {"-a": -a, "identity(a)": a, "1 / (a * 0) - 1 / (a * -0)": 2 / (a * 0)}
        expected["a / 0 - a / -0"] = a / 0 * 2
        expected["1 / (a + -0) - 1 / (a + 0)"] = 1 / a - 1 / (a + 0)
        expected |= {"a - -a": a + a, "a - a": a - a, "-a - a": -a - a, "-a + -a": -a - a}
        for sign, op in zip("+-*/", (np.add, np.subtract, np.multiply, np.divide), strict=True):
            for text, number in EDGES.items():
                expected[f"a {sign} {text}"] = op(a, number)
                expected[f"{text} {sign} a"] = op(number, a)
    for expression, values in expected.items():
        actual = seqtool.evaluate(expression, {"a": Ragged(a, [0, len(a)])}, **options).values
        assert list(map(repr, actual)) == list(map(repr, values)), expression


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_infinities_and_nan_as_constants(on, dtype):
    assert_edge_constants(dtype, **on)


def test_a_statement_that_is_too_long_can_be_split():
    with pytest.raises(seqtool.UsageError, match="split it, as in `t = "):
        evaluated("a" + " + b" * 300)
    split = evaluated(f"t = a{' + b' * 150}; y = t{' + b' * 150}")
    np.testing.assert_allclose(split, A + 300 * B)


def test_a_guessed_function_comes_with_the_others():
    with pytest.raises(seqtool.UsageError, match="are relu, sigmoid, tanh, exp, identity; did"):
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
        ("a", ["videntity"]),
    ],
)
def test_fused_kernels_are_picked(expression, kernels):
    assert chain.explain(parse(expression)[0].graph) == kernels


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
    with pytest.raises(seqtool.BadRowsError, match="b, row 1: it has 1 step"):
        seqtool.evaluate("a + b", operands)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("y = a ** 2", "character 5, `a \\*\\* 2`: this is not supported"),
        ("  y = a + __import__('os').getpid()", "character 11, `__import__"),
        ("y = 'é' + a.b", "character 5, `'é'`"),
        ("é = a + a.b", "character 9, `a.b`"),
        ("y = a\nz = sigmod(a)", "line 2, character 5, `sigmod`.*did you mean sigmoid"),
        ("y = relu(a, b)", "relu takes one argument"),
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
