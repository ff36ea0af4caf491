"""Random Parquet files with lists of numbers, and a fuzzer that damages them.

Usage: python -m tests.fuzz.parquet_files SECONDS [FIRST_SEED]. Each file must be refused with a
message, or else be read as pyarrow reads it.
"""

import io
import itertools
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.arrow import sizing
from seqtool.errors import SeqtoolError
from seqtool.formats.base import InputFile
from seqtool.formats.parquet import reader, thrift
from seqtool.formats.parquet.writer import ParquetWriter

CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def random_column(rng, count, depth, nulls, may_be_null):
    """Its values are any bits at all."""
    mask = pa.array(rng.random(count) < nulls * may_be_null)
    if not depth:
        dtype = np.dtype(rng.choice(NUMBERS))
        pool = np.frombuffer(rng.bytes(dtype.itemsize * rng.choice([1, 3, 300, 5000])), dtype)
        values = rng.choice(pool, count).repeat(rng.choice([1, 20]))[:count]
        return pa.array(values, mask=mask.to_numpy(False))
    longest = max(2, min(rng.choice([2, 4, 100]), 6000 // max(1, count)))
    nullable = rng.random() < 0.7
    if rng.random() < 0.3:
        size = rng.integers(1, longest)
        child = random_column(rng, count * size, depth - 1, nulls, nullable)
        type_ = pa.list_(pa.field("element", child.type, nullable), size)
        return pa.FixedSizeListArray.from_arrays(child, type=type_, mask=mask)
    lengths = rng.integers(0, longest + 1, count) * ~mask.to_numpy(False)
    child = random_column(rng, int(lengths.sum()), depth - 1, nulls, nullable)
    kind, type_ = [(pa.ListArray, pa.list_), (pa.LargeListArray, pa.large_list)][rng.integers(2)]
    entry = pa.field("element", child.type, nullable)
    return kind.from_arrays([0, *lengths.cumsum()], child, type_(entry), mask=mask)


def random_table(rng):
    rows, columns, fields = int(rng.choice([1, 9, 150])), [], []
    for name in ["x", "y"][: rng.integers(1, 3)]:
        depth, nullable = rng.choice([1, 1, 2, 2, 3, 4, 7]), rng.random() < 0.7
        columns.append(random_column(rng, rows, depth, rng.choice([0, 0.01, 0.3]), nullable))
        fields.append(pa.field(name, columns[-1].type, nullable))
    table = pa.table(columns, schema=pa.schema(fields))
    return table.append_column("id", [range(rows)]) if rng.random() < 0.5 else table


def random_file(rng):
    while True:
        table, file, encoding = random_table(rng), io.BytesIO(), rng.integers(3)
        try:
            pq.write_table(
                table,
                file,
                row_group_size=rng.choice([60, 1000]),
                compression=rng.choice(["none"] * 4 + CODECS).item(),
                data_page_version=rng.choice(["1.0", "2.0"]).item(),
                data_page_size=rng.choice([200, 1 << 20]),
                write_batch_size=rng.choice([30, 1000]),
                use_dictionary=bool(encoding == 0),
                dictionary_pagesize_limit=rng.choice([100, 1 << 20]),
                use_byte_stream_split=bool(encoding == 1),
                write_page_checksum=rng.random() < 0.2,
            )
        except pa.ArrowNotImplementedError:
            continue  # Some nulls within lists of a fixed size.
        return file.getvalue()


def read(data, threads=1):
    file = InputFile(data[:8], io.BytesIO(), lambda: pa.BufferReader(data), {})
    table = reader.open_parquet(file)
    names = table.schema.names
    batches = [batch for piece in table.loaders(names, threads) for batch in piece()]
    for batch in batches:
        batch.validate(full=True)
    return pa.Table.from_batches(
        [b.select(names) for b in batches], None if batches else table.schema
    )


def _as_bits(array):
    """Each depth's nulls and lengths, and then the values, so that NaN equals itself."""
    found = [array.is_null().to_numpy(False).tobytes()]
    if not array.type.num_fields:
        values = array.drop_null().to_numpy(False)
        return [*found, values.tolist() if values.dtype == object else values.tobytes()]
    if pa.types.is_struct(array.type):  # Damage can make one.
        return [*found, *map(_as_bits, array.flatten())]
    return [*found, array.value_lengths().to_pylist(), *_as_bits(array.flatten())]


def same(ours, theirs):
    return ours.schema.equals(theirs.schema) and all(
        _as_bits(a.combine_chunks()) == _as_bits(b.combine_chunks())
        for a, b in zip(ours.columns, theirs.columns, strict=True)
    )


def damage(rng, data):
    """Mostly in headers and levels, which are found by a header's first byte, or in the footer."""
    data = np.frombuffer(data, np.uint8).copy()
    headers = np.flatnonzero(data == 0x15)
    for _ in range(rng.choice([1, 1, 2, 5])):
        near = rng.choice(headers) + rng.integers(60) if rng.random() < 0.8 else rng.integers(1e9)
        flipped = data[near % len(data)] ^ 1 << rng.integers(8)
        data[near % len(data)] = rng.choice([flipped, flipped, 0, 255, rng.integers(256)])
    return data.tobytes()


def check_thrift(rng, data):
    """From any byte on, it gives a struct or one of the errors that its callers expect."""
    try:
        thrift.Decoder(data[rng.integers(len(data)) :]).struct()
    except thrift.MALFORMED:
        return


def check_damaged(data):
    """Whether it was read."""
    try:
        ours = read(data)
    except (SeqtoolError, OSError, pa.ArrowException, UnicodeError):
        return False
    try:
        theirs = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    except (OSError, pa.ArrowException):
        return True  # It minds some fields that seqtool has no use for.
    assert same(ours, theirs)
    return True


def check_written(table):
    """The native code that writes levels is watched too."""
    file = io.BytesIO()
    writer = ParquetWriter(file, table.schema, {"compact": False})
    writer.write(writer.encode(table))
    writer.finish()
    assert same(read(file.getvalue()), table)


def main(seconds, first_seed=0):
    reader._LEAST_SHARE = 1e-12
    files = accepted = 0
    for seed in itertools.count(first_seed):
        if time.process_time() > seconds:
            break
        print(f"seed {seed}", end="\r", flush=True)  # Still there if a sanitizer stops it.
        rng = np.random.default_rng(seed)
        whole, sizing.BATCH_BYTES = random_file(rng), int(rng.choice([3000, 1 << 22]))
        check_written(read(whole))
        for data in (damage(rng, whole) for _ in range(30)):
            check_thrift(rng, data)
            accepted += check_damaged(data)
            files += 1
    print(f"{files:,} damaged files: {accepted:,} were read, and the others refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
