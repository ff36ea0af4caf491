"""NumPy's .npz: the last column as dense `values` with `lengths`, and the others beside them."""

import json
import zipfile

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.lists import steps_to_arrow
from seqtool.errors import BadRowsError, DataError, UsageError
from seqtool.formats.array_files.npy import numpy_members, unzipping
from seqtool.formats.base import InputFile, OpenTable, Options, Sink, Writer, whole_table
from seqtool.formats.text.foreign import refuse_foreign
from seqtool.ops.dense import AXIS_ORDERS, SIDES, pad, unpad
from seqtool.ops.limits import refuse_beyond_memory
from seqtool.ragged import Ragged


def _described(comment: bytes) -> tuple[str | None, str | None, str]:
    """The axis order, side and column that `pad` put in the comment, where NumPy does not look."""
    if not comment.startswith(b"seqtool "):
        return None, None, "values"
    stored = json.loads(comment.removeprefix(b"seqtool "))
    if stored["layout"] not in AXIS_ORDERS:
        raise ValueError(f"its comment gives the axis order {stored['layout']!r}")
    if (side := stored.get("side", "right")) not in SIDES:
        raise ValueError(f"its comment gives the side {side!r}")
    return stored["layout"], side, str(stored["column"])


def _arrays(archive: zipfile.ZipFile, file: pa.NativeFile) -> dict[str, Array]:
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # A spreadsheet, or the like.
        refuse_foreign(file.read_at(200, 0) + ascii(archive.namelist()).encode())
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
    file, order = given.seekable(), given.options.get("read_order")
    with unzipping(), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        refuse_beyond_memory((size,), np.dtype(np.uint8), beside=size)
        stored_order, stored_side, column = _described(archive.comment)
        arrays = _arrays(archive, file)
    if not {"values", "lengths"} <= arrays.keys():
        raise DataError(f"it is damaged: it has the arrays {', '.join(arrays)}")
    values, lengths = arrays.pop("values"), arrays.pop("lengths")
    order = _axis_order(values, lengths, order, stored_order)
    side = given.options.get("read_side") or stored_side or "right"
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


def _array(column: pa.ChunkedArray) -> Array:
    if buffers.is_number(column.type) or pa.types.is_boolean(column.type):
        return buffers.to_numpy(column.combine_chunks())
    return np.array(column.to_pylist(), str)


class NpzWriter(Writer):
    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        if "write_order" not in options:
            raise UsageError(
                "only pad writes npz", "give -o FILE.parquet, or -o FOLDER/ and --format parquet"
            )
        self._others = [schema.empty_table().drop_columns(schema.names[-1])]
        self._parts = [Ragged.from_arrow(buffers.no_rows(schema).columns[-1])]
        self._rows = self._longest = self._bytes = 0

    def write(self, encoded: pa.Table) -> None:
        part = Ragged.from_arrow(encoded.columns[-1])
        self._others.append(encoded.drop_columns(self.schema.names[-1]))
        self._parts.append(part)
        self._rows += len(part)
        self._longest = max(self._longest, int(part.lengths.max()))
        self._bytes += part.values.nbytes
        shape = (self._rows, self.options["max_len"] or self._longest, *part.values.shape[1:])
        remedy = "cut long sequences with `max_len=`, or take fewer rows at a time"
        refuse_beyond_memory(shape, part.values.dtype, self._bytes, remedy)

    def finish(self) -> None:
        filled = [part.values for part in self._parts if len(part.values)]
        offsets = offsets_of(np.concatenate([part.lengths for part in self._parts]))
        whole = Ragged(np.concatenate(filled or [self._parts[0].values]), offsets)
        del filled, self._parts
        order, side = self.options["write_order"], self.options["write_side"]
        fill, max_len = self.options["fill"], self.options["max_len"]
        values, lengths = pad(whole, order, fill, side=side, max_len=max_len)
        arrays = {"values": values, "lengths": lengths}
        others = pa.concat_tables(self._others)
        arrays |= {name: _array(others[name]) for name in others.column_names}
        comment = {"version": 1, "layout": order, "side": side, "column": self.schema.names[-1]}

        archive = zipfile.ZipFile(_Unseekable(self.sink), "w")  # type: ignore[call-overload]
        archive.comment = f"seqtool {json.dumps(comment)}".encode()
        with archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
