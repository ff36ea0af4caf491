"""Parses JSON Lines.

pyarrow parses it, but only to the types that earlier rows have shown. Its own inference would turn
text that looks like a date into a timestamp, round integers above 2^63, and accept any number of
keys. The few lines that pyarrow then refuses go to `values.parse_slowly`.
"""

from collections.abc import Callable, Hashable, Iterator
from operator import add

import numpy as np
import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.errors import DataError
from seqtool.formats.base import Remark, SharedEvidence
from seqtool.formats.json import long_values, shapes
from seqtool.formats.json.shapes import NOTHING, JsonShape, member_of
from seqtool.formats.json.values import parse_slowly
from seqtool.formats.text import stream
from seqtool.formats.text.stream import Block, blocks, count

_PARTS = 16
_LEAST_PART_BYTES = 1 << 12
_LONG_INTEGER = r"[:,\[]\s*-?\d{16,}\s*[,\]}]"
_MAY_LOSE_DIGITS = r"[1-9](\.?\d){17}|\d[eE]-\d{3}|\.0{200}"


def _has_match(data: bytes, pattern: str) -> bool:
    import pyarrow.compute as pc  # Slow to import.

    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def _has_huge_floats(array: pa.Array) -> bool:
    if pa.types.is_list(array.type):
        return _has_huge_floats(array.values)
    if pa.types.is_struct(array.type):
        return any(_has_huge_floats(array.field(i)) for i in range(array.type.num_fields))
    if not pa.types.is_floating(array.type) or not len(array):
        return False
    values = buffers.to_numpy(array)
    return not (values.min() > -shapes.EXACT_IN_FLOAT and values.max() < shapes.EXACT_IN_FLOAT)


def _count_filled_lines(data: bytes) -> int:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return int(np.count_nonzero(np.diff(ends, prepend=-1, append=len(data)) > len(b"\r\n")))


def _parse_quickly(data: bytes, known: JsonShape, in_place: bool) -> pa.Array | None:
    """Parses with pyarrow. Returns None unless `parse_slowly` would surely give the same rows."""
    if not known.members or known.key_count * count(data, b"{") > shapes.MAX_CELLS + len(data):
        return None
    if in_place and _has_match(data, _MAY_LOSE_DIGITS):
        return None
    from pyarrow import json

    try:
        table = json.read_json(
            pa.BufferReader(data),
            json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            json.ParseOptions(pa.schema(known.type()), unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    # pyarrow also takes two objects on one line, or one on two.
    if not table.num_rows or table.num_rows != _count_filled_lines(data):
        return None
    rows = table.combine_chunks().to_batches()[0].to_struct_array()
    return None if _has_huge_floats(rows) and _has_match(data, _LONG_INTEGER) else rows


def _parts(block: Block) -> Iterator[Block]:
    step = max(len(block.data) // _PARTS, _LEAST_PART_BYTES)
    chunks = (block.data[start : start + step] for start in range(0, len(block.data), step))
    return (part._replace(unit=block.unit) for part in blocks(chunks, block.first))


class _RowParser:
    """Parses the parts of a block one after another, learning the types as it goes."""

    def __init__(self, known: JsonShape, in_place: bool, block_bytes: int) -> None:
        self._known, self._in_place, self._block_bytes = known, in_place, block_bytes
        self.arrays, self.found = list[pa.Array](), NOTHING

    def _parse(self, part: Block) -> pa.Array:
        if (rows := _parse_quickly(part.data, self._known, self._in_place)) is None:
            rows = parse_slowly(part, self._in_place)
            self._known = shapes.merged(self._known, shapes.shape_of(rows))
        return rows

    def _keep(self, rows: pa.Array) -> None:
        self.arrays.append(rows)
        self.found = shapes.merged(self.found, shapes.shape_of(rows), add)
        shapes.refuse_many_keys(self.found, self._block_bytes)

    def add(self, part: Block) -> None:
        if (end := _long_line_end(part.data)) is None:
            self._keep(self._parse(part))
            return
        try:
            line = memoryview(part.data)[:end]
            row = long_values.parse_in_pieces(line, [], lambda data: self._parse(Block(data)))
        except ValueError:  # Only the whole line gives an error that says where.
            row = parse_slowly(part._replace(data=part.data[: end + 1]), self._in_place)
        self._keep(row)
        if (rest := part.data[end:]).strip():
            self.add_in_parts(part._replace(data=rest))

    def add_in_parts(self, block: Block) -> None:
        for part in _parts(block):
            self.add(part)


def _long_line_end(data: bytes) -> int | None:
    """Where the first line ends, if it is too long for pyarrow. A long line starts its block."""
    end = len(data)
    for line_break in (b"\n", b"\r"):
        end = found if (found := data.find(line_break, 0, end)) >= 0 else end
    is_object = data[:_LEAST_PART_BYTES].lstrip(b" \t").startswith(b"{")
    return end if end > stream.BLOCK_BYTES and is_object else None


def parse_lines(block: Block, known: JsonShape, in_place: bool) -> tuple[list[pa.Array], JsonShape]:
    """Parses a block into struct arrays. Returns them and the shape of their values."""
    parser = _RowParser(known, in_place, len(block.data))
    if _long_line_end(block.data):
        parser.add(block)
    elif (rows := _parse_quickly(block.data, known, in_place)) is not None:
        return [rows], shapes.shape_of(rows)
    else:
        parser.add_in_parts(block)
    return parser.arrays, parser.found


class JsonParser:
    """The `two_passes.Parser` for JSON."""

    def __init__(self, blocks: Callable[[], Iterator[Block]], in_place: bool) -> None:
        self.blocks, self._in_place = blocks, in_place
        self._known, self._block_bytes = NOTHING, 0

    def parse(self, block: Block) -> tuple[list[pa.RecordBatch], tuple[JsonShape, int]]:
        arrays, shape = parse_lines(block, self._known, self._in_place)
        return list(map(pa.RecordBatch.from_struct_array, arrays)), (shape, len(block.data))

    def learn(self, evidence: tuple[JsonShape, int]) -> None:
        shape, block_bytes = evidence
        self._known = shapes.merged(self._known, shape)
        self._block_bytes = max(self._block_bytes, block_bytes)
        shapes.refuse_many_keys(self._known, self._block_bytes)

    def share(self, shared_evidence: SharedEvidence) -> Hashable:
        try:
            self._known = shared_evidence["json"] = shapes.merged(
                shared_evidence.get("json", NOTHING), self._known
            )
            shapes.refuse_many_keys(self._known, self._block_bytes)
        except DataError as error:
            reason = f"with the files before it, {error.reason}"
            raise DataError(reason, "run them separately") from None
        return "json"

    def schema(self) -> pa.Schema:
        if not self._known.members:
            raise DataError("it holds no rows with columns")
        return pa.schema(self._known.type())

    def counted(self) -> list[Remark]:
        return []

    def typed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        rows = batch.to_struct_array()
        return pa.record_batch([member_of(rows, field) for field in schema], schema=schema)
