"""pack, unpack and inspect."""

import json
import os
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

import seqtool
from seqtool.errors import UsageError
from tests.helpers.running import (
    advice_of,
    column,
    error_of,
    invoke,
    place_of,
    refused,
    result,
    save,
)
from tests.support import process


def test_pack_by_runs(tiny_batches):
    save({"id": ["a", "a", None, None, "a"], "token": [1, 2, 3, None, 5], "word": list("vwxyz")})
    assert result("pack in.parquet --by id --runs").to_pydict() == {
        "id": ["a", None, "a"],
        "token": [[1, 2], [3, None], [5]],
        "word": [["v", "w"], ["x", "y"], ["z"]],
    }


@settings(max_examples=60)
@given(
    ids=st.lists(st.tuples(st.sampled_from([None, 1, 2, 3]), st.sampled_from("ab")), min_size=1),
    in_order=st.booleans(),
    batch_bytes=st.sampled_from([1, 60, 1 << 22]),
)
def test_an_id_that_comes_back_is_refused(monkeypatch, ids, in_order, batch_bytes):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch_bytes)
    ids = sorted(ids, key=str) if in_order else ids
    numbers, letters = zip(*ids, strict=True)
    save({"n": pa.array(numbers, pa.int8()), "c": letters, "step": range(len(ids))})
    returns = [i for i in range(1, len(ids)) if ids[i] != ids[i - 1] and ids[i] in ids[:i]]
    if returns:
        rows = re.findall(r"in.parquet, row (\d+)", refused("pack in.parquet --by n,c"))
        assert list(map(int, rows)) == [ids.index(ids[returns[0]]), returns[0]]
    else:
        groups = [[i for i in range(len(ids)) if ids[i] == id_] for id_ in dict.fromkeys(ids)]
        assert column("pack in.parquet --by n,c", "step") == groups


@pytest.mark.parametrize(
    "type_",
    [
        pa.float16(),
        pa.float64(),
        pa.timestamp("ns"),
        pa.string_view(),
        pa.decimal128(21, 1),
        pa.dictionary(pa.int8(), pa.string()),
    ],
    ids=str,
)
def test_ids_of_any_type(type_):
    ids = pa.array(list("2112") if "string" in str(type_) else [2, 1, 1, 2]).cast(type_)
    save({"id": ids, "x": [5, 6, 7, 8]}, "in.arrow")
    assert re.search(
        "row 0,.*comes back.*in.arrow, row 3", error_of("pack in.arrow --by id").reason
    )
    assert column("pack in.arrow --by id --runs", "x") == [[5], [6, 7], [8]]


def shards(*ids):
    os.mkdir("in")
    for number, own in enumerate(ids):
        save({"id": own, "x": [number] * len(own)}, f"in/{number}.parquet")


@pytest.mark.parametrize("runs", ["", "--runs"])
@pytest.mark.parametrize("output", ["-o out/", "--in-place"])
def test_a_sequence_cannot_span_shards(runs, output):
    shards([1, 1, 2], pa.array([], pa.int64()), pa.array([2, 3], pa.int32()))
    error = error_of(f"pack --by id {runs} in {output}")
    assert re.search("in/0.parquet, row 2,.*comes back.*in/2.parquet, row 0", error.reason)
    assert "-o FILE" in error.remedy
    assert os.listdir() == ["in"]
    save({"id": [2, 3], "x": [2, 2]}, "in/2.parquet")
    save({"id": [2], "x": [1]}, "in/1.parquet")
    assert column(f"pack --by id {runs} in", "x") == [[0, 0], [0, 1, 2], [2]]


def test_shards_with_ids_of_their_own_are_packed():
    shards([2, 2, 1], [3], [1, 4])
    assert re.search("comes back.*in/2.parquet, row 0", error_of("pack --by id in -o out/").reason)
    invoke("pack --by id --runs in -o out/")
    assert column("cat out", "x") == [[0, 0], [0], [1], [2], [2]]
    os.remove("in/2.parquet")
    invoke("pack --by id in -o again/")
    assert column("cat again", "id") == [2, 1, 3]


def test_rows_are_numbered_across_shards():
    os.mkdir("in")
    for name, rows in (("a", [[1, 2]]), ("b", [[3], [4]])):
        save({"tokens": rows}, f"in/{name}.parquet")
    invoke("unpack in -o out/")
    assert result("pack out --by row").to_pydict() == {
        "row": [0, 1, 2],
        "tokens": [[1, 2], [3], [4]],
    }


def test_pack_by_offsets():
    save({"values": [1, 2, 3, 4, 5], "lod": [0, 3, 5, None, None]})
    assert "seqtool pack --offsets lod in.parquet |" in refused("enumerate --win 2 in.parquet")
    assert result("pack in.parquet --offsets lod").to_pydict() == {"values": [[1, 2, 3], [4, 5]]}


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 2, None], "end at 2.*steps is 3"),
        ([0, 1, 2], "end at 2.*more steps"),
        ([0, None, 3], "follows a null"),
        ([1, 3, None], "start at 1"),
        ([0, 4, 3], "offsets fall"),
    ],
)
def test_pack_refuses_bad_offsets(offsets, message):
    save({"values": [1, 2, 3], "lod": offsets})
    assert re.search(message, error_of("pack in.parquet --offsets lod").reason)


def test_pack_gives_each_sequence_its_row():
    frames = [[0.0, 0.0, 0.0]] * 4
    save(
        {
            "id": ["a"],
            "logits": [frames],
            "offsets": [[0, 3, 4]],
            "labels": [[1]],
            "labels_offsets": [[0, 1, 1]],
        }
    )
    invoke("ctc-loss in.parquet -o loss.parquet")
    assert result("pack loss.parquet").to_pydict() == {
        "id": ["a", "a"],
        "logits": [frames[:3], frames[3:]],
        "labels": [[1], []],
        "loss": [pytest.approx(1.504077), pytest.approx(1.098612)],
    }


def test_unpack():
    save({"id": ["a", "b", "c"], "tokens": [[1, 2], [], [3]], "labels": [[9], [8], []]})
    said = invoke("unpack in.parquet -c tokens --drop labels -o long.parquet")
    assert "4 rows from 3" in said
    assert "1 row had no step and got a null (first: in.parquet, row 1)" in said
    assert result("cat long.parquet").to_pydict() == {"id": list("aabc"), "tokens": [1, 2, None, 3]}
    assert column("unpack in.parquet --keep tokens -c tokens", "row") == [0, 0, 1, 2]
    error = error_of("unpack in.parquet -c tokens,labels")
    assert place_of(error) == ("in.parquet", "labels", 0)
    assert re.search("1 step.*'tokens' has 2", error.reason)
    assert re.search(
        "'id'.*per sequence", error_of("unpack in.parquet -c tokens --offsets o", UsageError).reason
    )


@pytest.mark.parametrize(
    ("there", "back"),
    [
        ("-c tokens", "--by id"),
        ("--per-row 3", ""),
        ("--offsets cuts --keep tokens", "--offsets cuts"),
    ],
)
@settings(max_examples=20)
@given(
    rows=st.lists(st.lists(st.integers(0, 9), max_size=4), min_size=1, max_size=9).filter(any),
    batch_bytes=st.sampled_from([1, 40, 1 << 22]),
)
def test_there_and_back(monkeypatch, there, back, rows, batch_bytes):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch_bytes)
    table = {"id": list(range(len(rows))), "words": [["w"]] * len(rows), "tokens": rows}
    invoke(f"unpack {save(table)} {there} -o there.parquet")
    expected = {"tokens": rows} if "--keep" in there else table
    assert result(f"pack there.parquet {back}").to_pydict() == expected


def test_what_unpack_repeated_is_not_lost():
    save({"id": [1, 1], "labels": [[1], [2]], "tokens": [[1, 2], [3]]})
    invoke("unpack in.parquet -c tokens -o long.parquet")
    assert re.search("'labels'.*per sequence", error_of("pack long.parquet --by id").reason)
    assert column("pack long.parquet --by id,labels", "tokens") == [[1, 2], [3]]
    assert column("pack long.parquet --by id --drop labels", "tokens") == [[1, 2, 3]]


def test_unpack_padded_rows():
    save({"input_ids": [[1, 2, 0]], "attention_mask": [[1, 1, 0]]})
    assert column("unpack in.parquet", "input_ids") == [1, 2]
    both = "unpack in.parquet -c input_ids,attention_mask"
    assert advice_of(error_of(both, UsageError)) == ["--column", "--lengths none"]
    assert column(f"{both} --lengths none", "attention_mask") == [1, 1, 0]


def test_all_lists_are_spread_together():
    save({"id": ["a"], "tokens": [[1, 2, 3]], "words": [["x", "y", "z"]]})
    invoke("enumerate --win 2 in.parquet -o windows.parquet")
    assert result("unpack windows.parquet").to_pydict() == {
        "id": ["a"] * 3,
        "tokens": [1, 2, 3],
        "words": ["x", "y", "z"],
        "windows": [[1, 2], [2, 3], [3, 0]],
    }
    assert result("unpack windows.parquet --keep id,windows").column_names == ["id", "windows"]
    invoke("enumerate --win 2 --no-pad in.parquet -o full.parquet")
    error = error_of("unpack full.parquet")
    assert advice_of(error) == ["--column", "--drop"]
    assert "'tokens', 'words', 'windows'" in error.remedy
    assert result("unpack full.parquet -c windows --drop tokens,words").to_pydict() == {
        "id": ["a", "a"],
        "windows": [[1, 2], [2, 3]],
    }


CARRIED = {
    "lengths": {"audio": [[0.1, 0.2, 0.3]], "audio_length": [2]},
    "no fit": {"audio": [[0.1, 0.2, 0.3]], "audio_length": [16.5]},
    "shape": {"audio": [[0.1, 0.2]], "audio_shape": [[1, 2]]},
    "offsets": {"audio": [[0.1, 0.2]], "audio_offsets": [[0, 1, 2]]},
}


@pytest.mark.parametrize("options", ["", "--lengths none"])
@pytest.mark.parametrize("carried", CARRIED.values(), ids=CARRIED)
def test_a_column_that_is_only_carried_is_not_touched(carried, options):
    save({"tokens": [[7, 8]], **carried})
    assert result(f"unpack in.parquet -c tokens {options}").to_pydict() == {
        "tokens": [7, 8],
        **{name: values * 2 for name, values in carried.items()},
    }
    invoke("unpack in.parquet -c tokens --per-row 5 -o several.parquet")
    assert result("pack several.parquet").to_pydict() == {"tokens": [[7, 8]], **carried}
    save({"tokens": [[7, 8, 0]], "tokens_len": [2], **carried})
    assert result("pack in.parquet -c tokens").to_pydict() == {"tokens": [[7, 8]], **carried}


@pytest.mark.parametrize(("there", "back"), [("--by n", "--by n"), ("--per-row 2", "")])
def test_a_carried_quantized_column_stays_quantized(there, back):
    save({"tokens": [[7, 8], [9]], "x": [[0.5, -1.0], [2.0]]})
    invoke("quantize in.parquet -o q.parquet")
    invoke(f"unpack q.parquet -c tokens {there} -o there.parquet")
    invoke(f"pack there.parquet {back} -o back.parquet")
    assert column("cat back.parquet", "x") == [[64, -127], [127]]
    assert column("dequantize back.parquet", "x") == [[64 / 127, -1], [2]]


PADDED = {
    "input_ids": [[5, 6, 0, 0], [0, 7, 8, 9], [1, 2, 3, 4]],
    "labels": [[5, 6, -100, -100], [-100, 7, 8, 9], [1, 2, 3, 4]],
    "token_type_ids": [[0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]],
    "pieces": [list("ab__"), list("_cde"), list("fghi")],
    "scores": [[0.5, 0.25, 0.0, 0.0], [0.0, 1.0, 2.0, 3.0], [4.0] * 4],
    "position_ids": [[0, 1, 2, 3]] * 3,
    "offset_mapping": [[[0, 1], [2, 3], [0, 0], [0, 0]], *[[[0, 0], [0, 1], [1, 2], [2, 3]]] * 2],
    "attention_mask": [[1, 1, 0, 0], [0, 1, 1, 1], [1, 1, 1, 1]],
}
TRIMMED = {
    name: [
        [value for value, flag in zip(row, mask, strict=True) if flag]
        for row, mask in zip(rows, PADDED["attention_mask"], strict=True)
    ]
    for name, rows in PADDED.items()
    if name != "attention_mask"
}


@pytest.mark.usefixtures("tiny_batches")
def test_all_that_a_mask_describes_is_trimmed():
    save(PADDED)
    assert result("pack in.parquet").to_pydict() == TRIMMED
    assert result("pack in.parquet -c labels").to_pydict() == TRIMMED
    steps = {name: [step for row in rows for step in row] for name, rows in TRIMMED.items()}
    assert result("unpack in.parquet").drop_columns("row").to_pydict() == steps
    assert column("unpack in.parquet -c pieces --keep ''", "pieces") == steps["pieces"]
    piped = process("pack", input=process("cat", "in.parquet").stdout).stdout
    assert pa.ipc.open_stream(piped).read_all().to_pydict() == TRIMMED


def test_lengths_and_offsets_are_shared_as_a_mask_is():
    save({"tokens": [[1, 2, 0]], "tags": [["a", "b", ""]], "lengths": [2]})
    assert result("pack in.parquet").to_pydict() == {"tokens": [[1, 2]], "tags": [["a", "b"]]}
    save({"values": [[1, 2, 3]], "tags": [[4, 5, 6]], "id": [["a", "b"]], "lod": [[[0, 2, 3]]]})
    assert result("pack in.parquet").to_pydict() == {
        "values": [[1, 2], [3]],
        "tags": [[4, 5], [6]],
        "id": ["a", "b"],
    }


def test_a_mask_leaves_other_lists_alone():
    others = {"answers": [[1], [1, 2, 3], [1, 2, 3, 4]], "embedding": [[0.5, 0.25]] * 3}
    save(PADDED | others)
    assert result("pack in.parquet").to_pydict() == TRIMMED | others
    save(PADDED | {"scores": [[0.5] * 4, [0.5] * 3, [0.5] * 4]})
    error = error_of("pack in.parquet")
    assert "1 of 2 rows" in error.reason
    assert advice_of(error) == ["--column input_ids"]
    assert column("pack in.parquet -c input_ids", "scores") == [[0.5] * 4, [0.5] * 3, [0.5] * 4]


def test_an_encoders_mask_does_not_cut_a_decoders_labels():
    table = {"input_ids": [[5, 0, 0]], "labels": [[7, 8, 1]], "attention_mask": [[1, 0, 0]]}
    assert "--column input_ids" in advice_of(error_of(f"pack {save(table)}"))
    assert "'labels' is left as it is" in invoke("pack in.parquet -c input_ids -o out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == table | {"input_ids": [[5]]}
    assert column("enumerate --win 1 out.parquet", "windows") == [[[5]]]


@pytest.mark.parametrize(
    "other",
    [{"labels": [[11, 12, 13, -100]]}, {"genres": [list("abcd")]}, {"x": [[0.5, 0.6, 0.7, 0.8]]}],
)
def test_values_that_are_no_padding_are_cut_only_on_request(other):
    table = {"input_ids": [[5, 6, 0, 0]], "attention_mask": [[1, 1, 0, 0]], **other}
    assert advice_of(error_of(f"pack {save(table)}")) == [
        "--column input_ids",
        "--lengths attention_mask",
    ]
    assert result("pack in.parquet -c input_ids").to_pydict() == table | {"input_ids": [[5, 6]]}
    [(name, [values])] = other.items()
    assert column("pack in.parquet --lengths attention_mask", name) == [values[:2]]


@pytest.mark.parametrize("command", ["enumerate --win 1", "pack", "unpack"])
def test_a_decoders_labels_are_not_cut_when_they_are_named(command):
    save({"input_ids": [[5, 0, 0]], "labels": [[7, 8, 1]], "attention_mask": [[1, 0, 0]]})
    error = error_of(f"{command} in.parquet -c labels")
    assert advice_of(error) == ["--lengths none", "--lengths attention_mask"]
    windows = "enumerate --win 1 in.parquet -c labels --lengths"
    assert column(f"{windows} none", "windows") == [[[7], [8], [1]]]
    assert column(f"{windows} attention_mask", "windows") == [[[7]]]


@pytest.mark.parametrize("named", ["neg_{}", "{}_rejected"])
def test_a_second_text_has_a_mask_of_its_own(named):
    ids, mask = named.format("input_ids"), named.format("attention_mask")
    first = {"input_ids": [[5, 6, 0, 0]], "attention_mask": [[1, 1, 0, 0]]}
    second = {ids: [[7, 8, 9, 0]], mask: [[1, 1, 1, 0]]}
    text = named.format("pieces")
    assert column(f"pack {save(first | second | {text: [list('abc_')]})}", text) == [list("abc")]
    save(first | second)
    assert result("pack in.parquet").to_pydict() == {"input_ids": [[5, 6]], ids: [[7, 8, 9]]}
    assert result("pack in.parquet -c input_ids").to_pydict() == {"input_ids": [[5, 6]], **second}
    assert result(f"pack in.parquet -c {ids} --lengths {mask}").to_pydict() == first | {
        ids: [[7, 8, 9]]
    }
    assert column(f"enumerate --win 1 in.parquet -c {ids}", "windows") == [[[7], [8], [9]]]


def test_a_length_does_not_hide_left_padding():
    save({"input_ids": [[0, 0, 5, 6]], "attention_mask": [[0, 0, 1, 1]], "input_ids_len": [2]})
    assert column("enumerate --win 2 in.parquet", "windows") == [[[5, 6], [6, 0]]]


def test_steps_that_are_one_wide_stay_so_when_packed():
    save({"values": [[[1], [2], [3]]], "lod": [[[0, 1, 2], [0, 2, 3]]]})
    invoke("pack in.parquet -o packed.parquet")
    assert column("cat packed.parquet", "values") == [[[1], [2]], [[3]]]
    assert column("enumerate --win 2 packed.parquet", "windows") == [[[1, 2], [2, 0]], [[3, 0]]]
    assert column("unpack packed.parquet --by n", "lod_groups") == [[0], [0], [1]]


def test_another_columns_offsets_are_not_spread():
    save({"values": [[1, 2, 3]], "offsets": [[0, 2, 3]]})
    invoke("enumerate --win 2 --no-pad in.parquet -o windows.parquet")
    assert result("pack windows.parquet").to_pydict() == {
        "values": [[1, 2], [3]],
        "windows": [[[1, 2]], []],
    }


def test_a_label_for_each_sequence_where_some_have_one_step():
    save({"values": [[1, 2, 3], [1, 2]], "offsets": [[0, 2, 3], [0, 1, 2]], "y": [[0, 1], [2, 3]]})
    assert column("pack in.parquet", "y") == [0, 1, 2, 3]


@pytest.mark.usefixtures("tiny_batches")
@pytest.mark.parametrize("name", ["in.parquet", "in.arrow"])
def test_fixed_lists_within_fixed_lists_are_carried_whole(name):
    boxes = np.arange(60).reshape(10, 3, 2).tolist()
    type_ = pa.list_(pa.list_(pa.int64(), 2), 3)
    in_records = pa.array([{"a": box} for box in boxes], pa.struct({"a": type_}))
    save(
        {"x": [[1, 0]] * 10, "x_len": [1] * 10, "box": pa.array(boxes, type_), "s": in_records},
        name,
    )
    for command in ("pack -c x", "unpack -c x"):
        table = result(f"{command} {name}")
        assert table["box"].to_pylist() == [each["a"] for each in table["s"].to_pylist()] == boxes


def test_a_slice_of_padded_frames_beside_a_null_row():
    frames = np.arange(48.0).reshape(8, 3, 2).tolist()
    type_ = pa.list_(pa.list_(pa.float64(), 2), 3)
    table = pa.table({"x": pa.array(frames, type_), "w": [None, 1.0] * 4})[2:]
    doubled = seqtool.apply(seqtool.Eval("y = x * w"), table)["y"].to_pylist()
    assert doubled == [row if index % 2 else None for index, row in enumerate(frames[2:])]


def test_a_kept_column_keeps_the_companion_that_it_shares():
    save({"values": [[1, 2, 3]], "offsets": [[0, 2, 3]], "s": [[1.0] * 3]})
    invoke("enumerate --win 2 --no-pad --keep s in.parquet -o kept.parquet")
    assert column("activate softmax -c s kept.parquet", "s") == [[0.5, 0.5, 1]]
    save({"input_ids": [[6, 7, 0]], "attention_mask": [[1, 1, 0]], "labels": [[6, 7, -100]]})
    invoke("cat --keep labels in.parquet -o kept.parquet")
    assert column("enumerate --win 2 -c labels kept.parquet", "windows") == [[[6, 7], [7, 0]]]
    assert result("cat in.parquet --keep labels --drop attention_mask").column_names == ["labels"]
    save({"input_ids": [[6, 0]], "attention_mask": [[1, 0]], "pieces": [["a", "_"]]})
    assert result("unpack in.parquet -c pieces").to_pydict() == {
        "input_ids": [[6, 0]],
        "attention_mask": [[1, 0]],
        "pieces": ["a"],
    }


def test_a_mask_stays_with_a_carried_column():
    save(PADDED)
    invoke("unpack in.parquet -c input_ids --by n -o long.parquet")
    invoke("pack long.parquet --by n -o back.parquet")
    back = pq.read_table("back.parquet").to_pydict()
    assert back == PADDED | {"n": [0, 1, 2], "input_ids": TRIMMED["input_ids"]}
    assert column("enumerate --win 1 back.parquet", "windows")[0] == [[5], [6]]
    invoke("unpack in.parquet -c input_ids --per-row 2 -o several.parquet")
    invoke("pack several.parquet -o back.parquet")
    assert column("enumerate --win 1 back.parquet", "windows")[0] == [[5], [6]]


def test_pack_keeps_the_upper_levels_of_a_lod():
    save({"values": [[1, 2, 3, 4], None], "lod": [[[0, 2, 3], [0, 1, 3, 4]], None]})
    assert result("pack in.parquet").to_pydict() == {
        "values": [[1], [2, 3], [4], None],
        "lod_groups": [[0], [0], [1], None],
    }


def test_inspect():
    values = [[1] * 30, None, [1, 2], [1]]
    save({"id": list("abcd"), "values": values, "offsets": [[0, 0, 10, 30], None, [0, 2], [0, 5]]})
    report = json.loads(process("inspect", "in.parquet", "--json").stdout)
    assert (report["rows"], [c["name"] for c in report["columns"]]) == (
        4,
        ["id", "values", "offsets"],
    )
    found = report["columns"][1]
    expected = {
        "layout": "offsets",
        "nulls": 1,
        "sequences": 4,
        "steps": 32,
        "longest": 20,
        "bad_rows": 1,
    }
    assert {key: found[key] for key in expected} == expected
    assert [bin_["sequences"] for bin_ in found["histogram"]] == [2, 0, 0, 1, 0, 0, 1]
    drawn = process("inspect", "in.parquet").stdout.decode()
    assert f"0-2 2 {'█' * 40}\n" in drawn
    assert "1 bad row (first: in.parquet, row 3" in drawn
