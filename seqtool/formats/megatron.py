"""Megatron's indexed data sets: `X.bin` holds the values end to end, and `X.idx` where they are.

After its header, the index has each sequence's length (int32) and byte offset (int64), the
documents' offsets into the sequences (int64), and optionally a mode (int8) for each sequence.
"""

import shutil
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of
from seqtool.arrow import buffers, sizing
from seqtool.arrow.lists import list_depth, lists_of
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import (
    BadRowsError,
    DataError,
    Fault,
    UsageError,
    damaged,
    quoted_list,
    refuse_rows,
)
from seqtool.formats import FORMATS
from seqtool.formats.arrays.stored import check_within, read_exactly
from seqtool.formats.base import BatchLoader, InputFile, OpenTable, Writer
from seqtool.formats.options import WriteOptions
from seqtool.layouts.columns import TOKENS
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.layout import Layout
from seqtool.storage.outputs import IndexedPair
from seqtool.storage.temporary import temporary_file

_HEADER = struct.Struct(
    "<9sQBQQ"
)  # Magic, version, type, counts of sequences and document offsets.
_MAGIC, _VERSION = FORMATS["megatron"].magics[0], 1
_TYPES = dict(enumerate(map(np.dtype, ["u1", "i1", "i2", "i4", "i8", "f8", "f4", "u2"]), 1))
_ENTRIES_AT_ONCE = 1 << 16
_NULL = Fault("Megatron's files cannot hold a null", "leave such rows out with `where=`")


class _Index(NamedTuple):
    file: pa.NativeFile
    dtype: np.dtype[np.generic]
    sequences: int
    marks: int  # The number of document offsets, which is one more than the documents.

    def _entries(self, start: int, dtype: str, first: int, count: int) -> Array:
        size = np.dtype(dtype).itemsize
        data = read_exactly(self.file, _HEADER.size + start + first * size, count * size)
        return np.frombuffer(data, dtype)

    def lengths(self, first: int, count: int) -> Array:
        return self._entries(0, "<i4", first, count)

    def pointers(self, first: int, count: int) -> Array:
        return self._entries(4 * self.sequences, "<i8", first, count)

    def document_offsets(self, first: int, count: int) -> Array:
        return self._entries(12 * self.sequences, "<i8", first, count)

    def modes(self, first: int, count: int) -> Array:
        return self._entries(12 * self.sequences + 8 * self.marks, "i1", first, count)

    @property
    def size_without_modes(self) -> int:
        return _HEADER.size + 12 * self.sequences + 8 * self.marks

    def sequence_runs(self) -> Iterator[tuple[int, Array]]:
        """Yield runs of sequences: the first one's number, and each one's document number."""
        for document in range(0, self.marks - 1, _ENTRIES_AT_ONCE):
            marks = self.document_offsets(
                document, min(_ENTRIES_AT_ONCE + 1, self.marks - document)
            )
            if (np.diff(marks) < 0).any() or marks[-1] > self.sequences:
                raise damaged("its documents' offsets are out of order or out of range")
            for first in range(marks[0], marks[-1], _ENTRIES_AT_ONCE):
                numbers = np.arange(first, min(first + _ENTRIES_AT_ONCE, marks[-1]))
                yield first, document + np.searchsorted(marks, numbers, "right") - 1


def _open_index(file: pa.NativeFile) -> _Index:
    _, version, code, sequences, marks = _HEADER.unpack(read_exactly(file, 0, _HEADER.size))
    if version != _VERSION or code not in _TYPES:
        raise damaged(f"it has version {version} and type {code}, which Megatron does not write")
    index = _Index(file, _TYPES[code], sequences, marks)
    check_within(index.size_without_modes, file.size())
    if file.size() - index.size_without_modes not in (0, sequences):
        raise damaged(f"it has more bytes than the index of {sequences:,} sequences takes")
    ends = [int(index.document_offsets(at, 1)[0]) for at in (0, marks - 1) if marks]
    if ends != [0, sequences]:
        raise damaged(f"its documents do not cover its {sequences:,} sequences")
    return index


def open_megatron(given: InputFile) -> OpenTable:
    if not given.parts:
        raise DataError("it is a Megatron index", "give it as a file X.idx, beside its X.bin")
    [(values_name, open_values)] = given.parts.items()
    index, values = _open_index(given.seekable()), open_values()
    size, last = index.dtype.itemsize, index.sequences - 1
    end = (
        int(index.pointers(last, 1)[0]) + size * int(index.lengths(last, 1)[0]) if last >= 0 else 0
    )
    if end != values.size():
        raise DataError(
            f"it indexes {end:,} bytes, but {values_name} has {values.size():,}",
            "one of them is cut short, or they are not a pair",
        )
    types = {"tokens": pa.list_(pa.from_numpy_dtype(index.dtype)), "document": pa.int64()}
    if index.file.size() > index.size_without_modes:
        types["mode"] = pa.int8()

    def read(
        columns: list[str], first: int, documents: Array, offsets: Offsets
    ) -> list[pa.RecordBatch]:
        arrays = {"document": buffers.from_numpy(documents)}
        if "tokens" in columns:
            data = read_exactly(values, size * offsets[0], size * (offsets[-1] - offsets[0]))
            arrays["tokens"] = lists_of(np.frombuffer(data, index.dtype), offsets - offsets[0])
        if "mode" in columns:
            arrays["mode"] = buffers.from_numpy(index.modes(first, len(documents)))
        return [pa.record_batch([arrays[name] for name in columns], columns)]

    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        steps_before = 0
        for first, documents in index.sequence_runs():
            lengths = index.lengths(first, len(documents))
            offsets = steps_before + offsets_of(lengths)
            wrong = (index.pointers(first, len(documents)) != size * offsets[:-1]) | (lengths < 0)
            if wrong.any():
                number = first + int(wrong.argmax())
                raise damaged(f"the place and length of sequence {number:,} do not fit the others'")
            steps_before = int(offsets[-1])
            for a, b in pairwise(sizing.batch_bounds(lengths * np.int64(size), sizing.BATCH_BYTES)):
                yield partial(read, columns, first + a, documents[a:b], offsets[a : b + 1])

    numbering = "document", index.marks - 1
    return OpenTable("megatron", pa.schema(types), index.sequences, loaders, numbering=numbering)


def stored_layout(schema: pa.Schema) -> Layout:
    """Return the layout of the one column whose values are written."""
    numbers = TOKENS._replace(noun="numbers", option="keep", only_preferred=False)
    return ColumnOptions().main_layout(schema, numbers)


def _stored_type(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    return dtype if dtype in _TYPES.values() else np.dtype("f4" if dtype.kind == "f" else "i8")


class MegatronWriter(Writer):
    """Writes the values as they come, and keeps the index in temporary files until the end."""

    def __init__(self, sink: IndexedPair, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        self._values, self._layout = sink.values, stored_layout(schema)
        if self._layout.step_depth > 1 and not self._layout.may_be_one_wide:
            raise DataError(
                f"Megatron's files hold flat lists, and {self._layout.name!r} is nested"
            )
        self._dtype = _stored_type(
            self._layout.read_ids(buffers.empty_batch(schema)).nest.values.dtype
        )
        self._index_columns = [
            n for n in ("document", "mode") if n in schema.names and self._fits_index(n)
        ]
        left_out = [
            name for name in schema.names if name not in self._layout.columns + self._index_columns
        ]
        for name in set(left_out).intersection(options.result_columns):
            if list_depth(schema.field(name).type):
                raise UsageError(
                    f"Megatron's files hold only {self._layout.name!r}, so {name!r} would be lost",
                    "write Parquet instead",
                )
        no_place = f"Megatron's files have no place for {quoted_list(left_out)}"
        self.notices = [*self._layout.notices(), *[no_place] * bool(left_out)]
        self._cleanup = ExitStack()
        self._parts = [self._cleanup.enter_context(temporary_file()) for _ in range(4)]
        self._rows = self._sequences = self._bytes = 0
        self._last_document: list[pa.Array] = []

    def _fits_index(self, name: str) -> bool:
        type_ = self.schema.field(name).type
        return bool(type_ == pa.int8() if name == "mode" else not pa.types.is_nested(type_))

    def _starts_document(self, batch: pa.RecordBatch) -> Array:
        """Flag the rows that start a document: all but those with the previous row's `document`."""
        if "document" not in self._index_columns:
            return np.ones(batch.num_rows, bool)
        names = pa.concat_arrays([*self._last_document, unwrapped(batch["document"])])
        codes = buffers.to_numpy(names.dictionary_encode(null_encoding="encode").indices)
        self._last_document = [names[-1:]]
        return np.diff(codes, prepend=-1)[-batch.num_rows :].astype(bool)

    def _write_batch(self, batch: pa.RecordBatch) -> None:
        name = self._layout.name
        try:
            present = buffers.validity(batch[name])
            refuse_rows([] if present is None else np.flatnonzero(~present), lambda _: _NULL, name)
            column = self._layout.read_ids(batch)
        except BadRowsError as bad:
            error = DataError(bad.reason, bad.remedy, "the output")
            error.column, error.row = name, self._rows + bad.rows[0]
            raise error from None
        sequences = column.sequences()
        if sequences.values.dtype == np.uint64 and sequences.values.max(initial=0) >> 63:
            raise DataError(f"{name!r} holds a number beyond int64, the widest of Megatron's types")
        self._values.write(sequences.values.astype(self._dtype, copy=False).view(np.uint8).data)
        rows = column.nest.bounds(0, len(column.nest.levels) - 1)
        lengths, pointers, marks, modes = self._parts
        lengths.write(sequences.lengths.astype("<i4").data)
        pointers.write((self._bytes + self._dtype.itemsize * sequences.offsets[:-1]).data)
        marks.write((self._sequences + rows[:-1][self._starts_document(batch)]).data)
        if "mode" in self._index_columns:
            modes.write(np.repeat(buffers.to_numpy(batch["mode"]), np.diff(rows)).data)
        self._rows, self._sequences = self._rows + batch.num_rows, self._sequences + len(sequences)
        self._bytes += self._dtype.itemsize * len(sequences.values)

    def write(self, encoded: pa.Table) -> None:
        for batch in filter(len, encoded.to_batches()):
            self._write_batch(batch)

    def finish(self) -> None:
        marks = self._parts[2]
        marks.write(struct.pack("<q", self._sequences))
        code = next(code for code, dtype in _TYPES.items() if dtype == self._dtype)
        self.sink.write(_HEADER.pack(_MAGIC, _VERSION, code, self._sequences, marks.tell() // 8))
        with self._cleanup:
            for part in self._parts:
                part.seek(0)
                shutil.copyfileobj(part, self.sink)
