"""Dictionary columns in Arrow and text output."""

import os
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from tests.helpers.running import invoke, refused, save
from tests.support import PEAK_MEMORY, SEQTOOL


def categories(names):
    kind = pa.array(names).dictionary_encode()
    lists = pa.ListArray.from_arrays(range(len(names) + 1), kind)
    return pa.table(
        {
            "kind": kind,
            "lists": lists,
            "record": pa.StructArray.from_arrays([kind, lists], ["a", "b"]),
        }
    )


@pytest.mark.parametrize("held", [1, 2, 256])
@pytest.mark.parametrize("extension", ["parquet", "arrow"])
def test_polars_reads_categories_of_several_inputs(extension, held, monkeypatch, tiny_batches):
    pl = pytest.importorskip("polars")
    monkeypatch.setattr("seqtool.formats.arrow._HELD_BATCHES", held, raising=False)
    parts = [categories(names) for names in (["x", "y", None], ["z", "x"], ["w", "y", "z"])]
    inputs = " ".join(save(part, f"{i}.{extension}") for i, part in enumerate(parts))
    rows = [row for part in parts for row in part.to_pylist()]
    invoke(f"cat {inputs} -o out.arrow")
    invoke(f"cat {inputs} -o out.arrows")
    for frame in (pl.read_ipc("out.arrow"), pl.read_ipc_stream("out.arrows")):
        assert (frame.to_dicts(), frame["kind"].dtype) == (rows, pl.Categorical)
    for reader in (pa.ipc.open_file("out.arrow"), pa.ipc.open_stream("out.arrows")):
        assert reader.read_all().to_pylist() == rows


def test_unused_categories_and_their_order_are_kept():
    sizes = pa.DictionaryArray.from_arrays([2, 0], ["small", "medium", "large"], ordered=True)
    invoke(f"cat {save({'size': sizes}, 'in.arrow')} -o out.arrow")
    assert pa.ipc.open_file("out.arrow").get_batch(0)["size"].equals(sizes)


def test_a_large_dictionary_is_written_once():
    names = pa.array([f"speaker {i}" for i in range(20_000)])
    kind = pa.DictionaryArray.from_arrays(np.arange(20_000, dtype=np.int32), names)
    save({"kind": kind}, row_group_size=500)
    for name, read in (("out.arrow", pa.ipc.open_file), ("out.arrows", pa.ipc.open_stream)):
        invoke(f"cat in.parquet -o {name}")
        assert read(name).read_all()["kind"].to_pylist() == names.to_pylist()
        assert os.path.getsize(name) < 2 * kind.nbytes


def test_categories_that_outgrow_their_codes_go_to_a_stream():
    names = [f"kind {i}" for i in range(200)]
    halves = [
        pa.array(half, pa.dictionary(pa.int8(), pa.string())) for half in (names[:100], names[100:])
    ]
    save({"kind": pa.chunked_array(halves)}, row_group_size=100)
    assert "-o NAME.arrows" in refused("cat in.parquet --format arrow")
    invoke("cat in.parquet -o out.arrows")
    assert pa.ipc.open_stream("out.arrows").read_all()["kind"].to_pylist() == names


def test_long_categories_are_not_all_encoded_at_once():
    codes = np.zeros(15_000, np.int32)
    save({"prompt": pa.DictionaryArray.from_arrays(codes, ["x" * 10_000])}, "in.arrow")
    command = [*SEQTOOL, "cat", "in.arrow", "-o", "out.jsonl", "--threads", "2"]
    status, peak = subprocess.check_output([SEQTOOL[0], "-c", PEAK_MEMORY, *command]).split()
    assert (int(status), os.path.getsize("out.jsonl")) == (
        0,
        15_000 * len('{"prompt":""}\n') + 150e6,
    )
    os.remove("out.jsonl")
    assert int(peak) < 300e6
