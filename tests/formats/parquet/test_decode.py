"""seqtool's own decoder of lists of numbers, held to pyarrow's."""

import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.errors import SeqtoolError
from seqtool.formats.parquet import decode, thrift
from seqtool.formats.parquet.footer import MAGIC, MetaField, PageField, framed, read_footer
from seqtool.formats.parquet.sizes import chunk_pages
from tests.fuzz.parquet_files import CODECS, random_file, read, same
from tests.helpers.damage import chunk, flipped
from tests.helpers.running import error_of, invoke, refused, result, save


@pytest.fixture
def decoded(monkeypatch):
    """The counts of rows that seqtool's decoder gives, by column."""
    counts, take = {}, decode.ChunkDecoder.take

    def watched(self, *limits):
        count, batch = take(self, *limits)
        counts.setdefault(self._shape.field.name, []).append(count)
        return count, batch

    monkeypatch.setattr(decode.ChunkDecoder, "take", watched)
    monkeypatch.setattr("seqtool.formats.parquet.reader._LEAST_SHARE", 1e-12)
    return counts


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_random_files_read_as_pyarrow_reads_them(decoded, monkeypatch, first_seed):
    for seed in range(first_seed, first_seed + 100):
        rng = np.random.default_rng(seed)
        data = random_file(rng)
        monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", rng.choice([300, 9000, 1 << 22]))
        monkeypatch.setattr(decode, "_FOUND_AT_ONCE", rng.choice([7, 1000]))
        decoded.clear()
        expected = pq.ParquetFile(pa.BufferReader(data)).read()
        assert same(read(data, threads=rng.choice([1, 8])), expected), seed
        assert sum(decoded["x"]) == len(expected), seed


def mixed_table():
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 30, 3000).tolist()
    table = {
        "id": [f"row {i}" for i in range(3000)],
        "x": [None if n == 7 else rng.normal(size=(n, 2)).tolist() for n in lengths],
        "record": [{"a": n, "b": [n]} for n in lengths],
        "tokens": [rng.integers(0, 50, n).tolist() for n in lengths],
    }
    return pa.table(table)


def by_duckdb(table, options=""):
    duckdb = pytest.importorskip("duckdb")
    duckdb.from_arrow(table).query("t", f"COPY t TO 'in.parquet' (FORMAT parquet{options})")


SMALL_PAGES = {"data_page_size": 3000, "write_batch_size": 64, "dictionary_pagesize_limit": 9000}
WRITERS = {
    "version 1": lambda table: save(table, data_page_version="1.0", **SMALL_PAGES),
    "version 2": lambda table: save(table, data_page_version="2.0", **SMALL_PAGES),
    "two groups": lambda table: save(table, row_group_size=1700, compression="zstd"),
    "Polars": lambda t: pytest.importorskip("polars").from_arrow(t).write_parquet("in.parquet"),
    "DuckDB": by_duckdb,
    "DuckDB's version 2": lambda table: by_duckdb(table, ", PARQUET_VERSION v2"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_large_row_group_is_shared_among_threads(decoded, monkeypatch, writer):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 20_000)
    table = mixed_table()
    WRITERS[writer](table)
    assert result("cat in.parquet --threads 2").to_pylist() == table.to_pylist()
    assert set(decoded) == {"x", "tokens"}
    assert len(decoded["x"]) > 20


@pytest.mark.parametrize("batch", [2000, 1 << 22])
def test_other_encodings_and_types_stay_with_pyarrow(decoded, monkeypatch, batch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch)
    rows = [list(range(i % 9)) for i in range(2000)]
    times = pa.array(rows, pa.list_(pa.timestamp("us")))
    encodings = {"delta.list.element": "DELTA_BINARY_PACKED"}
    table = pa.table({"delta": rows, "plain": rows, "times": times})
    save(table, use_dictionary=False, column_encoding=encodings)
    assert result("cat in.parquet").to_pylist() == table.to_pylist()
    assert set(decoded) == {"plain"}


def test_tensors_keep_their_type(decoded):
    values = np.random.default_rng(0).random((50, 2, 3), np.float32)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(values)
    save({"x": tensors, "y": pa.ListArray.from_arrays([*range(50), 50], tensors)})
    assert read(Path("in.parquet").read_bytes()).equals(pq.read_table("in.parquet"))
    assert set(decoded) == {"x", "y"}


def test_a_column_whose_long_rows_are_elsewhere_keeps_batches_small(decoded, monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 8000)
    lengths = [1] * 500 + [100] * 500
    table = pa.table({"a": [[1] * n for n in lengths], "b": [[2] * n for n in reversed(lengths)]})
    ours = read(Path(save(table)).read_bytes())
    assert ours.to_pylist() == table.to_pylist()
    assert max(batch.nbytes for batch in ours.to_batches()) < 16_000


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_checksums_are_verified(decoded, version):
    save(mixed_table().select(["x"]), data_page_version=version, write_page_checksum=True)
    with open("in.parquet", "r+b") as file:
        file.seek(file.seek(0, 2) // 2)
        file.write(b"damage")
    assert (
        refused("cat in.parquet")
        == "seqtool: in.parquet: it is damaged: a page does not match its checksum\n"
    )


@pytest.mark.parametrize("options", ["", "--compact"])
@pytest.mark.parametrize(("dtype", "distinct"), [("f4", 3000), ("f4", 5), ("f2", 300), ("i8", 9)])
def test_no_flipped_bit_in_our_page_headers_changes_a_value(decoded, options, dtype, distinct):
    rng = np.random.default_rng(0)
    values = rng.choice(99 * rng.standard_normal(distinct), 2400, distinct < 2400).astype(dtype)
    column = pa.ListArray.from_arrays(np.arange(25) * 100, values)
    invoke(f"cat {save({'x': column})} {options} -o ours.parquet")
    whole = Path("ours.parquet").read_bytes()
    right, file = read(whole), pa.BufferReader(whole)
    for page in chunk_pages(file, pq.read_metadata(file).row_group(0).column(0)):
        for bit in range(8 * page.start, 8 * page.body):
            with suppress(SeqtoolError, OSError, pa.ArrowException):
                assert read(flipped(whole, bit)).equals(right), bit


def test_huge_pages_are_not_held_together(decoded, monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 20_000)
    monkeypatch.setattr(decode, "HUGE_PAGE_BYTES", 1000)
    pages, load = [], decode.load_pages

    def watched(*arguments):
        assert all(page() is None for page in pages)
        [body] = load(*arguments)
        pages.append(weakref.ref(body.values))
        return [body]

    monkeypatch.setattr(decode, "load_pages", watched)
    table = mixed_table().select(["x"])
    save(table, use_dictionary=False, data_page_size=100_000)
    assert read(Path("in.parquet").read_bytes()).to_pylist() == table.to_pylist()
    assert len(pages) > 3


def replace_pages(change):
    """Of in.parquet's only chunk, which has one page. `change` makes others of its two parts."""
    data = Path("in.parquet").read_bytes()
    footer, decoder = read_footer(pa.BufferReader(data)), thrift.Decoder(data[4:])
    header = decoder.struct()
    body = data[4 + decoder.position :][: header[PageField.STORED_BYTES][1]]
    pages = b"".join(thrift.encode(header) + body for header, body in change(header, body))
    chunk(footer, 0)[MetaField.STORED_BYTES] = thrift.i64(len(pages))
    Path("in.parquet").write_bytes(MAGIC + pages + framed(thrift.encode(footer)))


def by_hand(type_, *pages):
    """A file of two rows and six levels. A page is its two kinds of levels, and its int32s."""

    def page(header, repetition, definition, values):
        runs = [bytes(b for level in own for b in (2, level)) for own in (repetition, definition)]
        body = b"".join(len(own).to_bytes(4, "little") + own for own in runs)
        body += np.array(values, "<i4").tobytes()
        sizes = dict.fromkeys([PageField.BYTES, PageField.STORED_BYTES], thrift.i32(len(body)))
        inner = header[PageField.DATA][1] | {1: thrift.i32(len(repetition))}
        return header | sizes | {PageField.DATA: (thrift.STRUCT, inner)}, body

    column = pa.array([[0, 0, 0]] * 2, type_)
    save({"x": column}, data_page_version="1.0", use_dictionary=False, compression="none")
    replace_pages(lambda header, _: [page(header, *each) for each in pages])


LISTS, TRIPLES, SIX = pa.list_(pa.int32()), pa.list_(pa.int32(), 3), list(range(6))


@pytest.mark.parametrize("batch", [1, 1 << 22])
def test_a_row_may_span_pages(decoded, monkeypatch, batch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch)
    pages = ([0], [3], [5]), ([], [], []), ([1, 1], [2, 3], [6]), ([1, 0, 1], [3] * 3, [7, 8, 9])
    by_hand(LISTS, *pages)
    assert result("cat in.parquet")["x"].to_pylist() == [[5, None, 6, 7], [8, 9]]
    assert sum(decoded["x"]) == 2


@pytest.mark.parametrize(
    ("type_", "page", "said"),
    [
        (LISTS, ([1, 1, 0, 1, 0, 1], [3] * 6, SIX), "wrong levels"),
        (LISTS, ([0, 1, 1, 0, 1, 1], [1, 3, 3, 3, 3, 3], SIX), "wrong levels"),
        (LISTS, ([0, 1, 1, 0, 1, 1], [3, 0, 3, 3, 3, 3], SIX), "wrong levels"),
        (LISTS, ([0, 2, 1, 0, 1, 1], [3] * 6, SIX), "wrong levels"),
        (LISTS, ([0, 1, 1, 0, 1, 1], [3, 4, 3, 3, 3, 3], SIX), "wrong levels"),
        (LISTS, ([0, 1, 1, 0, 1, 1], [3] * 5, SIX), "wrong levels"),
        (LISTS, ([0, 1, 1, 0, 1, 1], [3] * 6, SIX[:5]), "wrong counts"),
        (LISTS, ([0, 1, 1, 1, 1, 1], [3] * 6, SIX), "2 rows hold 1"),
        (LISTS, ([0, 1, 0, 1, 0, 1], [3] * 6, SIX), "2 rows hold more"),
        (TRIPLES, ([0, 1, 0, 1, 1, 1], [3] * 6, SIX), "wrong levels"),
    ],
)
def test_levels_that_make_no_sense(decoded, type_, page, said):
    by_hand(type_, page)
    assert said in error_of("cat in.parquet").reason


@pytest.mark.parametrize("codec", CODECS)
def test_a_page_that_claims_more_than_it_decompresses_to(decoded, codec):
    def claim_more(header, body):
        return [(header | {PageField.BYTES: thrift.i32(header[PageField.BYTES][1] + 8)}, body)]

    save({"x": [[1] * 500]}, data_page_version="1.0", use_dictionary=False, compression=codec)
    replace_pages(claim_more)
    if codec == "none":  # Nothing is missing, and pyarrow does not mind.
        assert result("cat in.parquet")["x"].to_pylist() == [[1] * 500]
    else:
        assert "damaged" in refused("cat in.parquet")
