import numpy as np
import pyarrow as pa
import pytest

from tests.cli.running import column, invoke, refused, result, save


def test_statements_numbers_and_types():
    floats = pa.list_(pa.float32())
    save(
        {"a": pa.array([[1, -4], [3]], floats), "b c": pa.array([[1, 2], [1]], floats), "w": [2, 4]}
    )
    table = result("eval 'y = relu(a + col(\"b c\")) * 0.5; a = y / w; v = w + 1' in.parquet")
    assert table.drop_columns("b c").to_pydict() == {
        "a": [[0.5, 0], [0.5]],
        "w": [2, 4],
        "y": [[1, 0], [2]],
        "v": [3, 5],
    }
    assert [table[name].type.value_type for name in ("y", "a")] == [pa.float32(), pa.float64()]
    assert column("eval '2 * a' in.parquet --as z", "z") == [[2, -8], [6]]


def test_explain():
    save({"a": [[1.0]], "b": [[1.0]]})
    said = invoke(
        "eval 'y = relu(a + b) * 0.5' in.parquet --explain --kernel baseline -q -o out.parquet"
    )
    assert said == "seqtool eval: y = vaddrelu, vscal (baseline, float64)\n"


def test_a_null_affects_only_what_uses_it():
    save({"a": [None, [1.0, 2.0], [1.0]], "b": [[-1.0], [None, 1.0], [2.0]], "w": [1, 1, None]})
    table = result("eval 's = a + b; r = relu(b); t = w * a' in.parquet --keep ''").to_pydict()
    assert table == {
        "s": [None, [None, 3], [3]],
        "r": [[0], [None, 1], [2]],
        "t": [None, [1, 2], None],
    }


def test_layouts_may_differ():
    save({"a": [[1.0, 2.0, 9.0]], "a_len": [2], "b": [[10.0, None]]})
    assert result("eval 'y = a + b' in.parquet --keep ''").to_pydict() == {
        "a_len": [2],
        "y": [[11, None, 9]],
    }


def test_unequal_lengths_are_a_bad_row():
    save({"a": [None, [[1], [2]], [[1], [2]]], "b": [[], [[1], [2]], [[1, 2], []]]})
    assert "column 'b', row 2: it has a length of 2 where 'a' has 1" in refused(
        "eval 'y = a + b' in.parquet"
    )
    assert column("eval 'y = a + b' in.parquet --on-error null", "y") == [None, [[2], [4]], None]


@pytest.mark.parametrize(
    ("expression", "status", "message"),
    [
        ("y = logit + 1", 2, "did you mean 'logits'?"),
        ("y = id + 1", 1, "holds string"),
        ("y = logits + x", 1, "not nested alike"),
        ("x + 1", 2, "NAME = EXPRESSION"),
        ("y = x % 2", 2, "at character 5"),
    ],
)
def test_wrong_calls(expression, status, message):
    save({"id": ["a"], "logits": [[[1.0]]], "x": [[1.0]]})
    assert message in refused(f"eval '{expression}' in.parquet", status)


def test_negative_zero_is_not_zero():
    save({"a": [[1.0, -2.0]]})
    found = result("eval 'y = a / 0; z = a / -0' in.parquet").to_pylist()[0]
    assert (found["y"], found["z"]) == ([np.inf, -np.inf], [-np.inf, np.inf])
