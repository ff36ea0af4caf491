import numpy as np
import pyarrow as pa
import pytest

import seqtool
from seqtool import Ragged
from seqtool.kernels import pool
from seqtool.kernels.contract import Provider


@pytest.mark.parametrize(
    ("values", "offsets", "message"),
    [
        ([1, 2, 3], [1, 3], "start at 1"),
        ([1, 2, 3], [0, 2, 1, 3], "fall from 2 to 1"),
        ([1, 2, 3], np.array([0, 2, 1, 3], np.uint8), "fall"),
        ([1, 2, 3], [0, 4], "end at 4, but the number of steps is 3"),
        ([1, 2, 3], [], "empty"),
        ([1, 2, 3], [0, 1.5, 3], "integers"),
        (["a"], [0, 1], "must be numbers"),
        ([[1], [2, 3]], [0, 2], "unequal width"),
        (np.ma.array([1, 2], mask=[0, 1]), [0, 2], "masked"),
    ],
)
def test_bad_structure(values, offsets, message):
    with pytest.raises(seqtool.DataError, match=message):
        Ragged(values, offsets)


def test_sequences_that_would_change():
    for sequences in ([np.ma.array([1, 2], mask=[0, 1])], [[2**63 + 1], [1]], [1, 2]):
        with pytest.raises(seqtool.DataError):
            Ragged.from_sequences(sequences)


def test_a_device_number_is_not_the_cpu():
    with pytest.raises(seqtool.UsageError, match="unknown device '0'"):
        seqtool.activate(Ragged([1], [0, 1]), "relu", device=0)


def test_offsets_cannot_change_after_their_check():
    offsets = np.array([0, 2])
    ragged = Ragged([1, 2], offsets)
    offsets[1] = 99
    assert ragged.to_list() == [[1, 2]]
    with pytest.raises(ValueError, match="read-only"):
        ragged.offsets[1] = 99


def test_strided_and_big_endian_values():
    values = np.array([-1, 9, 2, 9], ">f4")[::2]
    assert seqtool.activate(Ragged(values, [0, 2]), "relu").to_list() == [[0, 2]]


@pytest.mark.parametrize("frame", [pa.list_(pa.float32()), pa.list_(pa.float32(), 2)])
def test_arrow_slices_and_chunks(frame):
    rows = [[[1, 2]], [[3, 4], [5, 6]], [], [[7, 8]]]
    array = pa.array(rows, pa.list_(frame))
    ragged = Ragged.from_arrow(pa.chunked_array([array[1:2], array[2:]]))
    assert (ragged.values.shape, ragged.offsets.tolist()) == ((3, 2), [0, 2, 2, 3])
    assert ragged.to_arrow().to_pylist() == rows[1:]
    assert Ragged.from_arrow(array[3:]).to_list() == rows[3:]


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1], None], "row 1: it holds a null"), ([[[1], [2, 3]]], "unequal width"), ([1], "lists")],
)
def test_arrow_that_is_not_ragged(rows, message):
    with pytest.raises(seqtool.DataError, match=message):
        Ragged.from_arrow(pa.array(rows))


def test_the_pool_takes_the_best_provider_that_can_serve(monkeypatch):
    def provider(name, dtypes=("float32",), reason=None, **rest):
        return Provider(name, "cpu", {"vexp": dtypes}, None, lambda: reason, **rest)

    ranked = [
        provider("outside", only_when_asked=True),
        provider("unwilling", reason="not today"),
        provider("narrow"),
        provider("wide", ("float32", "float64")),
    ]
    monkeypatch.setattr(pool, "providers", lambda device: ranked)
    assert pool.choose("vexp", "float32", pool.Target()).name == "narrow"
    assert pool.choose("vexp", "float64", pool.Target()).name == "wide"
    assert pool.choose("vexp", "float32", pool.Target(provider="outside")).name == "outside"
    with pytest.raises(seqtool.SeqtoolError, match="unwilling cannot serve: not today"):
        pool.choose("vexp", "float32", pool.Target(provider="unwilling"))
