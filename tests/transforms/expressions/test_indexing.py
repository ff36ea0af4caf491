"""Slices, indices, record fields, and the functions of frames, against Python and NumPy."""

import itertools
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

import seqtool
from seqtool import DataError, Ragged, UsageError
from tests.helpers.layouts import LAYOUTS, SEQUENCES, in_layout
from tests.helpers.running import column, error_of, invoke, place_of, result, save, text

BOUND = st.none() | st.integers(-7, 7)
STEP_TYPES = {
    pa.int64(): st.none() | st.integers(-9, 9),
    pa.string(): st.none() | st.sampled_from("abc"),
    pa.list_(pa.float32()): st.none() | st.lists(st.integers(0, 3).map(float), max_size=3),
    pa.list_(pa.int8(), 2): st.none() | st.lists(st.integers(0, 3), min_size=2, max_size=2),
}
COLUMNS = st.sampled_from(list(STEP_TYPES)).flatmap(
    lambda type_: st.lists(st.none() | st.lists(STEP_TYPES[type_], max_size=5), max_size=5).map(
        lambda rows: pa.array(rows, pa.list_(type_))
    )
)
NLL = "nll = -mean(gather(log_softmax(logits)[:-1], input_ids[1:]))"


def computed(expression, columns, **options):
    transform = seqtool.Eval(f"y = {expression}", **options)
    return seqtool.apply(transform, pa.table(columns))["y"].to_pylist()


def log_softmax(x):
    x = np.asarray(x, np.float64)
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


@settings(max_examples=200)
@given(COLUMNS, BOUND, BOUND, st.sampled_from([None, 1, 2, -1, -3]))
def test_a_slice_is_pythons(x, start, stop, stride):
    expected = [row and row[start:stop:stride] for row in x.to_pylist()]
    assert computed(f"x[{start}:{stop}:{stride}]", {"x": x}) == expected
    if start is not None and len(x):
        assert computed(f"x[a:{stop}:{stride}]", {"x": x, "a": [start] * len(x)}) == expected


@settings(max_examples=150)
@given(COLUMNS, st.integers(-5, 5))
def test_an_index_is_pythons_and_out_of_range_is_a_bad_row(x, index):
    table = seqtool.apply(seqtool.Eval(f"y = x[{index}]", on_error="null"), pa.table({"x": x}))
    for row in table.to_pylist():
        is_bad = row["x"] is not None and not -len(row["x"]) <= index < len(row["x"])
        assert row["y"] == (None if is_bad or row["x"] is None else row["x"][index])
        assert (row["error"] is not None) == is_bad


@LAYOUTS
def test_steps_are_counted_without_padding_and_within_each_sequence(layout):
    sequences = list(filter(None, SEQUENCES))
    statements = "h = input_ids[:-1]; t = input_ids[-1]; c = cumsum(input_ids); n = len(h)"
    statements += "; d = sum(input_ids[1:] - input_ids[:-1]); a = argmax(input_ids); s = sum(c)"
    invoke(f"eval '{statements}' {save(in_layout(layout, sequences))} -o out.parquet")
    found = result("cat out.parquet").to_pydict()
    each = {name: found[name][0] if layout == "offsets" else found[name] for name in "tndas"}
    assert each == {
        "t": [x[-1] for x in sequences],
        "n": [len(x) - 1 for x in sequences],
        "d": [x[-1] - x[0] for x in sequences],
        "a": [x.index(max(x)) for x in sequences],
        "s": [sum(itertools.accumulate(x)) for x in sequences],
    }
    invoke("cat out.parquet --keep h -o h.parquet")
    command = "pack" if layout == "offsets" else "cat"
    assert column(f"{command} h.parquet", "h") == [x[:-1] for x in sequences]


def language_model_output(layout, dtype="float32"):
    rng = np.random.default_rng(0)
    ids = [rng.integers(0, 5, n).tolist() for n in (6, 2, 8, 3)]
    logits = [(rng.normal(0, 3, (len(x), 5))).astype(dtype) for x in ids]
    pairs = zip(logits, ids, strict=True)
    nll = [-log_softmax(x)[np.arange(len(y) - 1), y[1:]].mean() for x, y in pairs]
    if layout in ("lengths", "left mask"):
        junk = [rng.normal(0, 3, (8 - len(x), 5)).astype(dtype) for x in ids]
        pairs = zip(logits, junk, strict=True)
        logits = [np.concatenate(pair if layout == "lengths" else pair[::-1]) for pair in pairs]
    rows = [np.concatenate(logits)] if layout == "offsets" else logits
    return {**in_layout(layout, ids), "logits": Ragged.from_sequences(rows).to_arrow()}, nll


@LAYOUTS
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "statements",
    [
        NLL,
        "nll = -mean(gather(log_softmax(logits[:-1]), input_ids[1:]))",
        "nll = -mean(log(gather(softmax(logits * 1.0)[:-1], input_ids[1:])))",
        "p = gather(log_softmax(logits)[:-1], input_ids[1:]); q = -p; nll = mean(q)",
    ],
)
def test_the_loss_of_next_tokens(layout, dtype, statements, tiny_batches):
    columns, expected = language_model_output(layout, dtype)
    option = {"lengths": "--lengths lengths", "left mask": "--lengths attention_mask"}.get(
        layout, ""
    )
    for options in {"", option}:
        found = column(f"eval '{statements}' {save(columns)} {options}", "nll")
        np.testing.assert_allclose(np.ravel(found), expected, rtol=2e-6)


def test_the_loss_is_one_pass_over_the_logits():
    said = invoke(f"eval '{NLL}' {save(language_model_output('list')[0])} --explain -o out.parquet")
    assert "log_sum_exp" in said
    assert "log_softmax" not in said


def test_the_idioms_of_pytorch_with_masks_and_ignored_labels():
    columns, expected = language_model_output("left mask")
    picked = "gather(log_softmax(logits)[:-1], input_ids[1:])"
    masked = f"-sum({picked} * attention_mask[1:]) / sum(attention_mask[1:])"
    np.testing.assert_allclose(computed(masked, columns), expected, rtol=2e-6)
    assert computed("sum(entropy(logits) * attention_mask)", columns) == computed(
        "sum(entropy(logits))", columns
    )
    table = {"x": [np.log([[0.5, 0.5], [0.25, 0.75]]).tolist()], "ids": [[-100, 0]]}
    error = error_of(f"eval 'y = gather(x, ids)' {save(table)}")
    assert place_of(error) == ("in.parquet", "ids", 0)
    assert computed(error.remedy.partition("write ")[2], table) == [math.log(0.25)]


def test_flat_frames_need_their_width():
    table = {"logits": [[0.0, 1.0, 2.0, 3.0]], "ids": [[1, 0]]}
    with pytest.raises(DataError, match="width="):
        computed("gather(logits, ids)", table)
    assert computed("gather(logits, ids)", table, width=2) == [[1, 2]]
    assert computed("logits[1:]", table, width=2) == [[[2, 3]]]


@pytest.mark.parametrize(
    ("expression", "function"),
    [
        *(
            (f"{n}(x, axis=-1)", lambda x, n=n: getattr(x, n)(-1))
            for n in ("sum", "mean", "max", "min", "argmax", "cumsum")
        ),
        ("argmax(x)", lambda x: x.argmax(0)),
        ("cumsum(x)", lambda x: x.cumsum(0)),
        ("x - max(x, axis=-1)", lambda x: x - x.max(-1, keepdims=True)),
        ("max(x, axis=-1); y = x - y", lambda x: x - x.max(-1, keepdims=True)),
        ("log_softmax(x)", log_softmax),
        ("softmax(x[-1])", lambda x: np.exp(log_softmax(x[-1]))),
        ("entropy(softmax(x))", lambda x: -(np.exp(log_softmax(x)) * log_softmax(x)).sum(-1)),
        ("gather(x, argmax(x, axis=-1))", lambda x: x.max(-1)),
        ("gather(x, 1)", lambda x: x[:, 1]),
        ("gather(log_softmax(x[0]), 2)", lambda x: log_softmax(x[0])[2]),
        ("x[0][1:]", lambda x: x[0][1:]),
        ("x[argmax(sum(x, axis=-1))][0]", lambda x: x[x.sum(-1).argmax()][0]),
        ("clip(x, mean(x), None)", lambda x: np.maximum(x, x.mean(0))),
        (
            "leaky_relu(x, alpha=0.5) + elu(x, 2)",
            lambda x: np.where(x < 0, x / 2 + 2 * np.expm1(x), 2 * x),
        ),
    ],
)
def test_frames_against_numpy(expression, function):
    rng = np.random.default_rng(0)
    rows = [rng.normal(0, 2, shape) for shape in ((4, 3), (1, 3), (4, 5), (4, 3))]
    *found, null = computed(expression, {"x": [*(row.tolist() for row in rows), None]})
    assert null is None
    for actual, row in zip(found, rows, strict=True):
        np.testing.assert_allclose(actual, function(row), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("argmax(x)", [[None, 1, 3, 3], [None], []], [2, None, None]),
        ("argmax(x)", [[1, math.nan, 9]], [1]),
        ("cumsum(x)", [[1, None, 2], []], [[1, None, 3], []]),
        ("cumsum(x)", [[math.inf, 1e30], [1, 0.5]], [[math.inf, math.inf], [1, 1.5]]),
        ("cumsum(x > 1)", [[2, 0, 2]], [[1, 1, 2]]),
        ("x[argmax(x)]", [[1, 5], []], [5, None]),
        ("x[argmax(sum(x, axis=-1))]", [[[1, 2], None, [5]], []], [[5], None]),
        ("sum(x, axis=-1)", [[[1, 2], None, []]], [[3, None, 0]]),
        ("entropy(x)", [[[0, -math.inf], []]], [[0, None]]),
        ("clip(x, -1, 1)", [[-(2**63), 2**63 - 1]], [[-1, 1]]),
        ("clip(x, -1, 5)", pa.array([[0, 2**64 - 1]], pa.list_(pa.uint64())), [[0, 5]]),
        ("len(x)", [[[0.5, 1], [-100, -100]]], [1]),
        ("x * 2", [[[0.5, 1], [-100, -100]]], [[[1, 2], [-100, -100]]]),
    ],
)
def test_nulls_extremes_and_padding(expression, x, expected):
    assert computed(expression, {"x": x}) == expected


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        *(
            (each, UsageError)
            for each in ("x[:, 0]", "x[::0]", "x[::n]", "sum(x, axis=1)", "sum(x, -1)")
        ),
        *(
            (each, UsageError)
            for each in ("clip(x)", "clip(x, 2, 1)", "elu(x, n)", "gather(x)", "(x + 1).a")
        ),
        *((each, DataError) for each in ("n[0]", "x[0.5]", "x[x]", "x[n > 0]", "x.a", "cumsum(n)")),
        *((each, DataError) for each in ("x[99999999999999999999]", "cumsum(x)", "gather(x, -1)")),
    ],
)
def test_what_is_refused(expression, kind):
    with pytest.raises(kind):
        computed(expression, {"x": [[2**62, 2**62]], "n": [1]})


def test_the_entropy_of_probabilities_is_refused_with_advice():
    table = {"x": [[[0.5, 0.5], [1.0, 0.0]]]}
    with pytest.raises(DataError, match=r"entropy\(log\(x\)\)"):
        computed("entropy(x)", table)
    assert computed("entropy(log(x))", table) == [[pytest.approx(math.log(2)), 0]]


WORDS = [
    [{"word": "hi", "start": 0.5, "end": 1.0}, None, {"word": "you", "start": 2.0, "end": 4.0}],
    [],
    None,
]


def test_fields_of_records():
    table = {
        "words": WORDS,
        "meta": [{"ids": [1, 2], "a": {"b": "x"}}, {"ids": [], "a": None}, None],
    }
    assert computed("words.end - words.start", table) == [[0.5, None, 2], [], None]
    assert computed("words[1:].word", table) == [[None, "you"], [], None]
    assert computed("last(words).end", table) == [4, None, None]
    assert computed("sum(words.word is None)", table) == [1, 0, None]
    assert computed("meta.ids[:1]", table) == [[1], [], None]
    assert computed("meta.a.b", table) == ["x", None, None]
    assert computed("meta.a is None", table) == [False, True, True]
    assert computed("words.end", table | {"words.end": [1, 2, 3]}) == [[1, None, 4], [], None]
    assert "'start'" in error_of(f"eval 'y = words.begin' {save(table)}").remedy
    padded = {"words": WORDS[:1], "words_len": [1]}
    assert computed("sum(words.end)", padded) == [1]


def test_words_as_plain_columns():
    save({"id": ["a"], "words": [list(filter(None, WORDS[0]))]})
    fields = "'word = words.word; start = words.start; end = words.end' --keep id"
    expected = "id\tword\tstart\tend\na\thi\t0.5\t1.0\na\tyou\t2.0\t4.0\n"
    invoke(f"eval {fields} in.parquet -o lists.parquet")
    assert text("unpack lists.parquet", "tsv") == expected
    invoke("unpack in.parquet -o records.parquet")
    assert text(f"eval {fields} records.parquet", "tsv") == expected


def test_conditions():
    save({"id": [1, 2, 3], "words": WORDS, "x": [[1, 2], [3, 4], [1, 5]]})
    assert column("cat in.parquet --where 'x[0] == 1 and sum(x[1:]) > 2'", "id") == [3]
    assert column("cat in.parquet --where 'max(words.word == \"you\")'", "id") == [1]
    assert column("cat in.parquet --top 1 --by 'x[-1]'", "id") == [3]
    assert column("unpack in.parquet --keep id,x --where 'x[0] == 3'", "x") == [3, 4]


def test_a_column_that_is_shortened_in_place_leaves_its_mask_behind():
    save(in_layout("left mask", [[1, 2, 3], [4]]))
    command = "eval 'input_ids = input_ids[:2]' in.parquet"
    assert result(command).to_pydict() == {"input_ids": [[1, 2], [4]]}
    assert column(f"{command} --where 'len(input_ids) == 2'", "input_ids") == [[1, 2]]
    invoke(f"{command} -o out.parquet")
    assert column("eval 'n = len(input_ids)' out.parquet", "n") == [2, 1]


def test_a_column_with_its_own_offsets_is_replaced_again_and_again():
    save({"x": [[1, 2, 3, 4, 5]], "x_offsets": [[0, 3, 5]]})
    invoke("eval 'x = x[1:]' in.parquet -o once.parquet")
    assert result("eval 'x = x[1:]' once.parquet").to_pydict() == {
        "x": [[3]],
        "x_offsets": [[0, 1, 1]],
    }
    assert result(f"eval 'x = x[1:]' {save({'x': [[1, 2, 0]], 'x_len': [2]})}").to_pydict() == {
        "x": [[2]]
    }


def test_a_mask_describes_labels_in_every_statement():
    table = {
        "labels": [[0, 1, -100]],
        "attention_mask": [[1, 1, 0]],
        "logits": [np.eye(3).tolist()],
    }
    assert computed("len(labels)", table) == [2]
    assert computed("mean(argmax(logits, axis=-1) == labels)", table) == [1]
    assert computed("len(labels)", table | {"labels": [[1]]}) == [1]
    flat = {"logits": [[0.0, 1, 2, 3]], "labels": [[0, 1]]}
    assert computed("gather(logits, labels); y = len(labels)", flat, width=2) == [2]


@pytest.mark.parametrize("steps", [["a", "b", "?"], [{"k": "a"}, {"k": "b"}, {"k": "?"}]])
@pytest.mark.parametrize(
    ("companion", "last", "length"),
    [
        ({"attention_mask": [[1, 1, 0]]}, "b", 2),
        ({"attention_mask": [[1, 1, 0]], "input_ids": [[5, 6, 0]]}, "b", 2),
        ({"attention_mask": [[1, 0]], "input_ids": [[5, 0]]}, "?", 3),
        ({"lengths": [2]}, "b", 2),
        ({"offsets": [[0, 1, 3]]}, ["a", "?"], [1, 2]),
        ({"num_frames": [2]}, "?", 3),
        ({"lengths": [1], "logits": [[[0.5], [0.0]]]}, "?", 3),
    ],
)
def test_the_companions_of_texts_and_records(steps, companion, last, length):
    table = {"x": [steps], **companion}
    assert computed("x[-1]" if steps[0] == "a" else 'x["k"][-1]', table) == [last]
    assert computed("len(x)", table) == [length]


def test_the_advice_for_the_trainers_padding():
    table = {"logits": [[[0.0, 0.0], [1.0, 1.0], [-100, -100]]], "labels": [[0, 1, -100]]}
    loss = "y = -mean(gather(log_softmax(logits)[:-1], labels[1:]))"
    statement = error_of(f"eval '{loss}' {save(table)}").remedy.partition("statement ")[2]
    assert column(f"eval '{statement}; {loss}' in.parquet", "y") == [pytest.approx(math.log(2))]
