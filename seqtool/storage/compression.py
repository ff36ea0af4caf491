"""The one table of compression formats: their names, extensions and first bytes."""

import bz2
import lzma
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.errors import DataError


class Codec(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    magic: bytes | None = None  # The first bytes of a file, if they identify the codec.
    can_read: bool = False
    can_write: bool = False
    # Whether Parquet can compress its pages with it. pandas then names a file x.parquet.gzip.
    is_in_parquet: bool = False


CODECS = (
    Codec("gzip", (".gz", ".gzip"), b"\x1f\x8b", can_read=True, can_write=True, is_in_parquet=True),
    Codec(
        "zstd",
        (".zst", ".zstd"),
        b"\x28\xb5\x2f\xfd",
        can_read=True,
        can_write=True,
        is_in_parquet=True,
    ),
    Codec("bzip2", (".bz2",), b"BZh", can_read=True),
    Codec("xz", (".xz", ".lzma"), b"\xfd7zXZ", can_read=True),
    Codec("lz4", (".lz4",), b"\x04\x22\x4d\x18", is_in_parquet=True),
    Codec("snappy", (".snappy",), is_in_parquet=True),
    Codec("brotli", (".brotli", ".br"), is_in_parquet=True),
    Codec("7z", (".7z",), b"7z\xbc\xaf"),
    Codec("zip", (".zip",)),
    Codec("compress", (".z",)),
)
CODEC_BY_EXTENSION = {extension: codec for codec in CODECS for extension in codec.extensions}
MAGIC_BYTES = max(len(codec.magic or b"") for codec in CODECS)
# What reading a damaged stream raises, besides OSError.
DECOMPRESSION_ERRORS = (EOFError, lzma.LZMAError)
_NOT_IN_PYARROW: dict[str, Callable[[Any], Any]] = {"bzip2": bz2.open, "xz": lzma.open}


def split_name(name: str) -> tuple[str, str, str]:
    """A file name's stem, its extension and its compression's extension, both in lower case.

    >>> split_name("en/a.1.JSONL.gz"), split_name("text")
    (('en/a.1', '.jsonl', '.gz'), ('text', '', ''))
    """
    stem, extension = os.path.splitext(name)
    if extension.lower() not in CODEC_BY_EXTENSION:
        return stem, extension.lower(), ""
    stem, inner = os.path.splitext(stem)
    return stem, inner.lower(), extension.lower()


def codec_of(start: bytes) -> Codec | None:
    """The compression of a file that starts with these bytes. Refuses one that cannot be read."""
    codec = next((x for x in CODECS if x.magic and start.startswith(x.magic)), None)
    if codec and not codec.can_read:
        raise DataError(f"it is compressed with {codec.name}", "decompress it first")
    return codec


def decompressed(stream: Any, codec: Codec | None) -> Any:
    if codec is None:
        return stream
    if codec.name in _NOT_IN_PYARROW:
        return _NOT_IN_PYARROW[codec.name](stream)
    return pa.CompressedInputStream(stream, codec.name)
