import os
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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
from tests.support import ROOT, SAMPLES, process

ROWS = [[], [[1.0, -2.0], [0.25, 0.5]], None, [[4.0, 0.0]]]
INTEGERS_AND_SCALES = {
    "sequence": ([[[64, -127], [16, 32]], [[127, 0]]], [1, 63.5, None, 31.75]),
    "channel": (
        [[[32, -127], [8, 32]], [[127, 0]]],
        [[31.75, 63.5], [31.75, 63.5], None, [31.75, 63.5]],
    ),
    "sequence-channel": (
        [[[127, -127], [32, 32]], [[127, 0]]],
        [[], [127, 63.5], None, [31.75, 1]],
    ),
    "tensor": ([[[32, -64], [8, 16]], [[127, 0]]], [31.75, 31.75, None, 31.75]),
}


def leaves(values):
    return [
        leaf for value in values for leaf in (leaves(value) if isinstance(value, list) else [value])
    ]


@pytest.mark.parametrize("per", INTEGERS_AND_SCALES)
@pytest.mark.parametrize("batches", ["whole", "tiny"])
def test_there_and_back(request, per, batches):
    if batches == "tiny":
        request.getfixturevalue("tiny_batches")
    save({"x": pa.array(ROWS, pa.list_(pa.list_(pa.float32()))), "id": list("abcd")})
    invoke(f"quantize in.parquet --per {per} -o q.parquet")
    (second, fourth), scales = INTEGERS_AND_SCALES[per]
    assert pq.read_table("q.parquet").to_pydict() == {
        "x": [[], second, None, fourth],
        "id": list("abcd"),
        "x_scale": scales,
    }
    restored = result("dequantize q.parquet")
    assert restored.schema == pq.read_schema("in.parquet")
    assert leaves(restored["x"].to_pylist()) == pytest.approx(leaves(ROWS), abs=0.5 / 31.75 + 1e-6)


@pytest.mark.parametrize("per", INTEGERS_AND_SCALES)
@pytest.mark.parametrize(
    "layout",
    [
        {"x": [[0.5, -1.0, 8.0, 2.0]], "offsets": [[0, 2, 2, 4]]},
        {"x": [[0.5, -1.0, 8.0, 2.0]], "offsets": [[0, 1, 1, 2]], "x_shape": [[2, 2]]},
        {"x": [[[0.5, -1.0], [8.0, 2.0], [0.0, 0.0]]], "lengths": [2]},
        {"x": [[[[0.5], [-1.0]], [[8.0], [2.0]]]]},
        {"x": [[], []]},
    ],
    ids=["offsets", "flat", "padded", "deep", "blank"],
)
def test_layouts(per, layout):
    invoke(f"quantize {save(layout)} --per {per} --type s32 --keep '' -o q.parquet")
    restored = result("dequantize q.parquet").to_pydict()
    assert restored.keys() == layout.keys()
    assert leaves(restored["x"]) == pytest.approx(leaves(layout["x"]), abs=1e-8)


def test_one_scale_holds_for_all_files_and_for_a_pipe():
    os.mkdir("in")
    save({"x": [[1.0]]}, "in/a.parquet")
    save({"x": [[-2.0], [np.nan]]}, "in/b.parquet")
    assert "b.parquet, column 'x', row 1: it holds NaN" in invoke(
        "quantize in --per tensor -o out/", 1
    )
    invoke("quantize in --per tensor --on-error null -o out/")
    assert column("cat out", "x") == [[64], [-127], None]
    piped = process(
        "quantize", "--per", "tensor", "--on-error", "null", input=process("cat", "in").stdout
    )
    assert pa.ipc.open_stream(piped.stdout).read_all()["x"].to_pylist() == [[64], [-127], None]


def test_u8_refuses_negative_values_unless_the_scale_is_given():
    save({"x": [[1.0], [-9.0]]})
    error = error_of("quantize in.parquet --type u8")
    assert place_of(error) == ("in.parquet", "x", 1)
    assert "holds -9" in error.reason
    assert column("quantize in.parquet --type u8 --per tensor --on-error null", "x") == [
        [255],
        None,
    ]
    assert column("quantize in.parquet --type u8 --scale 2.9 --round down", "x") == [[2], [0]]


def test_other_commands_read_the_floats():
    invoke(f"quantize {SAMPLES}/speech.parquet --type s32 -o q.parquet")
    expected = column(f"ctc-loss {SAMPLES}/speech.parquet", "loss")
    assert column("ctc-loss q.parquet", "loss") == pytest.approx(expected, abs=1e-4)
    for command in ("activate identity", "eval 'logits = logits'", "pack"):
        invoke(f"{command} q.parquet -o floats.parquet")
        assert "logits_scale" not in pq.read_schema("floats.parquet").names
        assert column("ctc-loss floats.parquet", "loss") == pytest.approx(expected, abs=1e-4)
    invoke("quantize q.parquet -o again.parquet")
    assert column("ctc-loss again.parquet", "loss") == pytest.approx(expected, rel=0.1, abs=0.01)
    assert "quantized floats" in refused("enumerate --win 2 q.parquet -c logits")


def test_integers_never_lose_their_scale():
    invoke(f"quantize {SAMPLES}/speech.parquet -o q.parquet")
    assert result("cat q.parquet --keep logits").column_names == ["logits", "logits_scale"]
    for command in ("cat", "ctc-loss"):
        assert (
            "'logits_scale' describes 'logits'"
            in error_of(f"{command} q.parquet --drop logits_scale", UsageError).reason
        )
    assert advice_of(error_of("pack q.parquet --by id")) == ["seqtool dequantize"]
    table = pq.read_table("q.parquet")
    assert re.search(
        "'logits_scale'.*gone",
        error_of(f"ctc-loss {save(table.drop_columns('logits_scale'))}").reason,
    )
    assert (
        "lost the metadata"
        in error_of(
            f"ctc-loss {save(dict(zip(table.column_names, table.columns, strict=True)))}"
        ).reason
    )
    assert "stored differently" in refused("cat q.parquet in.parquet")


def test_a_file_of_format_1_opens():
    stored = ROOT / "tests/data/quantized_v1.parquet"
    table = result(f"dequantize {stored}")
    assert table["x"].type == pa.list_(pa.list_(pa.float32(), 2))
    assert table.to_pydict() == {"id": ["a", "b"], "x": [[[127, -63.5], [3, 0.5]], []]}
    old = pq.read_table(stored)
    field = old.schema.field("x")
    own_metadata = field.metadata | {b"seqtool.quantized": b'{"version": 2}'}
    save(old.cast(old.schema.set(1, field.with_metadata(own_metadata))))
    assert re.search("format 2.*newer seqtool", error_of("dequantize in.parquet").reason)
