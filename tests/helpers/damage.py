"""Ways to damage a file."""

from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import ChunkField, FileField, GroupField


def first_group(footer):
    return thrift.items(footer, FileField.ROW_GROUPS)[0]


def chunk(footer, leaf):
    return thrift.items(first_group(footer), GroupField.CHUNKS)[leaf][ChunkField.METADATA][1]


def flipped(data, bit):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)
