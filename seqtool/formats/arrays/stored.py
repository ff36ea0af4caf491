"""Describes an array that has not been read yet, with helpers that all array formats share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError, damaged
from seqtool.ops.limits import MAX_ROW_VALUES
from seqtool.storage.local import TemporaryCopy
from seqtool.storage.location import Location

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
Read: TypeAlias = Callable[[pa.NativeFile], Array]


class StoredArray(NamedTuple):
    key: str | None  # None if the array is named after its file.
    dtype: DType  # The type that `read` returns, except for the byte order.
    shape: Shape
    read: Read  # May run on any thread, and is given a newly opened file.
    location: Location | None = None  # The file that `read` needs, if not the listed one.
    may_be_floats: bool = False  # True for whole numbers in text: other arrays decide their type.
    labels: "StoredArray | None" = None  # The labels that the same file holds for this array.
    lengths: Array | None = None  # A nested tensor's sequence lengths. `read` joins the sequences.


def check_shape(shape: Shape, most_values: float = MAX_ROW_VALUES) -> None:
    if not all(type(size) is int and size >= 0 for size in shape):
        raise damaged(f"a header gives the shape {shape}")
    if math.prod(filter(None, shape)) > most_values:
        raise DataError(
            f"an array of shape {shape} is beyond the limit of {MAX_ROW_VALUES:,} values for a row",
            "split it, unless the file is damaged",
        )


def check_within(end: int, size: int) -> None:
    if end > size:
        raise DataError(f"it is damaged or cut short: it has {size:,} bytes, and needs {end:,}")


def read_exactly(file: pa.NativeFile, offset: int, count: int) -> bytes:
    data: bytes = file.read_at(count, offset) if count else b""
    check_within(count and offset + count, offset + len(data))
    return data


@contextmanager
def path_of(file: pa.NativeFile) -> Iterator[str]:
    """Give a path to the open file, for a library that needs one. A remote file is copied first."""
    if isinstance(file, pa.OSFile):
        yield f"/dev/fd/{file.fileno()}"
    else:
        copy = TemporaryCopy.of("", file.get_stream(0, file.size()))
        with copy.file:
            yield copy.path
