import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from seqtool.errors import UsageError
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save
from tests.support import SAMPLES


@pytest.mark.parametrize("layout", ["ntc", "tnc"])
@pytest.mark.usefixtures("tiny_batches")
def test_there_and_back(layout):
    original = pq.read_table(SAMPLES / "speech.parquet", columns=["id", "logits"])
    invoke(f"pad {SAMPLES}/speech.parquet --layout {layout} --keep id -o out.npz")
    with np.load("out.npz") as arrays:
        values, lengths = arrays["values"], arrays["lengths"]
    assert (values.dtype, lengths.dtype, values.flags.c_contiguous) == (np.float32, np.int64, True)
    for i, row in enumerate(original["logits"].to_pylist()):
        own = values[i] if layout == "ntc" else values[:, i]
        assert (own[: lengths[i]].tolist(), own[lengths[i] :].any()) == (row, False)
    assert result("unpad out.npz").equals(original)
    assert f"written as {layout}" in refused(
        f"unpad out.npz --layout {'tnc' if layout == 'ntc' else 'ntc'}"
    )


def test_each_sequence_gets_a_row():
    save({"id": ["a"], "values": [[1, 2, 3]], "offsets": [[0, 2, 3]]})
    invoke("pad in.parquet --pad -100 -o out.npz")
    with np.load("out.npz") as arrays:
        assert {name: array.tolist() for name, array in arrays.items()} == {
            "values": [[1, 2], [3, -100]],
            "lengths": [2, 1],
        }
    invoke("pad in.parquet --layout tnc --keep id -o out.npz")
    assert result("unpad out.npz --as y").to_pydict() == {"id": ["a", "a"], "y": [[1, 2], [3]]}


def test_unpad_does_not_pass_a_table_through():
    save({"values": [[1, 2, 0]], "lengths": [2]})
    assert advice_of(error_of("unpad in.parquet", UsageError)) == ["seqtool pack"]
    assert result("pack in.parquet").to_pydict() == {"values": [[1, 2]]}


def test_files_that_numpy_wrote():
    np.savez_compressed("wide.npz", values=[[1, 2, 3], [4, 5, 6]], lengths=[2, 1, 0])
    assert column("unpad wide.npz", "values") == [[1, 4], [2], []]
    np.savez("square.npz", values=[[1, 2], [3, 4]], lengths=[2, 1])
    assert "ntc or tnc" in error_of("unpad square.npz").reason
    assert column("unpad square.npz --layout ntc", "values") == [[1, 2], [3]]
    np.savez("long.npz", values=[[1, 2]], lengths=[3])
    error = error_of("unpad long.npz")
    assert error.source == "long.npz"
    assert re.search("lengths, row 0.*length 3 .*not fit", error.reason)
    np.savez("pickled.npz", values=np.array([None]), lengths=[1])
    assert "cannot be read" in refused("unpad pickled.npz")
    np.savez("other.npz", x=[1])
    assert "no .npz file" in refused("unpad other.npz", 2)


@pytest.mark.parametrize(
    ("rows", "row", "message"),
    [
        ([[1.0], None], 1, "a null"),
        ([[[1.0]], [[1.0, 2.0]]], 1, "width 2"),
        ([[0.0] * 1_000_000] + [[]] * 1_000_000, None, "too much"),
    ],
    ids=["null", "widths", "memory"],
)
def test_refusals(rows, row, message):
    save({"x": rows})
    error = error_of("pad in.parquet --format npz")
    assert error.row == row
    assert message in error.reason
    assert "-o NAME.npz" in error_of("pad in.parquet", UsageError).remedy


@pytest.mark.parametrize(
    ("options", "values", "kept"),
    [
        ("--side left", [[1, 2, 3], [0, 0, 4], [0, 0, 0]], [[1, 2, 3], [4], []]),
        ("--side left --max-len 2", [[2, 3], [0, 4], [0, 0]], [[2, 3], [4], []]),
        ("--max-len 2 --layout tnc", [[1, 4, 0], [2, 0, 0]], [[1, 2], [4], []]),
        ("--max-len 4", [[1, 2, 3, 0], [4, 0, 0, 0], [0] * 4], [[1, 2, 3], [4], []]),
    ],
)
def test_side_and_max_len(options, values, kept):
    save({"x": [[1, 2, 3, 4]], "offsets": [[0, 3, 4, 4]]})
    said = invoke(f"pad in.parquet {options} -o out.npz")
    assert ("1 step cut from 1 sequence" in said) == (len(kept[0]) == 2)
    assert np.load("out.npz")["values"].tolist() == values
    assert result("unpad out.npz")["x"].to_pylist() == kept


def test_one_long_row_is_cut_before_it_is_padded():
    save({"x": [np.zeros(1_000_000), *[np.ones(1)] * 100_000]})
    assert "--max-len" in invoke("pad in.parquet -o out.npz", 1)
    assert "999,996 steps cut" in invoke("pad in.parquet --max-len 4 -o out.npz")
    assert np.load("out.npz")["values"].shape == (100_001, 4)


def test_the_side_of_another_programs_file():
    np.savez("other.npz", values=[[0, 0, 7]], lengths=[1])
    assert result("unpad other.npz --side left")["values"].to_pylist() == [[7]]


def test_pad_says_how_to_leave_out_null_rows():
    save({"x": [[1], None]})
    error = error_of("pad in.parquet -o out.npz")
    assert advice_of(error) == ["--where"]
    assert "x is not None" in error.remedy
    invoke("pad in.parquet -o out.npz --where 'x is not None'")
    assert np.load("out.npz")["values"].tolist() == [[1]]
