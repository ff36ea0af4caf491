"""An array that is still in its file."""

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
    key: str | None  # None if it goes by its file's name.
    dtype: DType  # Of what `read` gives, but for the byte order.
    shape: Shape
    read: Read  # May run on any thread, with the file opened anew.
    location: Location | None = (
        None  # The file that `read` wants, if it is not the one that was listed.
    )
    may_be_floats: bool = False  # Whole numbers in text, whose type the other arrays decide.
    labels: "StoredArray | None" = None  # Those that its file holds beside it.
    lengths: Array | None = None  # Of a nested tensor's sequences, which `read` gives end to end.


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
    """A path to the open file, for a library that needs one. A remote file is copied first."""
    if isinstance(file, pa.OSFile):
        yield f"/dev/fd/{file.fileno()}"
    else:
        copy = TemporaryCopy.of("", file.get_stream(0, file.size()))
        with copy.file:
            yield copy.path
