import datetime
import math
import re

import numpy as np
import pyarrow as pa
import pytest

from tests.helpers.running import column, error_of, invoke, place_of, refused, result, save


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
    assert (
        refused("eval 'y = a + b' in.parquet")
        == "seqtool: in.parquet, column 'b', row 2: it has a length of 2 where 'a' has 1\n"
    )
    assert column("eval 'y = a + b' in.parquet --on-error null", "y") == [None, [[2], [4]], None]


@pytest.mark.parametrize(
    ("expression", "status", "message"),
    [
        ("y = logit + 1", 2, "mean 'logits'"),
        ("y = id + 1", 1, "holds string"),
        ("y = logits + x", 1, "not nested alike"),
        ("y = id < 1", 1, "'id'.*string.*compared.*number 1"),
        ("y = x and x", 2, "true or false"),
        ("y = sum(id)", 1, "sum takes sequences"),
        ("y = id == None", 2, "is None"),
        ("y = len(x) + 18446744073709551616", 2, "fit 64 bits"),
        ("x + 1", 2, "NAME = EXPRESSION"),
        ("y = x % 2", 2, "at character 5"),
    ],
)
def test_wrong_calls(expression, status, message):
    save({"id": ["a"], "logits": [[[1.0]]], "x": [[1.0]]})
    assert re.search(message, refused(f"eval '{expression}' in.parquet", status))


def test_negative_zero_is_not_zero():
    save({"a": [[1.0, -2.0]]})
    found = result("eval 'y = a / 0; z = a / -0' in.parquet").to_pylist()[0]
    assert (found["y"], found["z"]) == ([np.inf, -np.inf], [-np.inf, np.inf])


STORED = {
    "plain": {"x": [[-1.0, -3.0], [], None]},
    "lengths": {"x": [[-1.0, -3.0, 9.0], [9.0], None], "x_len": [2, 0, None]},
    "left mask": {"x": [[np.nan, -1.0, -3.0], [9.0], None], "attention_mask": [[0, 1, 1], [0], []]},
}
REDUCED = {
    "exp(-mean(x))": [pytest.approx(math.exp(2)), None, None],
    "sum(x)": [-4, 0, None],
    "max(x)": [-1, None, None],
    "min(x)": [-3, None, None],
    "len(x)": [2, 0, None],
    "first(x)": [-1, None, None],
    "last(x)": [-3, None, None],
    "sum(x < -2)": [1, 0, None],
    "max(x - mean(x))": [1, None, None],
}


@pytest.mark.parametrize("layout", STORED)
def test_reductions_never_read_padding(layout):
    save(STORED[layout])
    statements = "; ".join(f"y{i} = {expression}" for i, expression in enumerate(REDUCED))
    table = result(f"eval '{statements}' in.parquet --keep ''")
    assert list(table.to_pydict().values()) == list(REDUCED.values())


def test_offsets_give_a_value_for_each_sequence():
    save({"x": [[1, 3, 8], None], "offsets": [[0, 2, 2, 3], None]})
    table = result("eval 'm = mean(x); y = x - m; n = sum(len(x)); k = len(m)' in.parquet")
    row = {"m": [2, None, 8], "y": [-1, 1, 0], "n": 3, "k": 3}
    assert table.select(list(row)).to_pylist() == [row, dict.fromkeys(row)]
    save(table.drop_columns("y"), "means.parquet")
    assert column("eval 'y = x - m' means.parquet", "y") == [[-1, 1, 0], None]


@pytest.mark.parametrize("width", [2, -1])
def test_frames_are_pooled_by_channel(width):
    save(
        {"x": pa.array([[[1, 10], [3, 30]], [], [[5, 6]]], pa.list_(pa.list_(pa.float32(), width)))}
    )
    statements = "m = mean(x); y = x - mean(x); z = x - m; s = sum(x)"
    statements += "; top = max(max(x)); end = last(x); n = len(x)"
    assert result(f"eval '{statements}' in.parquet --keep ''").to_pydict() == {
        "m": [[2, 20], None, [5, 6]],
        "y": [[[-1, -10], [1, 10]], [], [[0, 0]]],
        "s": [[4, 40], [0, 0] if width == 2 else [], [5, 6]],
        "top": [30, None, 6],
        "z": [[[-1, -10], [1, 10]], None, [[0, 0]]],
        "end": [[3, 30], None, [5, 6]],
        "n": [2, 0, 1],
    }


def test_frames_must_be_of_one_width_only_within_a_sequence():
    save({"x": [[[1, 2], [3, 4]], [[1], [2, 3]], [[5, 6, 7]]]})
    error = error_of("eval 'y = sum(x)' in.parquet")
    assert place_of(error) == ("in.parquet", "x", 1)
    assert "unequal width" in error.reason
    assert column("eval 'y = sum(x)' in.parquet --on-error null", "y") == [[4, 6], None, [5, 6, 7]]


def test_labels_do_not_take_the_lengths_of_the_logits():
    save({"logits": [[[0.0], [0.0]]], "input_lengths": [1], "labels": [[4, 5, 6]]})
    assert column("eval 'y = len(labels) - len(logits)' in.parquet", "y") == [2]


def test_sums_are_float64_and_skip_nulls():
    save({"x": pa.array([[2.0**24, *[1] * 99], [None, 1, 2], [None]], pa.list_(pa.float32()))})
    table = result("eval 's = sum(x); m = max(x); n = len(x); f = first(x)' in.parquet --keep ''")
    assert table.to_pydict() == {
        "s": [2**24 + 99, 3, 0],
        "m": [2**24, 2, None],
        "n": [100, 3, 1],
        "f": [2**24, None, None],
    }
    assert table.schema.types[:3] == [pa.float64(), pa.float32(), pa.int64()]


def test_a_null_reduction_makes_each_step_null():
    save({"x": [[None, 2.0], [1.0, 3.0]]})
    assert column("eval 'y = x - first(x)' in.parquet", "y") == [[None, None], [0, 2]]


def test_integers_stay_exact():
    save({"item": [[9007199254740993], [2**63 - 1, 1]]})
    error = error_of("eval 'item = item + 1' in.parquet")
    assert place_of(error) == ("in.parquet", "item", 1)
    assert re.search("9223372036854775808 .*not fit int64", error.reason)
    assert column("eval 'y = item + 1' in.parquet --on-error null", "y") == [[2**53 + 2], None]
    assert column("eval 'y = item * 1.0 + 1' in.parquet", "y")[1] == [2.0**63, 2]
    assert column("eval 'y = sum(item)' in.parquet --on-error null", "y") == [2**53 + 1, None]


def test_padding_cannot_overflow():
    save({"x": [[1, 2**63 - 1]], "x_len": [1]})
    assert column("eval 'y = x + 1' in.parquet", "y") == [[2, 2**63 - 1]]


@pytest.mark.parametrize(
    "type_", [pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]
)
def test_text(type_):
    who = pa.array(["ann", "é", None]).cast(type_)
    save({"who": who, "b": ["ann", "a", "a"], "tags": [["O", "B", "O"], [], None]}, "in.arrow")
    expected = {
        'who == "ann"': [True, False, None],
        "who > b": [False, True, None],
        'who not in ["bob", "é"]': [True, False, None],
        "who is None": [False, False, True],
        "len(who)": [3, 1, None],
        'sum(tags == "O")': [2, 0, None],
        'tags != "O"': [[False, True, False], [], None],
        "last(tags)": ["O", None, None],
    }
    for expression, values in expected.items():
        assert column(f"eval 'y = {expression}' in.arrow", "y") == values, expression


def test_logic_with_nulls_is_that_of_sql():
    cases = [True, False, None]
    save({"a": [a for a in cases for _ in cases], "b": cases * 3, "x": [[1], [0], None] * 3})
    table = result("eval 'p = a and b; q = a or max(x) > 0; r = not a' in.parquet")
    assert table["p"].to_pylist() == [True, False, None, False, False, False, None, False, None]
    assert table["q"].to_pylist() == [True, True, True, True, False, None, True, None, None]
    assert table["r"].to_pylist()[::3] == [False, True, None]


def test_numbers_and_dates_are_compared_as_written():
    days = [datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)]
    save({"f": pa.array([0.1, np.inf], pa.float32()), "n": [2**53 + 1, 3], "day": days})
    for condition in ("f == 0.1", "not f > 1e300", "n > 9007199254740992.0", "3.5 < n <= 1e30"):
        assert column(f"eval 'y = {condition}' in.parquet", "y") == [True, False], condition
    assert column("""eval 'y = day < "2024-06-01"' in.parquet""", "y") == [True, False]


def test_none_within_a_reduction_asks_of_each_value():
    save({"x": [[None, np.nan, 2.0], [], None]})
    table = result("eval 'n = sum(x is not None); gone = x is None' in.parquet --keep ''")
    assert table.to_pydict() == {"n": [2, 0, None], "gone": [False, False, True]}
