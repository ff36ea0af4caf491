"""NumPy's .npz with dense arrays `values` and `lengths`, read whole."""

import json
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.errors import BadRowsError, DataError
from seqtool.ops.dense import LAYOUTS, unpad
from seqtool.ops.limits import refuse_beyond_memory
from seqtool.ragged import Array
from seqtool.tables.lists import ragged_to_arrow, steps_to_arrow
from seqtool.tables.readers.base import OpenTable, whole_table


def _notes(archive: zipfile.ZipFile) -> dict[str, Any]:
    """What `pad` wrote in the archive's comment, where NumPy does not look."""
    prefix = b"seqtool "
    return (
        dict(json.loads(archive.comment[len(prefix) :]))
        if archive.comment.startswith(prefix)
        else {}
    )


def _layout(values: Array, lengths: Array, given: str | None, noted: str | None) -> str:
    if given and noted and given != noted:
        raise DataError(f"it was written as {noted}, not {given}; leave out --layout")
    fitting = [
        name for name, size in zip(LAYOUTS, values.shape, strict=False) if size == lengths.size
    ]
    if not (given or noted) and len(fitting) == 2 and lengths.size > 1:
        raise DataError(
            f"values of shape {values.shape} could be ntc or tnc; say which with unpad --layout"
        )
    return given or noted or [*fitting, "ntc"][0]


def open_npz(file: pa.NativeFile, layout: str | None) -> OpenTable:
    try:
        with np.load(file, allow_pickle=False) as archive:
            size = sum(member.file_size for member in archive.zip.infolist())
            refuse_beyond_memory((size,), np.dtype(np.uint8), beside=size)
            notes, arrays = _notes(archive.zip), dict(archive)
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise DataError(f"it cannot be read as a NumPy .npz file: {error}") from None
    if not {"values", "lengths"} <= arrays.keys():
        raise DataError(
            f"it needs arrays `values` and `lengths`, and has {', '.join(arrays) or 'none'}"
        )
    values, lengths = arrays.pop("values"), arrays.pop("lengths")
    try:
        sequences = unpad(values, lengths, _layout(values, lengths, layout, notes.get("layout")))
    except BadRowsError as error:
        raise DataError(str(error)) from None
    columns = {}
    for name, array in arrays.items():
        if array.shape[:1] != lengths.shape or array.dtype.kind not in "biufU":
            raise DataError(f"its array {name!r} is not a number or a text for each sequence")
        native = array.astype(array.dtype.newbyteorder("="))
        columns[name] = (
            pa.array(native.tolist()) if array.dtype.kind == "U" else steps_to_arrow(native)
        )
    columns[notes.get("column", "values")] = ragged_to_arrow(sequences)
    return whole_table("npz", pa.table(columns))
