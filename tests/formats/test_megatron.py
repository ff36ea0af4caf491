"""Megatron's .idx and .bin. tests/pytorch/test_megatron.py holds them to Megatron's own code."""

import os
import re
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from seqtool.errors import UsageError
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save

TABLE = {"tokens": [[1, 2, 3], [], [4], [5, 6]], "document": [0, 0, 1, 2]}


def index_bytes(lengths=(3, 0, 1, 2), pointers=(0, 6, 6, 8), marks=(0, 2, 3, 4), code=8):
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(marks))
    return header + np.int32(lengths).tobytes() + np.int64([*pointers, *marks]).tobytes()


def write_pair(stem="x", **changes):
    Path(f"{stem}.idx").write_bytes(index_bytes(**changes))
    np.arange(1, 7, dtype=np.uint16).tofile(f"{stem}.bin")


@pytest.mark.parametrize("at_once", [1, 2, 100])
def test_there_and_back(monkeypatch, tiny_batches, at_once):
    monkeypatch.setattr("seqtool.formats.megatron._ENTRIES_AT_ONCE", at_once)
    write_pair()
    assert result("cat x.idx").to_pydict() == TABLE
    invoke("cat x.idx -o y.idx")
    for suffix in ("idx", "bin"):
        assert Path(f"y.{suffix}").read_bytes() == Path(f"x.{suffix}").read_bytes()


def test_a_row_of_several_sequences_is_a_document():
    values = pa.array([[1, 2, 3], [4], [5, 6]], pa.list_(pa.uint16()))
    save({"id": list("abc"), "values": values, "lengths": [[3, 0], [1], [2]]})
    assert "no place for 'id'" in invoke("cat in.parquet -o y.idx")
    assert Path("y.idx").read_bytes() == index_bytes()


def test_the_documents_of_two_files_stay_apart():
    write_pair(marks=(0, 4))
    invoke("cat x.idx x.idx -o y.idx")
    assert column("cat y.idx", "document") == [0] * 4 + [1] * 4


def test_an_unused_companion_stops_a_conversion():
    save({"tokens": [[1, 2, 3]], "cuts": [[0, 2, 3]]})
    assert "seqtool pack --offsets cuts" in advice_of(error_of("cat in.parquet -o y.idx"))
    invoke("pack --offsets cuts in.parquet -o y.idx")
    assert column("cat y.idx", "tokens") == [[1, 2], [3]]
    invoke("cat in.parquet --drop cuts -o y.idx")
    assert column("cat y.idx", "tokens") == [[1, 2, 3]]


def test_folders_and_shards():
    os.mkdir("in")
    write_pair("in/a")
    write_pair("in/b")
    invoke("enumerate --win 1 in -o out/")
    assert sorted(os.listdir("out")) == ["a.parquet", "b.parquet"]
    invoke("chunk --size 4 --concat in -o blocks/ --format megatron")
    assert column("cat blocks", "tokens") == [[1, 2, 3, 4], [5, 6]] * 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lengths": (3, 0, 1, 3)}, "14 bytes.*x.bin has 12"),
        ({"lengths": (2, 0, 1, 2)}, "sequence 1 .*not fit"),
        ({"pointers": (0, 6, 900, 8)}, "sequence 2 .*not fit"),
        ({"marks": (0, 3, 2, 4)}, "out of order"),
        ({"marks": (0, 2, 3)}, "do not cover"),
        ({"code": 9}, "type 9"),
    ],
)
def test_a_pair_that_disagrees(changes, message):
    write_pair(**changes)
    assert re.search(message, error_of("cat x.idx").reason)


def test_half_a_pair():
    write_pair()
    assert "give x.idx instead" in refused("cat x.bin", 2)
    Path("x.idx").write_bytes(index_bytes()[:-5])
    assert "cut short" in refused("cat x.idx")
    os.remove("x.bin")
    assert "x.bin, are missing" in refused("cat x.idx")


def test_nothing_is_lost():
    write_pair()
    assert re.search(
        "'windows'.*lost", error_of("enumerate --win 2 x.idx -o y.idx", UsageError).reason
    )
    assert "no place" in error_of("enumerate --win 2 x.idx --in-place", UsageError).reason
    assert "also an input" in invoke(f"cat {save(TABLE, 'z.bin')} -o z.idx", 2)
    for rows, message in (([[1], None], "row 1"), ([[None, 1]], "row 0"), ([[2**63]], "beyond")):
        save({"tokens": pa.array(rows, pa.list_(pa.uint64()))})
        assert message in invoke("cat in.parquet -o x.idx", 1)
    assert result("cat x.idx").to_pydict() == TABLE
    assert sorted(os.listdir()) == ["in.parquet", "x.bin", "x.idx", "z.bin"]


@pytest.mark.parametrize("failing", [".bin", ".idx"])
@pytest.mark.parametrize("existed", [False, True])
def test_both_files_are_replaced_or_neither(monkeypatch, failing, existed):
    def replace(old, new, real=os.replace):
        if new.endswith(failing) and ".old" not in old:
            raise OSError(28, "No space left on device")
        real(old, new)

    if existed:
        write_pair()
    save({"tokens": [[9]]})
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(os, "replace", replace)
    assert "No space" in invoke("cat in.parquet -o x.idx", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
