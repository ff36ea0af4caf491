"""Parses a very long row in pieces. pyarrow refuses a row of over a megabyte, and Python's parser
would take ten times the row's size in memory.

Each piece is parsed as a row of its own, inside the keys and brackets that lead to it. So
`{"x":[1,2,3,4]}` may be parsed as `{"x":[1,2]}` and `{"x":[3,4]}`, with all the usual checks.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa

from seqtool.arrow.nest import Level
from seqtool.errors import DataError
from seqtool.formats.json import shapes
from seqtool.formats.json.array import Splitter
from seqtool.formats.json.values import MAX_DEPTH
from seqtool.formats.text import stream

RowParser = Callable[[bytes], pa.Array]
_KEY = re.compile(rb'("(?:[^"\\]|\\.)*+")[ \t]*:')


def _longest_piece() -> int:
    return stream.BLOCK_BYTES // 2


def _stripped(text: memoryview) -> memoryview:
    start, end = 0, len(text)
    while start < end and text[start] in b" \t":
        start += 1
    while start < end and text[end - 1] in b" \t":
        end -= 1
    return text[start:end]


def _pieces(inside: memoryview, one_by_one: bool) -> Iterator[memoryview]:
    """Cuts what stands between two brackets at its own commas. A long piece is a single value."""
    splitter, step, cuts = Splitter(), _longest_piece(), [-1]
    for start in range(0, len(inside), step):
        commas = start + splitter.as_lines(bytes(inside[start : start + step]))[1]
        cuts += (commas if one_by_one or len(commas) < 2 else commas[[0, -1]]).tolist()
        if one_by_one and len(cuts) > shapes.MAX_KEYS:
            raise DataError("it has too many keys")
    for start, end in pairwise([*cuts, len(inside)]):
        if not (piece := _stripped(inside[start + 1 : end])):
            raise DataError("a value is missing")
        yield piece


def _one_list(entries: pa.Array) -> pa.Array:
    return Level(np.array([0, len(entries)])).wrap(entries)


def _whole(text: bytes | memoryview, path: list[str | None], parse: RowParser) -> pa.Array:
    before = "".join("[" if key is None else f"{{{json.dumps(key)}:" for key in path)
    after = "".join("]" if key is None else "}" for key in reversed(path))
    value = parse(b"".join([before.encode(), text, after.encode()]))
    for key in path:
        value = value.values if key is None else value.field(key)
    return value


def parse_in_pieces(text: memoryview, path: list[str | None], parse: RowParser) -> pa.Array:
    """Returns the value `text` as an array of one. `path` leads to it, with a key for each object
    and None for each list. A ValueError says only that the text is not valid."""
    text = _stripped(text)
    brackets = bytes(text[:1]) + bytes(text[-1:])
    if len(text) <= _longest_piece() or brackets not in (b"[]", b"{}") or len(path) > MAX_DEPTH:
        return _whole(text, path, parse)
    if brackets == b"[]":
        parts = [
            parse_in_pieces(piece, [*path, None], parse)
            if len(piece) > _longest_piece()
            else _whole(b"[%s]" % piece, path, parse).values
            for piece in _pieces(text[1:-1], one_by_one=False)
        ]
        type_ = reduce(shapes.merged, map(shapes.shape_of, parts)).type()
        return _one_list(pa.concat_arrays([shapes.widened(part, type_) for part in parts]))
    members = {}
    for piece in _pieces(text[1:-1], one_by_one=True):
        if not (found := _KEY.match(piece)) or (key := json.loads(found[1].decode())) in members:
            raise DataError("a key is missing or comes twice")
        members[key] = parse_in_pieces(piece[found.end() :], [*path, key], parse)
    return pa.StructArray.from_arrays(list(members.values()), list(members))
