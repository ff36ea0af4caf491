"""Reads NumPy's .npy files, and its .npz files, which are zip archives of them."""

import io
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError, damaged
from seqtool.formats.arrays.stored import (
    DType,
    Shape,
    StoredArray,
    check_shape,
    check_within,
    read_exactly,
)
from seqtool.formats.text.foreign import UNKNOWN_KIND
from seqtool.ops.limits import MAX_ROW_VALUES

_HEADER_BYTES = 128  # The header size that NumPy writes for numbers with a few axes.
_MOST_HEADER_BYTES = 1 << 16


class _Header(NamedTuple):
    size: int
    shape: Shape
    is_fortran: bool
    dtype: DType
    value_bytes: int

    def array(self, data: bytes) -> Array:
        order = "F" if self.is_fortran else "C"
        return np.frombuffer(data, self.dtype).reshape(self.shape, order=order)  # type: ignore[call-overload,no-any-return]

    def read(self, file: pa.NativeFile) -> Array:
        return self.array(read_exactly(file, self.size, self.value_bytes))


@lru_cache(4096)  # Parsing takes longer than reading a small file, and many files have one shape.
def _parse_header(text: bytes) -> _Header:
    stream = io.BytesIO(text)
    try:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        parse = np.lib.format.read_array_header_2_0
        parse = np.lib.format.read_array_header_1_0 if is_first_version else parse
        shape, is_fortran, dtype = parse(stream)
    except Exception as error:  # NumPy's parser raises many kinds.
        raise DataError(f"it is damaged, or is no NumPy array: {error}") from None
    if dtype.hasobject:
        raise DataError(
            "it holds pickled Python objects, which could run code and are never loaded",
            "save arrays of numbers, each in a .npy or under a key of an .npz",
        )
    return _Header(len(text), shape, is_fortran, dtype, math.prod(shape) * dtype.itemsize)


def _header(
    first_bytes: Callable[[int], bytes], size: int, most_values: float = MAX_ROW_VALUES
) -> _Header:
    """Parse the header of a .npy file, and check it against the file's `size` in bytes."""
    start = first_bytes(_HEADER_BYTES)
    length_ends = 10 if start[6:7] == b"\1" else 12
    end = min(length_ends + int.from_bytes(start[8:length_ends], "little"), _MOST_HEADER_BYTES)
    header = _parse_header(start[:end] if end <= _HEADER_BYTES else first_bytes(end))
    check_shape(header.shape, most_values)
    check_within(header.size + header.value_bytes, size)
    if header.size + header.value_bytes < size:
        raise DataError(
            f"it has more bytes than its array of shape {header.shape} takes",
            "save one array to a .npy, or several to an .npz",
        )
    return header


@lru_cache(4096)  # So that many files of one shape take little memory.
def _only_array(header: _Header) -> list[StoredArray]:
    return [StoredArray(None, header.dtype.newbyteorder("="), header.shape, header.read)]


def npy_header(file: pa.NativeFile, most_values: float = MAX_ROW_VALUES) -> _Header:
    return _header(lambda count: file.read_at(count, 0), file.size(), most_values)


def list_npy(file: pa.NativeFile) -> list[StoredArray]:
    return _only_array(npy_header(file))


@contextmanager
def unzipping() -> Iterator[None]:
    try:
        yield
    except (SeqtoolError, MemoryError):
        raise
    except Exception as error:  # zipfile, its codecs and NumPy's header parser raise a dozen kinds.
        raise DataError(f"it is damaged, or cannot be read as a NumPy .npz file: {error}") from None


def numpy_members(archive: zipfile.ZipFile, file: pa.NativeFile) -> list[zipfile.ZipInfo]:
    # zipfile does not check the number of members against the count at the archive's end.
    file.seek(archive.start_dir)
    end = file.read().rpartition(b"PK\x05\x06")[2]
    if int.from_bytes(end[6:8], "little") not in (len(archive.infolist()), 0xFFFF):
        raise ValueError("its list of arrays is damaged")
    if not any(name.endswith(".npy") for name in archive.namelist()):
        raise DataError(*UNKNOWN_KIND)
    return archive.infolist()


def is_padded(archive: zipfile.ZipFile, file: pa.NativeFile) -> bool:
    """Whether the archive has padded `values` and `lengths`, as `pad` writes, and not concatenated
    sequences. Frames that could be either are left to table.py, which refuses them."""
    if not {"values.npy", "lengths.npy"} <= set(archive.namelist()):
        return False
    if archive.comment.startswith(b"seqtool "):
        return True
    values, lengths = (
        _member_array(archive.getinfo(f"{k}.npy"), file) for k in ("values", "lengths")
    )
    if len(values.shape) < 2 or values.shape[0] != lengths.read(file).sum():
        return len(values.shape) > 1
    return values.shape[:1] == lengths.shape and values.dtype.kind != "f"


def data_offset(member: zipfile.ZipInfo, file: pa.NativeFile) -> int:
    magic, name, extra = struct.unpack("<4s22xHH", read_exactly(file, member.header_offset, 30))
    local_name = read_exactly(file, member.header_offset + 30, name)
    encoding = "utf-8" if member.flag_bits & 0x800 else "cp437"
    if magic != b"PK\x03\x04" or local_name != member.orig_filename.encode(encoding):
        raise damaged(f"{member.filename} is not where the archive's list says")
    return int(member.header_offset + 30 + name + extra)


def _open_member(member: zipfile.ZipInfo, file: pa.NativeFile) -> IO[bytes]:
    """Open a member without a ZipFile, which would reread the list of members for each batch."""
    stream = file.get_stream(data_offset(member, file), member.compress_size)
    return zipfile.ZipExtFile(stream, "r", member)  # type: ignore[return-value]


def _first_bytes(member: zipfile.ZipInfo, file: pa.NativeFile, count: int) -> bytes:
    return _open_member(member, file).read(count)


def _read_member(member: zipfile.ZipInfo, header: _Header, file: pa.NativeFile) -> Array:
    with unzipping(), _open_member(member, file) as stream:
        stream.read(header.size)
        return header.array(stream.read(header.value_bytes))  # At the end, the checksum is checked.


def _member_array(member: zipfile.ZipInfo, file: pa.NativeFile) -> StoredArray:
    header = _header(partial(_first_bytes, member, file), member.file_size)
    key, read = member.filename.removesuffix(".npy"), partial(_read_member, member, header)
    return StoredArray(key, header.dtype.newbyteorder("="), header.shape, read)


def list_npz(file: pa.NativeFile) -> list[StoredArray]:
    with unzipping(), zipfile.ZipFile(file) as archive:
        return [_member_array(member, file) for member in numpy_members(archive, file)]
