"""pack, unpack and inspect."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cli.running import column, invoke, refused, result, save
from tests.support import process


def test_pack_by_runs(tiny_batches):
    save({"id": ["a", "a", None, None, "a"], "token": [1, 2, 3, None, 5], "word": list("vwxyz")})
    assert result("pack in.parquet --by id").to_pydict() == {
        "id": ["a", None, "a"],
        "token": [[1, 2], [3, None], [5]],
        "word": [["v", "w"], ["x", "y"], ["z"]],
    }


def test_pack_by_offsets():
    save({"values": [1, 2, 3, 4, 5], "lod": [0, 3, 5, None, None]})
    assert "seqtool pack --offsets lod in.parquet |" in refused("enumerate --win 2 in.parquet")
    assert result("pack in.parquet --offsets lod").to_pydict() == {"values": [[1, 2, 3], [4, 5]]}


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 2, None], "offsets end at 2, but the number of steps is 3"),
        ([0, 1, 2], "offsets end at 2, but more steps follow"),
        ([0, None, 3], "an offset follows a null"),
        ([1, 3, None], "offsets start at 1"),
        ([0, 4, 3], "offsets fall"),
    ],
)
def test_pack_refuses_bad_offsets(offsets, message):
    save({"values": [1, 2, 3], "lod": offsets})
    assert message in refused("pack in.parquet --offsets lod")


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
    assert "row 0: it has 1 step, but 'tokens' has 2" in refused(
        "unpack in.parquet -c tokens,labels"
    )
    assert "'id' has one value a sequence" in refused("unpack in.parquet -c tokens --offsets o", 2)


@pytest.mark.parametrize(
    ("there", "back"),
    [
        ("", "--by id"),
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
    monkeypatch.setattr("seqtool.run.inputs.BATCH_BYTES", batch_bytes)
    table = {"id": list(range(len(rows))), "words": [["w"]] * len(rows), "tokens": rows}
    invoke(f"unpack {save(table)} {there} -o there.parquet")
    expected = {"tokens": rows} if "--keep" in there else table
    assert result(f"pack there.parquet {back}").to_pydict() == expected


def test_what_unpack_repeated_is_not_lost():
    save({"id": [1, 1], "labels": [[1], [2]], "tokens": [[1, 2], [3]]})
    invoke("unpack in.parquet -c tokens -o long.parquet")
    assert "'labels' had one value a sequence" in refused("pack long.parquet --by id")
    assert column("pack long.parquet --by id,labels", "tokens") == [[1, 2], [3]]
    assert column("pack long.parquet --by id --drop labels", "tokens") == [[1, 2, 3]]


def test_unpack_padded_rows():
    save({"input_ids": [[1, 2, 0]], "attention_mask": [[1, 1, 0]]})
    assert column("unpack in.parquet", "input_ids") == [1, 2]
    both = "unpack in.parquet -c input_ids,attention_mask"
    assert "--lengths none" in refused(both, 2)
    assert column(f"{both} --lengths none", "attention_mask") == [1, 1, 0]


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
