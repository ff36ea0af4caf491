"""Offsets and lengths under any name and in any file: the right answer, or a refusal."""

import itertools
import math
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from safetensors.numpy import save_file

import seqtool
from seqtool.errors import UsageError
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save

WINDOWS = [[[1, 2], [2, 0], [3, 0]]]
FRAMES = [[0.0, 5.0, 0.0], [5.0, 0.0, 0.0]]
# The label 1 in FRAMES: the paths 1 0, 1 1 and 0 1.
LOSS = -math.log((math.exp(10) + math.exp(5) + 1) / (math.exp(5) + 2) ** 2)


@pytest.mark.parametrize(
    ("values", "companion", "numbers"),
    [
        *(("values", name, [0, 2, 3]) for name in ("offset", "cu_seqlens", "row_splits", "indptr")),
        *((f"item{gap}values", f"item{gap}offsets", [0, 2, 3]) for gap in ("_", "__")),
        *(("tokens", n, [2, 1]) for n in ("lengths", "seq_lengths", "row_lengths", "tokens_len")),
    ],
)
def test_usual_names(values, companion, numbers):
    save({values: [[1, 2, 3]], companion: [numbers]})
    assert column("enumerate --win 2 in.parquet", "windows") == WINDOWS
    assert column("pack in.parquet", values) == [[1, 2], [3]]
    assert column("chunk --size 9 in.parquet", values) == [[1, 2], [3]]
    assert column(f"eval 's = sum({values})' in.parquet", "s") == [[3, 3]]


def test_lengths_of_one_are_no_mask():
    save({"values": [[7, 8, 9]], "lengths": [[1, 1, 1]]})
    assert column("enumerate --win 2 in.parquet", "windows") == [[[7, 0], [8, 0], [9, 0]]]


def test_results_beside_lengths_are_stored_as_beside_offsets():
    save({"values": [[1, 2, 3]], "lengths": [[2, 0, 1]]})
    invoke("enumerate --win 2 --no-pad in.parquet -o full.parquet")
    assert column("cat full.parquet", "windows_offsets") == [[0, 1, 1, 1]]
    assert column("pack full.parquet", "windows") == [[[1, 2]], [], []]
    invoke("eval 'y = values * 2' in.parquet --keep '' -o y.parquet")
    assert column("eval 's = sum(y)' y.parquet", "s") == [[6, 0, 6]]


@pytest.mark.parametrize(
    ("companions", "message"),
    [
        ({"lengths": [[2, 2]]}, "up to 4.*steps is 3"),
        ({"lengths": [[4, -1]]}, "-1 is negative"),
        ({"lengths": [[2**62] * 4 + [3]]}, "add up to"),
        ({"lengths": [[1, 2]], "offsets": [[0, 2, 3]]}, "disagree.*offsets"),
    ],
)
def test_lengths_that_do_not_fit(companions, message):
    assert re.search(
        message, error_of(f"enumerate --win 2 {save({'values': [[1, 2, 3]], **companions})}").reason
    )


def test_packed_rows_may_also_be_padded():
    save({"input_ids": [[1, 2, 3, 0]], "attention_mask": [[1, 1, 1, 0]], "seq_lengths": [[2, 1]]})
    assert column("enumerate --win 2 in.parquet", "windows") == WINDOWS


@pytest.mark.parametrize("name", ["input_length", "num_frames", "logit_lengths", "output_lengths"])
@pytest.mark.parametrize("of_labels", ["label_length", "target_length"])
def test_padding_is_not_scored(name, of_labels):
    save({"logits": [FRAMES + [[0.0] * 3] * 2], name: [2], "labels": [[1, 2]], of_labels: [1]})
    assert column("ctc-loss in.parquet", "loss") == [pytest.approx(LOSS)]


@pytest.mark.parametrize("labels", [{"target_lengths": [[1, 1]]}, {"label_offsets": [[0, 1, 2]]}])
def test_concatenated_ctc_input(labels):
    save({"logits": [FRAMES * 2], "input_lengths": [[2, 2]], "targets": [[1, 1]], **labels})
    assert column("ctc-loss in.parquet", "loss") == [[pytest.approx(LOSS)] * 2]


def test_one_number_named_offset_is_no_companion():
    save({"logits": [FRAMES], "labels": [[1]], "offset": [3.5]})
    assert column("ctc-loss in.parquet", "loss") == [pytest.approx(LOSS)]


@pytest.mark.parametrize(
    ("columns", "option"),
    [
        ({"tokens": [[1, 2, 3]], "cuts": [[0, 2, 3]]}, "--offsets"),
        ({"tokens": [[1, 2, 3]], "cuts": [[2, 1]]}, "--lengths"),
    ],
)
@pytest.mark.parametrize("command", ["enumerate --win 2", "enumerate --win 2 --keep ''"])
def test_an_unused_companion_stops_the_run(columns, option, command):
    error = error_of(f"{command} {save(columns)}")
    assert advice_of(error) == [f"{option} cuts", f"{option} none"]
    assert column(f"{command} in.parquet {option} cuts", "windows") == WINDOWS
    assert column(f"{command} in.parquet {option} none", "windows") == [[[1, 2], [2, 3], [3, 0]]]
    for other in ("activate softmax", "chunk --size 2", "eval 's = sum(tokens)'", "quantize"):
        assert f"{option} cuts" in advice_of(error_of(f"{other} in.parquet"))
    error = error_of(
        f"overlap --win 2 {save({'tokens': [[2, 3]]}, 'x.parquet')} --against in.parquet"
    )
    assert f"seqtool pack {option} cuts" in advice_of(error)


@pytest.mark.parametrize("batches", ["whole", "tiny"])
def test_a_companion_that_splits_only_a_late_row(request, batches):
    if batches == "tiny":
        request.getfixturevalue("tiny_batches")
    save({"tokens": [[1, 2, 3]] * 150, "cuts": [[0, 3]] * 140 + [[0, 2, 3]] * 10})
    assert "--offsets cuts" in refused("enumerate --win 2 in.parquet")


@pytest.mark.parametrize(
    "unused",
    [
        {"logits": [FRAMES + [[0.0] * 3] * 2, FRAMES + [[0.0] * 3] * 3], "enc_len": [2, 2]},
        {"logits": [[*FRAMES, [1.0, 2.0, 3.0]]] * 2, "validFrames": [2, 2]},
        {"logits": [[*FRAMES, [1.0, 2.0, 3.0]]] * 2, "mask": [[1, 1, 0]] * 2},
    ],
)
def test_an_unused_length_beside_padded_rows(unused):
    name = list(unused)[1]
    assert f"--lengths {name}" in refused(f"ctc-loss {save(unused | {'labels': [[1]] * 2})}")
    assert column(f"ctc-loss in.parquet --lengths {name}", "loss") == [pytest.approx(LOSS)] * 2


def test_ordinary_columns_are_no_companions():
    tokens = [[5, 6, 7], [8, 9], [4, 3, 2, 1, 5]]
    others = {
        "position_ids": [list(range(len(row))) for row in tokens],
        "token_type_ids": [[1] * len(row) for row in tokens],
        "ner_tags": [[0, 2, 3], [0, 2], [0, 0, 1, 2, 5]],
        "weights": [[1] * len(row) for row in tokens],
        "span": [[0, len(row)] for row in tokens],
        "clicks": [[2, 1], [5], [1, 1]],
        "count": [2, 1, 3],
        "length": [3, 2, 5],
        "title_length": [1, 1, 2],
        "silence": [2, 2, 2],
    }
    assert len(column(f"enumerate --win 2 {save({'input_ids': tokens} | others)}", "windows")) == 3


def test_the_next_command_knows_a_companion_that_an_option_named():
    save({"tokens": [[1, 2, 3]], "cuts": [[0, 2, 3]], "score": [[1.0, 2.0, 4.0]]})
    invoke("enumerate --win 2 in.parquet --offsets cuts -o w.parquet")
    assert column("eval 's = sum(tokens)' w.parquet", "s") == [[3, 3]]
    assert refused("eval 's = sum(score)' w.parquet") == (
        "seqtool: w.parquet: column 'cuts' looks like the offsets of 'score'; "
        "if it is, give --offsets cuts; if not, --offsets none\n"
    )


@pytest.mark.parametrize(("name", "numbers"), [("cuts", [0, 2, 3]), ("sizes", [2, 1])])
def test_an_unused_companion_of_a_row_that_is_also_padded(name, numbers):
    save({"input_ids": [[1, 2, 3, 9]], "attention_mask": [[1, 1, 1, 0]], name: [numbers]})
    yes, no = re.findall(r"--\w+ \w+", refused("enumerate --win 2 in.parquet"))
    assert column(f"enumerate --win 2 in.parquet {yes}", "windows") == WINDOWS
    assert column(f"enumerate --win 2 in.parquet {no}", "windows") == [[[1, 2], [2, 3], [3, 0]]]


def test_a_mask_whose_ones_may_be_the_padding():
    save({"tokens": [[1, 2, 9]], "padding_mask": [[False, False, True]]})
    assert "attention_mask = padding_mask == 0" in refused("enumerate --win 2 in.parquet")
    invoke("eval 'attention_mask = padding_mask == 0' in.parquet -o mask.parquet")
    assert column("enumerate --win 2 mask.parquet", "windows") == [[[1, 2], [2, 0]]]


def test_an_unused_length_that_speaks_of_labels_is_offered_for_them():
    save({"logits": [FRAMES] * 2, "labels": [[1, 0]] * 2, "target_lens": [1, 1]})
    assert "--label-lengths target_lens" in refused("ctc-loss in.parquet")
    losses = column("ctc-loss in.parquet --label-lengths target_lens", "loss")
    assert losses == pytest.approx([LOSS] * 2)


def test_which_operands_an_option_describes():
    save({"x": [[1, 2, 9]], "x_len": [2], "y": [[5, 9, 9]], "y_len": [1], "w": [list("abc")]})
    assert column("eval 's = sum(x) + sum(y)' in.parquet --lengths x_len", "s") == [8]
    assert column("eval 'n = len(w)' in.parquet --lengths x_len", "n") == [2]
    save({"input_ids": [[1, 2, 0]], "lengths": [2], "logits": [[0.0] * 5]})
    assert re.search("not as long.*'input_ids'", error_of("activate softmax in.parquet").reason)


def test_batches_as_frameworks_save_them():
    lengths = {"input_lengths": [2], "target_lengths": [1]}
    np.savez("one.npz", log_probs=np.array(FRAMES)[:, None], targets=[[1, 0]], **lengths)
    assert column("ctc-loss one.npz", "loss") == pytest.approx([LOSS])
    lengths = {"input_lengths": [2, 2], "target_lengths": [1, 1]}
    np.savez("flat.npz", logits=FRAMES * 2, targets=[[1, 0]] * 2, **lengths)
    assert column("ctc-loss flat.npz", "loss") == pytest.approx([LOSS] * 2)
    np.savez("packed.npz", input_ids=[[1, 2, 3]], position_ids=[[0, 1, 0]], cu_seqlens=[0, 2, 3])
    assert column("enumerate --win 2 packed.npz", "windows") == WINDOWS


def test_the_rows_tell_a_mask_from_lengths():
    save({"tokens": [[1, 2], [1, 2, 3]], "x": [[1, 1], [1, 1, 0]]})
    assert column("eval 's = sum(tokens)' in.parquet --lengths x", "s") == [3, 3]
    save({"tokens": [[1, 2], [1, 2]], "x": [[1, 1], [1, 0, 1]]})
    assert column("eval 's = sum(tokens)' in.parquet --lengths x", "s") == [[1, 2], [1, 0, 2]]
    save({"tokens": [[1, 2]], "x": [[1, 1]]})
    assert "mask or len" in error_of("enumerate --win 2 in.parquet --lengths x").remedy


def test_a_log_of_text_items():
    Path("clicks.csv").write_text("user,time,item\na,1700000001,B00X\na,1700000002,B00Y\n")
    invoke("pack --by user clicks.csv -o in.parquet")
    assert "'time', 'item'" in refused("enumerate --win 2 in.parquet", 2)
    windows = [[["B00X", "B00Y"], ["B00Y", None]]]
    assert column("enumerate --win 2 in.parquet -c item", "windows") == windows
    invoke("cat in.parquet --drop time -o items.parquet")
    assert "taking column 'item'" in invoke("enumerate --win 2 items.parquet -o out.parquet")
    assert "taking" not in invoke(f"enumerate --win 2 {save({'tokens': [[1]]})} -o out.parquet")


@pytest.mark.parametrize("type_", [pa.string(), pa.string_view(), pa.dictionary("int8", "string")])
def test_windows_of_text(type_):
    words = pa.array([["a", "b", "c"], None, []], pa.list_(type_))
    save({"words": words, "offsets": [[0, 2, 3], None, [0]]}, "in.arrow")
    command = "enumerate --win 2 in.arrow"
    assert column(command, "windows") == [[["a", "b"], ["b", None], ["c", None]], None, []]
    assert column(f"{command} --pad-side left", "windows")[0][2] == [None, "c"]
    assert column(f"{command} --no-pad", "windows") == [[["a", "b"]], None, []]
    assert "padded with nulls" in refused(f"{command} --pad 0", 2)
    assert "holds text" in refused(f"{command} --hash", 2)


def test_labels_without_a_usual_name_do_not_go_before_the_text():
    Path("vocab.txt").write_text("<blank>\na\nb")
    save({"logits": [FRAMES], "text": ["a"], "durations": [[2]]})
    assert advice_of(error_of("ctc-loss in.parquet --vocab vocab.txt", UsageError)) == [
        "--text text",
        "--labels durations",
    ]


def test_probabilities_with_padding():
    probs = np.exp(FRAMES) / np.exp(FRAMES).sum(1, keepdims=True)
    np.savez("a.npz", logits=np.pad(probs, [(0, 3), (0, 0)]), labels=[1])
    assert "--from probs" in refused("ctc-loss a.npz")
    assert column("ctc-loss a.npz --from probs", "loss") == [pytest.approx(LOSS)]


def test_arrays_that_are_columns():
    np.savez("a.npz", values=[1, 2, 3], offsets=[0, 2, 3])
    assert result("enumerate --win 2 a.npz").to_pylist() == [
        {"values": [1, 2, 3], "offsets": [0, 2, 3], "windows": WINDOWS[0]}
    ]
    os.mkdir("in")
    for name, width in (("a", 2), ("b", 3)):
        ids, mask = np.arange(2 * width).reshape(2, width), np.tri(2, width, dtype=int)
        np.savez(f"in/{name}.npz", input_ids=ids, attention_mask=mask, id=[name, name * 2])
    expected = {"input_ids": [[0], [2, 3], [0], [3, 4]], "id": ["a", "aa", "b", "bb"]}
    assert result("pack in").to_pydict() == expected


def test_the_arguments_of_pytorchs_loss():
    batch = np.array([[*FRAMES, [9.0] * 3]] * 2).swapaxes(0, 1)
    np.savez("a.npz", log_probs=batch, targets=[1, 1], input_lengths=[2, 2], target_lengths=[1, 1])
    assert column("ctc-loss a.npz", "loss") == [pytest.approx(LOSS)] * 2
    np.savez("a.npz", log_probs=batch[:2], input_lengths=[2, 2])
    assert "first axis" in error_of("cat a.npz").reason
    np.savez("a.npz", values=[1, 2, 3], lengths=[2, 2])
    assert "up to 4" in error_of("cat a.npz").reason


def test_arrays_under_other_names():
    np.savez("a.npz", items=[1, 2, 3], cuts=[0, 2, 3])
    assert "--offsets cuts" in refused("enumerate --win 2 a.npz")
    assert column("enumerate --win 2 a.npz --offsets cuts", "windows") == WINDOWS
    assert column("enumerate --win 2 a.npz --offsets none", "id") == ["items", "cuts"]


def _stored(sequences, layout):
    """Each layout's values and companion, as arrays with a first axis of rows."""
    lengths, values = np.array(list(map(len, sequences))), np.concatenate(sequences)
    if layout in ("offsets", "end to end"):
        companion = np.append(0, lengths.cumsum()) if layout == "offsets" else lengths
        return values[None], companion[None]
    mask = np.arange(lengths.max() + 2) < lengths[:, None]
    padded = np.zeros((*mask.shape, *values.shape[1:]), values.dtype)
    padded[mask] = values
    return padded, mask.astype(np.int8) if layout == "mask" else lengths


def _write(arrays, suffix):
    path = tempfile.mkdtemp(dir=".") + f"/in.{suffix}"
    if suffix in ("npz", "safetensors"):
        is_one_row = all(len(array) == 1 for array in arrays.values())
        own = {name: array[0] if is_one_row else array for name, array in arrays.items()}
        np.savez(path, **own) if suffix == "npz" else save_file(own, path)
    else:
        save({name: array.tolist() for name, array in arrays.items()}, "table.parquet")
        invoke(f"cat table.parquet -o {path}")
    return path


def _flat(rows):
    return [x for row in rows for x in _flat(row)] if isinstance(rows, list) else [rows]


def _ctc_loss(frames, labels):
    probs = np.exp(frames) / np.exp(frames).sum(1, keepdims=True)
    paths = itertools.product(range(3), repeat=len(frames))
    fitting = [p for p in paths if [c for c, _ in itertools.groupby(p) if c] == list(labels)]
    return -math.log(sum(probs[range(len(frames)), path].prod() for path in fitting))


def _answer(make, path, names):
    """The result, where any refusal's first piece of advice on a column's role is followed."""
    options = {}
    for _ in range(4):
        try:
            return seqtool.apply(make(**options), path), bool(options)
        except seqtool.SeqtoolError as error:
            advised = re.findall(r"`(\w+)=", error.remedy)
            if not advised or advised[0] not in names or advised[0] in options:
                return None, True
            options[advised[0]] = names[advised[0]]
    return None, True


USUAL = {
    "offsets": ["offsets", "cu_seqlens", "indptr"],
    "end to end": ["lengths", "seq_lengths"],
    "padded": ["lengths", "input_length", "num_frames"],
    "mask": ["attention_mask"],
}


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "csv", "npz", "safetensors"])
@pytest.mark.parametrize("layout", USUAL)
@settings(max_examples=5)
@given(lengths=st.lists(st.integers(2, 4), min_size=2, max_size=5), data=st.data())
def test_every_layout_gives_the_same_or_is_refused(suffix, layout, lengths, data):
    rng, is_usual = np.random.default_rng(lengths), data.draw(st.booleans())
    random_names = data.draw(
        st.lists(st.text("qxz", min_size=2), min_size=2, max_size=2, unique=True)
    )
    hint = "_len" if layout == "padded" else ""  # One number is noticed only by its name.
    companion = data.draw(st.sampled_from(USUAL[layout])) if is_usual else random_names[0] + hint
    companion = "mask" if layout == "mask" and not is_usual else companion
    main = data.draw(st.sampled_from(["values", random_names[1]]))
    option = "offsets" if layout == "offsets" else "lengths"
    names = {"column": main, "logits": main, option: companion}

    def check(make, arrays, name, expected):
        table, was_refused = _answer(make, _write(arrays, suffix), names)
        # Only a file of arrays can leave it open which axis is which.
        assert table is not None or suffix in ("npz", "safetensors")
        assert not (was_refused and is_usual and table is not None)
        if table is not None:
            if name == "y":  # It keeps the padding.
                table = seqtool.apply(seqtool.Eval("s = sum(y * y)"), table)
                name = "s"
            np.testing.assert_allclose(_flat(table[name].to_pylist()), _flat(expected), atol=1e-9)

    tokens = [rng.integers(1, 99, n) for n in lengths]
    arrays = dict(zip((main, companion), _stored(tokens, layout), strict=True))
    windows = [[[*row.tolist(), 0][i : i + 2] for i in range(len(row))] for row in tokens]
    check(lambda **given: seqtool.Enumerate(2, **given), arrays, "windows", windows)

    numbers = [rng.normal(size=n) for n in lengths]
    arrays = dict(zip((main, companion), _stored(numbers, layout), strict=True))
    squares = [float((np.exp(2 * row)).sum() / np.exp(row).sum() ** 2) for row in numbers]
    check(lambda **given: seqtool.Activate("softmax", as_="y", **given), arrays, "y", squares)

    frames, labels = (
        [rng.normal(0, 3, (n, 3)) for n in lengths],
        rng.integers(1, 3, (len(lengths), 1)),
    )
    arrays = dict(zip((main, companion), _stored(frames, layout), strict=True))
    is_one_row = layout in ("offsets", "end to end")
    arrays["labels"] = labels.reshape(1, -1) if is_one_row else labels
    if is_one_row:
        arrays["label_offsets"] = np.arange(len(labels) + 1)[None]
    check(seqtool.CtcLoss, arrays, "loss", list(map(_ctc_loss, frames, labels)))
