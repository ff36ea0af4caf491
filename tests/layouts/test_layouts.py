"""Every layout of the same sequences gives the same result."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

import seqtool
from seqtool import Ragged
from tests.helpers.running import column, error_of, invoke, place_of, refused, result, save

CLASSES, LONGEST = 3, 6
FRAME = pa.list_(pa.float64(), CLASSES)


def flat(rows):
    return list(itertools.chain.from_iterable(rows))


def padded(rows, fill):
    return [row + [fill] * (LONGEST - len(row)) for row in rows]


def in_pairs(name, rows, type_):
    """Two sequences a row, beside offsets."""
    groups = [rows[i : i + 2] for i in range(0, len(rows), 2)]
    offsets = [np.cumsum([0, *map(len, group)]) for group in groups]
    return {name: pa.array(map(flat, groups), pa.list_(type_)), f"{name}_offsets": offsets}


def tensors(rows, permutation=None):
    values = np.array(padded(rows, [np.nan] * CLASSES))
    values = values.transpose(0, 2, 1) if permutation else values
    type_ = pa.fixed_shape_tensor(pa.float64(), values.shape[1:], permutation=permutation)
    storage = pa.array(values.reshape(len(rows), -1).tolist(), type_.storage_type)
    return pa.ExtensionArray.from_storage(type_, storage)


def lengths(rows):
    return [len(row) for row in rows]


TOKEN_LAYOUTS = {
    "list": lambda rows: {"tokens": pa.array(rows, pa.list_(pa.int32()))},
    "large": lambda rows: {"tokens": pa.array(rows, pa.large_list(pa.uint16()))},
    "view": lambda rows: {"tokens": pa.array(rows, pa.list_view(pa.int64()))},
    "inferred": lambda rows: {"tokens": rows},
    "one wide": lambda rows: {
        "tokens": pa.array([[[t] for t in row] for row in rows], pa.list_(pa.list_(pa.int8(), 1)))
    },
    "lengths": lambda rows: {
        "tokens": pa.array(padded(rows, None), pa.list_(pa.int64(), LONGEST)),
        "lengths": lengths(rows),
    },
    "mask": lambda rows: {
        "input_ids": padded(rows, 99),
        "attention_mask": padded([[1] * len(row) for row in rows], 0),
    },
    "left mask": lambda rows: {
        "input_ids": [[99] * (LONGEST - len(row)) + row for row in rows],
        "attention_mask": [[False] * (LONGEST - len(row)) + [True] * len(row) for row in rows],
    },
    "mask of both sides": lambda rows: {
        "input_ids": [[99, *row] for row in padded(rows, 99)],
        "attention_mask": [[0, *row] for row in padded([[1] * len(row) for row in rows], 0)],
    },
    "offsets": lambda rows: in_pairs("tokens", rows, pa.int64()),
    "paddle": lambda rows: in_pairs(
        "tokens", [[[t] for t in r] for r in rows], pa.list_(pa.int64())
    ),
}
LOGIT_LAYOUTS = {
    "fixed": lambda rows: {"logits": pa.array(rows, pa.large_list(FRAME))},
    "inferred": lambda rows: {"logits": rows},
    "shape": lambda rows: {
        "logits": pa.array(map(flat, rows), pa.list_(pa.float64())),
        "logits_shape": [[len(row), CLASSES] for row in rows],
    },
    "tensor": lambda rows: {"logits": tensors(rows), "logits_len": lengths(rows)},
    "permuted": lambda rows: {"logits": tensors(rows, [1, 0]), "input_lengths": lengths(rows)},
    "offsets": lambda rows: in_pairs("logits", rows, FRAME),
}
storage = {
    "name": st.sampled_from(["in.parquet", "in.arrow"]),
    "batch_bytes": st.sampled_from([1, 100, 1 << 22]),
    "threads": st.integers(1, 3),
}


def stored(columns, name, batch_bytes, threads, patch):
    """Saves a slice of a longer table, in small row groups. Gives the arguments to read it."""
    table = pa.table(columns)
    table = pa.concat_tables([table, table]).combine_chunks()[len(table) :]
    save(table, name, **{"max_chunksize" if name.endswith("arrow") else "row_group_size": 3})
    patch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch_bytes)
    return f"{name} --threads {threads}"


@pytest.mark.parametrize("layout", TOKEN_LAYOUTS)
@settings(max_examples=15)
@given(
    rows=st.lists(st.lists(st.integers(0, 99), max_size=LONGEST), min_size=1, max_size=7),
    win=st.integers(1, 4),
    pad=st.sampled_from([None, 0, 7]),
    **storage,
)
def test_windows(monkeypatch, layout, rows, win, pad, name, batch_bytes, threads):
    source = stored(TOKEN_LAYOUTS[layout](rows), name, batch_bytes, threads, monkeypatch)
    padding = "--no-pad" if pad is None else f"--pad {pad}"
    table = result(f"enumerate {source} --win {win} {padding} --keep ''").to_pydict()
    actual = table["windows"]
    if offsets := table.get("windows_offsets" if pad is None else "tokens_offsets"):
        marks = map(itertools.pairwise, offsets)
        actual = [row[a:b] for row, ends in zip(actual, marks, strict=True) for a, b in ends]
    filled = [[(row + [pad] * win)[i : i + win] for i in range(len(row))] for row in rows]
    assert actual == [[window for window in row if None not in window] for row in filled]


@pytest.mark.parametrize("layout", LOGIT_LAYOUTS)
@settings(max_examples=10)
@given(frames=st.lists(st.integers(0, LONGEST), min_size=1, max_size=7), **storage)
def test_losses_gradients_and_softmax(monkeypatch, layout, frames, name, batch_bytes, threads):
    rng = np.random.default_rng(frames)
    rows = [rng.normal(0, 3, (count, CLASSES)).tolist() for count in frames]
    labels = [rng.integers(1, CLASSES, rng.integers(3)).tolist() for _ in frames]
    several = layout == "offsets"
    columns = LOGIT_LAYOUTS[layout](rows)
    columns |= in_pairs("labels", labels, pa.int64()) if several else {"labels": labels}
    source = stored(columns, name, batch_bytes, threads, monkeypatch)
    logits = Ragged(np.reshape(flat(rows), (-1, CLASSES)), np.cumsum([0, *frames]))
    loss, gradient = seqtool.ctc_loss_and_grad(
        logits, Ragged.from_sequences(labels), kernel="reference"
    )

    def steps(path, name):
        """Its true steps, as a later command in a pipeline finds them."""
        plain = layout in ("fixed", "inferred")
        rows = column(f"cat {path}" if plain else f"pack {path} -c {name} --keep {name}", name)
        return np.reshape(flat(rows), (-1, CLASSES))

    invoke(f"ctc-loss {source} --grad --keep '' -o loss.parquet")
    actual = pq.read_table("loss.parquet")["loss"].to_pylist()
    np.testing.assert_allclose(flat(actual) if several else actual, loss, atol=1e-9)
    np.testing.assert_allclose(steps("loss.parquet", "grad"), gradient.values, atol=1e-9)
    invoke(f"activate softmax {source} -c logits --as p -o softmax.parquet")
    weights = np.exp(logits.values)
    np.testing.assert_allclose(steps("softmax.parquet", "p"), weights / weights.sum(1)[:, None])


def test_softmax_stops_at_offsets_and_at_padding():
    save({"values": [[0.0, 0.0, 5.0]], "lod": [[0, 2, 3]]})
    assert "reading 'values' with 'lod' as its offsets" in invoke(
        "activate softmax in.parquet -o a.parquet"
    )
    assert column("cat a.parquet", "values") == [[0.5, 0.5, 1]]
    assert column("activate softmax in.parquet --offsets none", "values")[0][2] < 1
    save({"x": [[0.0, 0.0, 5.0]], "x_length": [2.0]})
    assert column("activate softmax in.parquet", "x") == [[0.5, 0.5, 5]]


def test_left_padding_stays_where_it_is():
    save({"x": [[9.0, 0.0, 0.0], [9.0] * 3], "attention_mask": [[0, 1, 1], [0, 0, 0]]})
    assert column("activate softmax in.parquet", "x") == [[9, 0.5, 0.5], [9] * 3]


@pytest.mark.parametrize(
    "lod", [[[0, 3, 5]], [[0, 2], [0, 3, 5]], [[0, 1, 3], [0, 1, 1, 2], [0, 3, 5]]]
)
def test_paddles_lod_of_any_number_of_levels(lod):
    save({"values": [[[1], [2], [3], [4], [5]], [], []], "lod": [lod, [], [[0]]]})
    # As PaddlePaddle 2.6.2's sequence_enumerate gives them.
    windows = [[1, 2], [2, 3], [3, 0], [4, 5], [5, 0]]
    assert column("enumerate --win 2 in.parquet", "windows") == [windows, [], []]
    assert result("enumerate --win 2 --no-pad in.parquet --keep ''").to_pydict() == {
        "windows": [[[1, 2], [2, 3], [4, 5]], [], []],
        "windows_offsets": [[*lod[:-1], [0, 2, 3]], [], [[0]]],
    }


@pytest.mark.parametrize(
    ("lod", "message"),
    [
        ([[0, 3], [0, 3, 5]], "level 0 .*not rise.*0 to 2"),
        ([[0, 2, 1, 2], [0, 3, 5]], "level 0 .*LoD"),
        ([[0, 2], [0, 3, 4]], "end at 4"),
        ([[3, 2]], "start at 3"),
        ([], "offsets are empty"),
    ],
)
def test_a_lod_that_does_not_fit(lod, message):
    save({"values": [[1, 2, 3, 4, 5]] * 3, "lod": [[[0, 5]], lod, [[0, 1], [0, 5]]]})
    error = error_of("enumerate --win 2 in.parquet")
    assert place_of(error) == ("in.parquet", "values", 1)
    assert re.search(message, error.reason)


ONE_WIDE = [[0.0], [np.log(3)], [5.0]]


@pytest.mark.parametrize("batches", ["whole", "tiny"])
@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"x": [[], ONE_WIDE], "lod": [[[0]], [[0, 2, 3]]]}, "", [0.25, 0.75, 1]),
        ({"x": pa.array([ONE_WIDE[:2]], pa.list_(pa.list_(pa.float64(), 1)))}, "", [0.25, 0.75]),
        ({"x": [flat(ONE_WIDE)], "offsets": [[0, 2, 3]]}, "--width 1", [0.25, 0.75, 1]),
        ({"x": [flat(ONE_WIDE[:2])], "x_shape": [[2, 1]]}, "", [0.25, 0.75]),
        ({"x": [[[0.0, np.log(3)]], [[7.0]]], "offsets": [[0, 1]] * 2}, "", [0.25, 0.75, 1]),
    ],
)
def test_softmax_of_steps_that_are_one_wide(request, batches, columns, options, expected):
    if batches == "tiny":
        request.getfixturevalue("tiny_batches")
    for function, undo in (("softmax", np.array), ("log-softmax", np.exp)):
        rows = column(f"activate {function} {save(columns)} {options}", "x")
        np.testing.assert_allclose(undo(np.hstack(flat(rows))), expected)


def test_softmax_does_not_change_its_axis_midway():
    save({"x": [ONE_WIDE, [[1.0, 2.0]]], "offsets": [[0, 3], [0, 1]]})
    error = error_of("activate softmax in.parquet")
    assert place_of(error) == ("in.parquet", "x", 1)
    assert "width 2, where 1" in error.reason
    x = Ragged(np.array(ONE_WIDE), [0, 2, 3])
    np.testing.assert_allclose(seqtool.activate(x, "softmax").values, [[0.25], [0.75], [1]])


def test_a_result_remembers_its_layout():
    save({"x": [[0.0] * 6], "cuts": [[0, 1, 3]]})
    invoke("activate relu in.parquet -c x --offsets cuts --width 2 --as y --keep '' -o a.parquet")
    assert result("activate softmax a.parquet").to_pydict() == {
        "cuts": [[0, 1, 3]],
        "y": [[0.5] * 6],
    }
    save(pq.read_table("a.parquet").select(["y"]))
    assert re.search("'cuts'.*gone", error_of("activate softmax in.parquet").reason)


def test_companions_travel_and_cannot_be_dropped():
    save({"id": [1], "values": [[1, 2]], "offsets": [[0, 1, 2]]})
    assert result("enumerate --win 2 in.parquet --keep id").column_names == [
        "id",
        "offsets",
        "windows",
    ]
    assert result("cat in.parquet --keep values").column_names == ["values", "offsets"]
    assert result("cat in.parquet --drop values,offsets").column_names == ["id"]
    for command in ("cat", "enumerate --win 2 --drop values", "activate relu"):
        assert "'offsets' describes" in refused(f"{command} in.parquet --drop offsets", 2)


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        ("offsets", [1, 3], "start at 1"),
        ("offsets", [0, 2, 1, 3], "fall.*2 to 1"),
        ("offsets", [0, 2], "end at 2.*steps is 3"),
        ("offsets", [0, 1 << 50], "offsets end at"),
        ("offsets", [], "offsets are empty"),
        ("offsets", None, "holds a null"),
        ("lengths", 4, "length 4 .*3 steps"),
        ("lengths", -1, "the length -1"),
        ("lengths", 1.5, r"1\.5 .*whole number"),
        ("attention_mask", [1, 0, 1], "not one run"),
        ("attention_mask", [1, 2, 0], "not one run"),
        ("attention_mask", [1, 1], "2 entries.*3 steps"),
        ("x_shape", [2, 2], r"shape \[2, 2\].*3 values"),
        ("x_shape", [-1, -3], r"shape \[-1, -3\]"),
        ("x_shape", [3], r"shape \[3\]"),
    ],
)
def test_companions_that_do_not_fit(name, bad, message):
    good = {"offsets": [0, 3], "lengths": 3, "attention_mask": [1, 1, 0], "x_shape": [3, 1]}[name]
    save({"x": [[1.0, 2.0, 3.0]] * 3, name: [good, bad, good]})
    error = error_of("activate relu in.parquet")
    assert error.row == 1
    assert re.search(message, error.reason)
    assert column("activate relu in.parquet --on-error null", "x") == [[1, 2, 3], None, [1, 2, 3]]


def test_several_sequences_a_row():
    frames = [[0.0, 0.0, 0.0]] * 5
    save({"logits": [frames] * 2, "offsets": [[0, 3, 5]] * 2, "labels": [[[1], [2, 2]], [[1]]]})
    error = error_of("ctc-loss in.parquet")
    assert place_of(error) == ("in.parquet", "labels", 1)
    assert re.search("1 label sequence.* 2", error.reason)
    said = invoke("ctc-loss in.parquet --on-error null -o out.parquet")
    assert "row 0: sequence 1: needs 3 frames, has 2" in said
    assert column("cat out.parquet", "loss") == [[pytest.approx(1.504077), np.inf], None]


def test_nulls():
    save({"x": [[[1, None], None, []], None, [[-2]]]})
    assert column("activate relu in.parquet", "x") == [[[1, None], None, []], None, [[0]]]
    for command in ("activate softmax", "enumerate --win 2"):
        error = error_of(f"{command} in.parquet")
        assert place_of(error) == ("in.parquet", "x", 0)
        assert "a null" in error.reason
    save({"x": [[[1], None, []], None]})
    assert column("enumerate --win 2 in.parquet", "windows") == [[[[1, 0]], None, []], None]


def test_values_hidden_under_a_null_are_not_read():
    inner = pa.ListArray.from_arrays([0, 1, 3], [5, None, 6], mask=pa.array([False, True]))
    outer = pa.ListArray.from_arrays([0, 2, 2], inner)
    save({"x": outer}, "in.arrow")
    assert column("enumerate --win 1 in.arrow", "windows") == [[[[5]], None], []]


@pytest.mark.parametrize("type_", [pa.list_(pa.null()), pa.null()])
@pytest.mark.parametrize("rows", [0, 2])
def test_columns_that_never_held_a_value(type_, rows):
    blank = pa.array([None if type_ == pa.null() else []] * rows, type_)
    save({"tokens": blank, "logits": blank, "labels": blank})
    empty = None if type_ == pa.null() else []
    assert column("enumerate --win 2 in.parquet", "windows") == [empty] * rows
    assert column("activate softmax in.parquet", "logits") == [empty] * rows
    assert column("ctc-loss in.parquet --grad", "loss") == [None if empty is None else 0] * rows


def test_required_entries_with_a_null_result():
    type_ = pa.list_(pa.field("item", pa.float32(), nullable=False), 2)
    schema = pa.schema([pa.field("x", type_, nullable=False), ("lengths", pa.int8())])
    save(pa.table({"x": [[-1, 2], [3, 4]], "lengths": [2, 3]}, schema))
    assert column("activate relu in.parquet --on-error null", "x") == [[0, 2], None]


def test_variable_shape_tensors():
    storage = pa.struct([("data", pa.list_(pa.float64())), ("shape", pa.list_(pa.int32(), 2))])
    extension = {
        "ARROW:extension:name": "arrow.variable_shape_tensor",
        "ARROW:extension:metadata": "{}",
    }
    schema = pa.schema(
        [pa.field("logits", storage, metadata=extension), ("labels", pa.list_(pa.int8()))]
    )
    rows = [{"data": [0] * 9, "shape": [3, 3]}, None, {"data": [0] * 3, "shape": [1, 3]}]
    save(pa.table({"logits": rows, "labels": [[1]] * 3}, schema), "in.arrow")
    expected = [pytest.approx(1.504077), None, pytest.approx(np.log(3))]
    assert column("ctc-loss in.arrow --keep labels", "loss") == expected
