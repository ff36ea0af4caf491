"""The pages that seqtool encodes itself."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from seqtool.formats.parquet.encode import ColumnEncoder
from tests.fuzz.parquet_files import random_column, same
from tests.helpers.running import column, invoke, result, save

NUMBERS = [
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]


@st.composite
def columns(draw):
    """A field of nested lists, and rows for it, with nulls wherever they are allowed."""
    rng = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    dtype = np.dtype(draw(st.sampled_from(NUMBERS)))
    nulls, empties = draw(st.sampled_from([0, 0.001, 0.2])), draw(st.sampled_from([0, 0.001, 0.3]))
    if dtype.kind == "f":
        pool = rng.normal(size=draw(st.sampled_from([3, 5000]))).astype(dtype)
    else:
        held = np.iinfo(dtype)
        span = min(held.max - held.min, draw(st.sampled_from([0, 3, 20, 255, 256, 1500, 1 << 64])))
        low = draw(st.sampled_from([held.min, held.max - span]))
        pool = np.append(
            rng.integers(low, low + span, 99, dtype, True), np.array([low, low + span], dtype)
        )
    pool = pool.tolist()

    def maybe(field, make):
        return lambda: None if field.nullable and rng.random() < nulls else make()

    def lists(entry, size):
        return lambda: [
            entry() for _ in range(size or (rng.random() >= empties) * rng.integers(1, 9))
        ]

    field = pa.field("a.b", pa.from_numpy_dtype(dtype), draw(st.booleans()))
    make = maybe(field, lambda: pool[rng.integers(len(pool))])
    for kind in draw(st.lists(st.sampled_from(["list", "large", 1, 3]), min_size=1, max_size=3)):
        size = kind if isinstance(kind, int) else None
        type_ = (
            pa.large_list(field.with_name("item"))
            if kind == "large"
            else pa.list_(field.with_name("item"), size or -1)
        )
        field = pa.field("a.b", type_, draw(st.booleans()))
        make = maybe(field, lists(make, size))
    return field, [make() for _ in range(draw(st.sampled_from([1, 7, 600])))]


@settings(max_examples=150)
@given(column=columns())
def test_three_readers_get_back_what_was_written(column):
    field, rows = column
    ids = list(range(len(rows)))
    table = pa.table([ids, rows, ids], pa.schema([("id", pa.int64()), field, ("n", pa.int16())]))
    invoke(f"cat {save(table, 'in.arrow', max_chunksize=250)} -o out.parquet")
    assert (
        pq.ParquetFile("out.parquet", page_checksum_verification=True).read().to_pylist()
        == table.to_pylist()
    )
    assert result("cat out.parquet").to_pylist() == table.to_pylist()
    duckdb = pytest.importorskip("duckdb")
    assert duckdb.sql("FROM 'out.parquet'").fetchall() == list(zip(ids, rows, ids, strict=True))
    assert pytest.importorskip("polars").read_parquet("out.parquet")["a.b"].to_list() == rows


@pytest.mark.parametrize("vocabulary", [200, 50_000, 130_000])
def test_windows_are_stored_about_as_small_as_polars_stores_them(vocabulary):
    pl = pytest.importorskip("polars")
    values = np.random.default_rng(0).integers(0, vocabulary, 1_400_000, np.int32)
    save({"tokens": pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 100), values)})
    invoke("enumerate --win 3 in.parquet --drop tokens -o ours.parquet")
    frame = pl.read_parquet("ours.parquet")
    assert np.array_equal(frame["windows"].explode().arr.first().to_numpy(), values)
    frame.write_parquet("theirs.parquet")
    ours, theirs = (pa.OSFile(name).size() for name in ("ours.parquet", "theirs.parquet"))
    assert ours < 1.2 * theirs


def in_rows(values):
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 100), values)


def log_probabilities(rng, count):
    logits = 4 * rng.standard_normal((count // 25, 25), np.float32)
    return (logits - np.log(np.exp(logits).sum(1, keepdims=True))).ravel()


def windows(rng, count):
    tokens = rng.integers(0, 50_000, count + 2, np.int32)
    return pa.FixedSizeListArray.from_arrays(sliding_window_view(tokens, 3).ravel(), 3)


def names(rng, count, kinds):
    return pa.array([f"{n:x}" for n in rng.integers(1 << 62, size=kinds)]).take(
        rng.integers(kinds, size=count)
    )


TABLES = {
    "floats": lambda rng, n: [in_rows(rng.standard_normal(n, np.float32))],
    "log-probabilities": lambda rng, n: [in_rows(log_probabilities(rng, n))],
    "4 floats": lambda rng, n: [in_rows(rng.choice([0.0, -0.0, 0.1, np.inf], n))],
    "1000 floats": lambda rng, n: [in_rows(rng.choice(rng.random(1000), n))],
    "half floats": lambda rng, n: [in_rows(rng.standard_normal(n).astype("f2").astype("f4"))],
    "tokens": lambda rng, n: [in_rows(rng.integers(0, 30_000, n, np.int32))],
    "64-bit tokens": lambda rng, n: [in_rows(rng.integers(0, 1 << 15, n))],
    "labels": lambda rng, n: [in_rows(rng.choice([-100, 0, 1, 2], n))],
    "flags": lambda rng, n: [in_rows(rng.integers(0, 2, n))],
    "windows": lambda rng, n: [in_rows(windows(rng, n))],
    "records": lambda rng, n: [in_rows(pa.StructArray.from_arrays([rng.random(n)], ["p"]))],
    "scalars": lambda rng, n: list(rng.random((4, n // 2))),
    "codes": lambda rng, n: [rng.integers(0, 1000, n)],
    "text": lambda rng, n: [names(rng, n, 2000)],
}


def encodings(name):
    footer = pq.read_metadata(name).to_dict()
    return {e for g in footer["row_groups"] for c in g["columns"] for e in c["encodings"]}


def assert_readable_and_no_larger(table):
    invoke(f"cat {save(table)} -o out.parquet")
    assert pq.read_table("out.parquet").equals(pq.read_table("in.parquet"))
    assert encodings("out.parquet") <= {"PLAIN", "RLE", "RLE_DICTIONARY"}
    assert os.path.getsize("out.parquet") <= 1.02 * os.path.getsize("in.parquet")


@pytest.mark.parametrize("kind", TABLES)
def test_the_default_suits_old_readers_and_is_as_small_as_pyarrows(kind):
    columns = TABLES[kind](np.random.default_rng(0), 1_200_000)
    assert_readable_and_no_larger({f"c{i}": column for i, column in enumerate(columns)})


def test_real_logits_by_default(shared):
    assert_readable_and_no_larger(pq.read_table(shared / "speech/speech.parquet"))


@pytest.mark.parametrize("kind", ["floats", "records"])
def test_compact_splits_the_bytes_of_floats(kind):
    [column] = TABLES[kind](np.random.default_rng(0), 200_000)
    invoke(f"cat {save({'x': column})} -o default.parquet")
    invoke("cat in.parquet --compact -o compact.parquet")
    assert pq.read_table("compact.parquet").equals(pq.read_table("in.parquet"))
    assert "BYTE_STREAM_SPLIT" in encodings("compact.parquet")
    assert os.path.getsize("compact.parquet") < 0.97 * os.path.getsize("default.parquet")


def codecs(name, leaf=0):
    groups = pq.read_metadata(name).to_dict()["row_groups"]
    return [group["columns"][leaf]["compression"] for group in groups]


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 400_000)
    monkeypatch.setattr("seqtool.formats.parquet.writer.ParquetWriter.group_bytes", 300_000)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_that_hardly_shrink_are_compressed_only_when_compact(small_groups, dtype):
    values = np.random.default_rng(0).standard_normal(600_000).astype(dtype)
    save({"x": in_rows(values)}, "in.arrow")
    invoke("cat in.arrow -o default.parquet")
    invoke("cat in.arrow --compact -o compact.parquet")
    assert set(codecs("default.parquet")) == {"UNCOMPRESSED"}
    assert set(codecs("compact.parquet")) == {"ZSTD"}
    assert os.path.getsize("compact.parquet") < os.path.getsize("default.parquet")
    assert os.path.getsize("default.parquet") < 1.04 * values.nbytes
    for name in ("default.parquet", "compact.parquet"):
        read = pytest.importorskip("duckdb").sql(f"SELECT unnest(x) AS x FROM '{name}'")
        assert np.array_equal(read.fetchnumpy()["x"], values)


def test_other_columns_are_judged_by_the_first_row_group(small_groups):
    table = pa.table({"noise": np.random.default_rng(0).random(100_000), "n": np.arange(100_000)})
    invoke(f"cat {save(table, 'in.arrow')} -o out.parquet")
    assert set(codecs("out.parquet")[1:]) == {"UNCOMPRESSED"}
    assert set(codecs("out.parquet", 1)) == {"ZSTD"}
    assert pq.read_table("out.parquet").equals(table)


@pytest.mark.parametrize("step", [1, -1])
def test_compression_follows_values_that_change(small_groups, step):
    noise = np.random.default_rng(0).standard_normal(300_000, np.float32)
    values = np.concatenate([noise, noise.round(1)][::step])
    invoke(f"cat {save({'x': in_rows(values)}, 'in.arrow')} -o out.parquet")
    found = codecs("out.parquet")[::step]
    assert (found[0], found[-1]) == ("UNCOMPRESSED", "ZSTD")
    assert np.array_equal(pq.read_table("out.parquet")["x"].combine_chunks().values, values)


def test_padding_is_compressed_wherever_it_is():
    values = np.random.default_rng(0).standard_normal(500_000, np.float32)
    values[350_000:] = 0
    invoke(f"cat {save({'x': pa.ListArray.from_arrays([0, len(values)], values)})} -o out.parquet")
    assert os.path.getsize("out.parquet") < 0.75 * values.nbytes


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 7])
def test_levels_of_every_width_and_length_of_run(depth):
    rng = np.random.default_rng(depth)
    for nulls in [0, 0, 0.01, 0.01, 0.3] * 3:
        table = pa.table({"x": random_column(rng, 40, depth, nulls, True)})
        invoke(f"cat {save(table, 'in.arrow')} -o out.parquet")
        assert same(pq.read_table("out.parquet"), table)


@pytest.mark.parametrize("bits", range(1, 19))
def test_dictionary_indices_of_every_width(bits):
    rng = np.random.default_rng(bits)
    values = rng.integers(-5, 2**bits - 5, max(1000, 3 << bits) // 100 * 100, np.int32)
    assert (
        result(f"cat {save({'x': in_rows(values)})}")["x"].chunk(0).values.equals(pa.array(values))
    )


def test_a_dictionary_keeps_the_sign_of_zero():
    values = np.random.default_rng(0).choice([0.0, -0.0, np.nan], 50_000)
    read = result(f"cat {save({'x': in_rows(values)}, 'in.arrow')}")["x"].chunk(0).values
    assert read.to_numpy().tobytes() == values.tobytes()


ITEM = pa.field("item", pa.int32(), nullable=False)
PAIR = pa.field("pair", pa.list_(ITEM, 2), nullable=False)


@pytest.mark.parametrize(
    ("type_", "rows"),
    [
        (
            pa.struct([PAIR.with_nullable(True), ("b", pa.list_(pa.string()))]),
            [{"pair": [1, 2], "b": []}],
        ),
        (pa.list_(PAIR, 3), [[[1, 2]] * 3]),
        (pa.list_(pa.struct([PAIR.with_nullable(True)]), 2), [[{"pair": [1, 2]}, None]]),
        (pa.list_(pa.list_(pa.string()), 2), [[["a", None], []], [None, None]]),
        (pa.map_(pa.string(), pa.list_(pa.int8())), [[("a", [1, 2]), ("b", None)], []]),
        (pa.list_view(pa.int8()), [[1, 2], []]),
        (pa.list_(pa.null()), [[None, None], []]),
    ],
)
def test_sound_files_pass_the_count_of_values(type_, rows):
    rows = [None, *rows, None, *rows]
    save({"x": pa.array(rows, type_)}, row_group_size=3)
    assert result("cat in.parquet")["x"].to_pylist() == rows


@pytest.mark.parametrize("step", [None, 3, 40])
@pytest.mark.parametrize("kind", ["few", "sparse", "floats"])
def test_a_large_row_is_cut_into_pages(monkeypatch, kind, step):
    duckdb, polars = map(pytest.importorskip, ("duckdb", "polars"))
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 200)
    rng = np.random.default_rng(0)
    choices = {"few": np.arange(9), "sparse": rng.integers(0, 2**60, 9), "floats": rng.random(999)}

    def entries(count):
        return [None if rng.random() < 0.05 else x for x in rng.choice(choices[kind], count)]

    def lists(count):
        sizes = rng.choice([0, 1, 3, 300], count) if step is None else [step] * count
        return [None if rng.random() < 0.1 else entries(size) for size in sizes]

    leaf = pa.from_numpy_dtype(choices[kind].dtype)
    rows = [lists(2), lists(90), None, [], lists(60)]
    save({"x": pa.array(rows, pa.list_(pa.list_(leaf, step or -1)))}, "in.arrow")
    invoke("cat in.arrow -o out.parquet")
    assert pq.read_table("out.parquet")["x"].to_pylist() == column("cat out.parquet", "x") == rows
    assert [row for (row,) in duckdb.sql("from 'out.parquet'").fetchall()] == rows
    if step is None:
        assert polars.read_parquet("out.parquet")["x"].to_list() == rows


@pytest.mark.parametrize(("sizes", "pages"), [([5000], 2), ([5000, 0, 5000], 3)])
def test_a_row_starts_in_each_page_of_a_flat_list_but_the_last(monkeypatch, sizes, pages):
    """fastparquet needs that. tests/release/check_readers.py runs it."""
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 200)
    rows = [np.random.default_rng(size).random(size).tolist() for size in sizes]
    encoder = ColumnEncoder(pa.field("x", pa.list_(pa.float64())), {}, False)
    assert len(list(encoder.encode([pa.array(rows)], True).pages)) == pages
    assert column(f"cat {save({'x': rows})}", "x") == rows


@pytest.mark.parametrize("dtype", NUMBERS[:8])
@pytest.mark.parametrize("nulls", [None, 0, 0.3, 1], ids="nulls={}".format)
@pytest.mark.parametrize("span", [0, 100, 1 << 64])
def test_a_column_of_integers_and_its_statistics(dtype, nulls, span):
    import duckdb
    import polars as pl

    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    values = rng.integers(max(limits.min, limits.max - span), limits.max, 20_000, dtype, True)
    is_null = rng.random(len(values)) < (nulls or 0)
    field = pa.field("a.b", pa.from_numpy_dtype(dtype), nulls is not None)
    table = pa.table([pa.array(values, mask=is_null)], pa.schema([field]))
    save(table)
    invoke("cat in.parquet -o out.parquet")
    assert pq.read_table("out.parquet", page_checksum_verification=True).equals(table)
    assert pl.read_parquet("out.parquet")["a.b"].to_list() == table["a.b"].to_pylist()
    found = pq.read_metadata("out.parquet").row_group(0).column(0).statistics
    assert found.null_count == is_null.sum()
    if len(present := values[~is_null]):
        assert (found.min, found.max) == (present.min(), present.max())
        for end in (found.min, found.max):  # DuckDB skips a row group by its statistics.
            kept = duckdb.read_parquet("out.parquet").filter(f'"a.b" = {end}')
            assert len(kept) == (present == end).sum()
