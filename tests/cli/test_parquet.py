"""The pages that seqtool encodes itself, and large row groups that it cuts at pages."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqtool.tables.readers import parquet
from tests.cli.running import invoke, refused, result, save

NUMBERS = [
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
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
        span = min(held.max - held.min, draw(st.sampled_from([0, 3, 255, 256, 1 << 64])))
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
    assert ours < 1.1 * theirs


@pytest.fixture
def large_group(monkeypatch):
    """A table that counts as large, and the ranges of rows that get decoded from its pages."""
    monkeypatch.setattr("seqtool.tables.readers.base.BATCH_BYTES", 20_000)
    ranges, from_pages = [], parquet._from_pages
    monkeypatch.setattr(parquet, "_from_pages", lambda *a: ranges.append(a[1:]) or from_pages(*a))
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 30, 3000).tolist()
    table = {
        "id": [f"row {i}" for i in range(3000)],
        "x": [None if n == 7 else rng.normal(size=(n, 2)).tolist() for n in lengths],
        "record": [{"a": n, "b": [n]} for n in lengths],
        "tokens": [rng.integers(0, 50, n).tolist() for n in lengths],
    }
    return pa.table(table), ranges


SMALL_PAGES = {"data_page_size": 3000, "write_batch_size": 64, "dictionary_pagesize_limit": 9000}


@pytest.mark.parametrize(
    ("options", "is_cut"),
    [
        ({"data_page_version": "2.0"}, True),
        ({"data_page_version": "2.0", "row_group_size": 1700, "compression": "zstd"}, True),
        ({"data_page_version": "1.0", "write_page_index": True}, True),
        ({"data_page_version": "1.0", "write_page_index": False}, False),
    ],
)
def test_a_large_row_group_reads_the_same_in_pieces(large_group, options, is_cut):
    table, ranges = large_group
    save(table, **SMALL_PAGES, **options)
    assert result("cat in.parquet --threads 2").equals(pq.read_table("in.parquet"))
    assert (len(set(ranges)) > 20) == is_cut
    assert (
        result("cat in.parquet --keep tokens")["tokens"].to_pylist() == table["tokens"].to_pylist()
    )


def test_checksums_hold_in_pieces(large_group):
    table, ranges = large_group
    save(table.select(["x"]), data_page_version="2.0", write_page_checksum=True, **SMALL_PAGES)
    with open("in.parquet", "r+b") as file:
        file.seek(file.seek(0, 2) // 2)
        file.write(b"damage")
    assert "checksum" in refused("cat in.parquet")
    assert ranges
