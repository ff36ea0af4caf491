from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged
from seqtool.arrays import on_device, to_host
from seqtool.kernels import pool
from seqtool.kernels.contract import Provider
from tests.cuda.dlpack import Exported, extended
from tests.cuda.emulator import Device, as_cupy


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


@pytest.fixture(params=["cpu", "cuda"])
def ragged(request):
    """Makes a Ragged of nested lists on each device."""
    if request.param == "cpu":
        yield Ragged.from_sequences
        return
    with extended(request.getfixturevalue("cupy")) as cupy:

        def on_gpu(lists, dtype=None):
            x = Ragged.from_sequences(lists, dtype)
            return Ragged(cupy.asarray(x.values), x.offsets)

        yield on_gpu


def lists_of(steps):
    return st.lists(st.lists(steps, max_size=5), max_size=6)


NUMBERS = st.integers(-99, 99)
NESTED = lists_of(NUMBERS) | lists_of(st.lists(NUMBERS, min_size=2, max_size=2))


def assert_holds(result, expected, source):
    assert result.to_list() == expected
    assert result.offsets.tolist() == np.cumsum([0, *map(len, expected)]).tolist()
    assert result.values.shape == (sum(map(len, expected)), *source.values.shape[1:])
    assert result.values.dtype == source.values.dtype
    assert on_device(result.values) == on_device(source.values)


@given(lists=NESTED, part=st.slices(8))
def test_slices_are_those_of_lists(ragged, lists, part):
    x = ragged(lists, np.int16)
    assert_holds(x[part], lists[part], x)


def test_a_plain_slice_is_no_copy():
    x = Ragged([1, 2, 3], [0, 1, 3])
    assert np.shares_memory(x[1:].values, x.values)


@given(lists=NESTED, data=st.data())
def test_take(ragged, lists, data):
    x, count = ragged(lists, np.float32), len(lists)
    indices = data.draw(st.lists(st.integers(-count, count - 1))) if count else []
    assert_holds(x.take(indices), [lists[i] for i in indices], x)


@given(lists=NESTED, data=st.data())
def test_keep(ragged, lists, data):
    mask = [[data.draw(st.booleans()) for _ in steps] for steps in lists]
    expected = [[step for j, step in enumerate(s) if mask[i][j]] for i, s in enumerate(lists)]
    x, flat = ragged(lists), [kept for steps in mask for kept in steps]
    for form in (flat, np.array(flat, bool), pa.array(flat, pa.bool_()), mask, ragged(mask, "u1")):
        assert_holds(x.keep(form), expected, x)


REDUCTIONS = {"sum": sum, "max": max, "min": min, "mean": lambda v: sum(v) / len(v)}


@pytest.mark.parametrize("op", REDUCTIONS)
@given(lists=NESTED, dtype=st.sampled_from(["int8", "int64", "float16", "float32"]))
def test_reduce(ragged, op, lists, dtype):
    x, reduce = ragged(lists, dtype), REDUCTIONS[op]
    if x.values.ndim == 1:
        expected = [reduce(steps) if steps else 7 for steps in lists]
    else:
        expected = [[reduce(c) for c in zip(*steps, strict=True)] or [7, 7] for steps in lists]
    result = x.reduce(op, empty=7)
    assert to_host(result).tolist() == expected
    assert on_device(result) == on_device(x.values)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@given(data=st.data())
def test_a_sum_of_integers_is_exact_or_refused(dtype, data):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    lists = data.draw(lists_of(st.sampled_from([low, high, 1]) | st.integers(low, high)))
    x = Ragged.from_sequences(lists, dtype)
    if beyond := [row for row, steps in enumerate(lists) if not low <= sum(steps) <= high]:
        with pytest.raises(seqtool.BadRowsError, match="its sum does not fit") as refusal:
            x.reduce("sum")
        assert refusal.value.rows == beyond
    else:
        assert x.reduce("sum").tolist() == [sum(steps) for steps in lists]
    means = [float(Fraction(sum(steps), len(steps) or 1)) for steps in lists]
    np.testing.assert_allclose(x.reduce("mean", empty=0), means, atol=high * 1e-15)


def test_floats_are_summed_in_float64_and_each_sequence_alone(ragged):
    x = ragged([[1e30], [2**24, 1, 1], [np.inf, -np.inf], [1, np.nan], [3]], np.float32)
    np.testing.assert_array_equal(to_host(x.reduce("sum"))[1:], [2**24 + 2, np.nan, np.nan, 3])
    np.testing.assert_array_equal(to_host(x.reduce("min"))[1:], [1, -np.inf, np.nan, 3])


@pytest.mark.parametrize("op", ["max", "min", "mean"])
def test_an_empty_sequence_needs_a_value(op):
    x = Ragged.from_sequences([[], [1.0], []])
    with pytest.raises(seqtool.BadRowsError, match=f"has no {op}; give `empty=`") as refusal:
        x.reduce(op)
    assert refusal.value.rows == [0, 2]
    np.testing.assert_array_equal(x.reduce(op, empty=np.nan), [np.nan, 1, np.nan])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.take([2]), IndexError, "no sequence 2 among 2"),
        (lambda x: x.take([-3]), IndexError, "no sequence -3"),
        (lambda x: x.take([2**64 - 1]), IndexError, "no sequence"),
        (lambda x: x.take([True, False]), seqtool.UsageError, "integers, not bool"),
        (lambda x: x.keep([0, 1, 2]), seqtool.DataError, "one boolean for each of the 3 steps"),
        (lambda x: x.keep([True, False]), seqtool.DataError, "each of the 3 steps"),
        (lambda x: x.keep([[True], [True, True]]), seqtool.DataError, "as long as"),
        (lambda x: x.reduce("median"), seqtool.UsageError, "sum, mean, max, min"),
        (lambda x: x.reduce("max", empty=0.5), seqtool.UsageError, "0.5 does not fit int64"),
        (lambda x: x.reduce("min", empty=np.inf), seqtool.UsageError, "inf does not fit int64"),
    ],
)
def test_wrong_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(Ragged([1, 2, 3], [0, 2, 3]))


def test_anything_with_dlpack():
    values, lengths = np.arange(6.0).reshape(3, 2), Exported(np.array([2, 0, 1]))
    x = Ragged(Exported(values), Exported(np.array([0, 1, 3])))
    assert x.to_list() == [[[0, 1]], [[2, 3], [4, 5]]]
    assert np.shares_memory(x.values, values)
    assert Ragged.from_sequences(map(Exported, values)).to_list() == values.tolist()
    assert seqtool.unpad(Exported(values), lengths).to_list() == [[0, 1], [], [4]]


def test_dlpack_on_a_second_gpu(emulator):
    values = np.arange(4.0)
    tensor = Exported(values, (2, 1))
    with extended(emulator):
        x = Ragged(tensor, Exported(np.array([0, 1, 4]), (2, 1)))
        assert x.values.data.ptr == values.ctypes.data
        joined = Ragged.from_sequences([tensor, [], tensor], np.float32)
        assert joined.to_list() == [[0, 1, 2, 3], [], [0, 1, 2, 3]]
        with Device(0):
            results = [y.values for y in (x, joined, x[::-1], x.keep(values > 1))]
            assert {array.device.id for array in (*results, x.reduce("sum"))} == {1}


def test_a_gpu_tensor_without_cupy():
    with as_cupy(None), pytest.raises(seqtool.SeqtoolError, match="needs CuPy"):
        Ragged(Exported(np.arange(4.0), (2, 0)), [0, 4])


@pytest.mark.parametrize("sequence", [np.array([70_000]), [1.5], [70_000], np.array([np.nan])])
def test_a_dtype_does_not_change_a_value(sequence):
    with pytest.raises(seqtool.DataError, match="of one width and type"):
        Ragged.from_sequences([sequence], "int16")
    assert Ragged.from_sequences([[2**64 - 1, 0], [3.0]], "uint64").to_list() == [
        [2**64 - 1, 0],
        [3],
    ]
