"""Reads and writes the .npz of `pad`: dense `values`, their `lengths`, and the other columns."""

import json
import zipfile

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.lists import steps_to_arrow
from seqtool.arrow.nest import Level
from seqtool.errors import BadRowsError, DataError, UsageError
from seqtool.formats.arrays.npy import numpy_members, unzipping
from seqtool.formats.base import InputFile, OpenTable, Sink, Writer, whole_table
from seqtool.formats.options import WriteOptions
from seqtool.ops.dense import AXIS_ORDERS, SIDES, unpad
from seqtool.ops.limits import refuse_beyond_memory


def _parse_comment(comment: bytes) -> tuple[str | None, str | None, str]:
    """Return the axis order, side and column name from the zip comment, which NumPy ignores."""
    if not comment.startswith(b"seqtool "):
        return None, None, "values"
    stored = json.loads(comment.removeprefix(b"seqtool "))
    if stored["layout"] not in AXIS_ORDERS:
        raise ValueError(f"its comment gives the axis order {stored['layout']!r}")
    if (side := stored.get("side", "right")) not in SIDES:
        raise ValueError(f"its comment gives the side {side!r}")
    return stored["layout"], side, str(stored["column"])


def _arrays(archive: zipfile.ZipFile, file: pa.NativeFile) -> dict[str, Array]:
    arrays = {}
    for entry in numpy_members(archive, file):
        with archive.open(entry) as member:
            name = entry.filename.removesuffix(".npy")
            arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
            # The checksum is compared only at a member's end, which np.load need not reach.
            if member.read(1):
                raise ValueError(f"its array {name!r} is longer than its header says")
    return arrays


def _axis_order(values: Array, lengths: Array, given: str | None, stored: str | None) -> str:
    if given and stored and given != stored:
        raise DataError(f"it was written as {stored}, not {given}", "leave out `layout=`")
    fitting = [
        name for name, size in zip(AXIS_ORDERS, values.shape, strict=False) if size == lengths.size
    ]
    if not (given or stored) and len(fitting) == 2 and lengths.size > 1:
        raise DataError(
            f"values of shape {values.shape} could be ntc or tnc",
            "say which with `Unpad(layout=)`",
        )
    return given or stored or [*fitting, "ntc"][0]


def open_npz(given: InputFile) -> OpenTable:
    file, order = given.seekable(), given.options.axis_order
    with unzipping(), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        refuse_beyond_memory((size,), np.dtype(np.uint8), beside=size)
        stored_order, stored_side, column = _parse_comment(archive.comment)
        arrays = _arrays(archive, file)
    if not {"values", "lengths"} <= arrays.keys():
        raise DataError(f"it is damaged: it has the arrays {', '.join(arrays)}")
    values, lengths = arrays.pop("values"), arrays.pop("lengths")
    order = _axis_order(values, lengths, order, stored_order)
    side = given.options.padding_side or stored_side or "right"
    if stored_side not in (None, side):
        raise DataError(f"it was padded on the {stored_side}", "leave out `side=`")
    try:
        sequences = unpad(values, lengths, order, side=side)
    except BadRowsError as error:
        raise DataError(str(error)) from None
    columns = {}
    for name, array in arrays.items():
        if (
            array.shape[:1] != lengths.shape
            or array.dtype.kind not in "biufU"
            or (array.dtype.kind == "f" and array.itemsize > 8)
        ):
            raise DataError(f"its array {name!r} is not a number or a text for each sequence")
        native = array.astype(array.dtype.newbyteorder("="))
        columns[name] = (
            pa.array(native.tolist()) if array.dtype.kind == "U" else steps_to_arrow(native)
        )
    if column in columns:
        raise DataError(f"two columns are named {column!r}")
    columns[column] = sequences.to_arrow()
    return whole_table("npz", pa.table(columns))


class _Unseekable:
    def __init__(self, sink: Sink) -> None:
        self.write = lambda data: sink.write(memoryview(data).cast("B"))

    def flush(self) -> None:
        pass


def _as_numpy(column: pa.Array) -> Array:
    if buffers.is_number(column.type) or pa.types.is_boolean(column.type):
        return buffers.to_numpy(column)
    return np.array(column.to_pylist(), str)


_ROW_COLUMNS = ["values", "shape", "lengths", "others", "comment"]


def npz_row(
    values: Array, lengths: Array, others: pa.RecordBatch, order: str, side: str, column: str
) -> pa.RecordBatch:
    """Build the single row that `NpzWriter` takes. The row holds whole arrays, since in time-major
    order the values have no rows. `others` are the columns to be stored beside them."""
    comment = {"version": 1, "layout": order, "side": side, "column": column}
    arrays = [
        *map(buffers.from_numpy, (values.ravel(), np.array(values.shape), lengths)),
        others.to_struct_array(),
    ]
    lists = [Level(np.array([0, len(array)]), large=True).wrap(array) for array in arrays]
    return pa.record_batch([*lists, buffers.from_texts([json.dumps(comment)])], _ROW_COLUMNS)


class NpzWriter(Writer):
    takes_one_packed_row = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        if schema.names != _ROW_COLUMNS:
            raise UsageError(
                "only pad writes npz", "give -o FILE.parquet, or -o FOLDER/ and --format parquet"
            )

    def write(self, encoded: pa.Table) -> None:
        values, shape, lengths, others = (column[0].values for column in encoded.columns[:-1])
        arrays = {
            "values": _as_numpy(values).reshape(shape.to_pylist()),
            "lengths": _as_numpy(lengths),
        }
        arrays |= {name: _as_numpy(others.field(name)) for name in others.type.names}
        archive = zipfile.ZipFile(_Unseekable(self.sink), "w")  # type: ignore[call-overload]
        archive.comment = f"seqtool {encoded['comment'][0].as_py()}".encode()
        with archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
