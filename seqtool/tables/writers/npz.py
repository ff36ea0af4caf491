"""NumPy's .npz: the last column as dense `values` with `lengths`, and the others beside them."""

import json
import zipfile

import numpy as np
import pyarrow as pa

from seqtool.ops.dense import pad
from seqtool.ops.limits import refuse_beyond_memory
from seqtool.ragged import Array, Ragged, offsets_of
from seqtool.tables import buffers
from seqtool.tables.writers.base import Sink, Writer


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
    """The schema's `seqtool.dense` metadata has the layout and the fill."""

    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, schema)
        self._options = json.loads(schema.metadata[b"seqtool.dense"])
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
        shape = (self._rows, self._longest, *part.values.shape[1:])
        refuse_beyond_memory(shape, part.values.dtype, beside=self._bytes)

    def finish(self) -> None:
        filled = [part.values for part in self._parts if len(part.values)] or [
            self._parts[0].values
        ]
        offsets = offsets_of(np.concatenate([part.lengths for part in self._parts]))
        whole = Ragged(np.concatenate(filled), offsets)
        del filled, self._parts
        arrays = dict(zip(("values", "lengths"), pad(whole, **self._options), strict=True))
        others = pa.concat_tables(self._others)
        arrays |= {name: _array(others[name]) for name in others.column_names}
        notes = {"version": 1, "layout": self._options["layout"], "column": self.schema.names[-1]}

        archive = zipfile.ZipFile(_Unseekable(self.sink), "w")  # type: ignore[call-overload]
        archive.comment = f"seqtool {json.dumps(notes)}".encode()
        with archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
