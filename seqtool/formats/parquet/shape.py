"""Maps the repetition and definition levels of a Parquet column to lists of numbers."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.arrow.buffers import numpy_type
from seqtool.formats.parquet.native import library

_FLOATS = {"FIXED_LEN_BYTE_ARRAY": pa.float16(), "FLOAT": pa.float32(), "DOUBLE": pa.float64()}
_INTEGER_BYTES = {"INT32": 4, "INT64": 8}


class Depth(NamedTuple):
    """One depth of a column: its rows, their entries, and so on down to the values. `Depth` in
    src/abi.h explains the integer fields."""

    type: pa.DataType
    extension: pa.DataType | None  # The extension type, if `type` is only its storage.
    exists: int
    defined: int
    size: int
    padding: int


class ColumnShape(NamedTuple):
    field: pa.Field
    depths: list[Depth]
    stored: np.dtype[Any]  # The type of the values in a page.

    @property
    def repetition_bits(self) -> int:
        return (len(self.depths) - 1).bit_length()

    @property
    def definition_bits(self) -> int:
        return self.depths[-1].defined.bit_length()


def _depths(field: pa.Field, exists: int) -> list[Depth]:
    extension = field.type if isinstance(field.type, pa.BaseExtensionType) else None
    type_, defined = getattr(extension, "storage_type", field.type), exists + field.nullable
    size = getattr(type_, "list_size", None)
    is_list = pa.types.is_list(type_) or pa.types.is_large_list(type_) or size
    below = _depths(type_.value_field, defined + 1) if is_list else []
    padding = min(size * below[0].padding, 1 << 31) if size else 1
    return [Depth(type_, extension, exists, defined, size or 0, padding), *below]


def _stored_dtype(type_: pa.DataType, column: pq.ColumnSchema) -> str | None:
    if pa.types.is_integer(type_):
        width = _INTEGER_BYTES.get(column.physical_type, 0)
        return f"{numpy_type(type_)[0]}{width}" if width >= type_.byte_width else None
    return numpy_type(type_) if type_ == _FLOATS.get(column.physical_type) else None


def shape_of(field: pa.Field, column: pq.ColumnSchema) -> ColumnShape | None:
    """Describe the column's nesting, or return None unless the field is plain lists of numbers."""
    depths = _depths(field, 0)
    stored = _stored_dtype(depths[-1].type, column)
    highest = column.max_repetition_level, column.max_definition_level
    agrees = highest == (len(depths) - 1, depths[-1].defined)
    if stored and agrees and 0 < highest[0] <= library.MAX_DEPTH:
        return ColumnShape(field, depths, np.dtype(stored))
    return None
