"""Constants at the edges of the float types, in expressions."""

import numpy as np

import seqtool
from seqtool import Ragged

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
