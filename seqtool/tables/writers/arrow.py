"""Arrow IPC: a stream for a pipe, a file otherwise."""

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.tables.writers.base import Sink, Writer


class ArrowStreamWriter(Writer):
    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, schema)
        self._writer = self._open(pa.PythonFile(sink, "w"))

    def _open(self, file: pa.NativeFile) -> pa.ipc.RecordBatchStreamWriter:
        return pa.ipc.new_stream(file, self.schema)

    def write(self, encoded: pa.Table) -> None:
        self._writer.write_table(encoded)

    def finish(self) -> None:
        self._writer.close()


class ArrowFileWriter(ArrowStreamWriter):
    """A file has one dictionary a column, which later batches may only extend."""

    def _open(self, file: pa.NativeFile) -> pa.ipc.RecordBatchFileWriter:
        self._dictionaries: dict[str, pa.Array] = {}
        options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
        return pa.ipc.new_file(file, self.schema, options=options)

    def _extending(self, name: str, column: pa.Array) -> pa.Array:
        if not pa.types.is_dictionary(column.type):
            return column
        if name in self._dictionaries:
            both = pa.chunked_array([self._dictionaries[name], column])
            column = both.unify_dictionaries().chunk(1)
        self._dictionaries[name] = column[:0]
        return column

    def write(self, encoded: pa.Table) -> None:
        for batch in encoded.to_batches():
            try:
                columns = list(map(self._extending, self.schema.names, batch.columns))
                self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self.schema))
            except pa.ArrowInvalid as error:
                raise DataError(
                    f"an Arrow file cannot hold this ({error}); write Parquet"
                ) from None
