"""Prints columns as text, through the compiled loops in `src/`.

A `Printable` says how a column is printed, and is built up from those of its parts:

>>> ids = numbers(pa.array([1, None]), is_json=True)
>>> records(["<", ">"], [ids], count=2).texts().to_pylist()
['<1>', '<null>']
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level
from seqtool.native import ffi_of, library_of

_ffi, _library = ffi_of(__package__), library_of(__package__)
_NULL_BYTES = len("null")
_ESCAPE_BYTES = len(r"\u0000")
# By NumPy's kind and size: how such numbers are printed, as which type, and their longest text.
_NUMBERS = {
    "b1": (_library.BOOLEAN, "?", len("false")),
    **{f"i{size}": (_library.SIGNED, "i8", len(str(256**size)) + 1) for size in (1, 2, 4, 8)},
    **{f"u{size}": (_library.SIGNED, "i8", len(str(256**size))) for size in (1, 2, 4)},
    "u8": (_library.UNSIGNED, "u8", len(str(2**64))),
    **dict.fromkeys(("f2", "f4"), (_library.FLOAT32, "f4", len("-0.00000123456789"))),
    "f8": (_library.FLOAT64, "f8", len("-0.0000012345678901234567")),
}


@cache
def _powers_of_ten() -> Any:
    """The table that `abi.h` describes."""
    table = bytearray()
    for k in range(_library.LEAST_POWER, _library.MOST_POWER + 1):
        power = 10 ** abs(k)
        bits = power.bit_length()
        above, below = (power << 128, 1 << bits) if k >= 0 else (1 << 127 + bits, power)
        table += (-(-above // below)).to_bytes(16, "little")
    return _ffi.from_buffer("uint64_t[]", table)


class Printed(NamedTuple):
    text: pa.Buffer
    offsets: Array  # Where each value's text starts, and where the last one ends.
    last_member_bytes: int  # Of the last record's last member, with what follows it.


class Printable:
    """A column of `count` values, whose text takes at most `most_bytes`."""

    def __init__(
        self,
        kind: int,
        count: int,
        most_bytes: int,
        is_json: bool,
        valid: Array | None,
        values: Any = None,
        offsets: Array | None = None,
        children: Sequence["Printable"] = (),
    ) -> None:
        self.count = count
        self.most_bytes = most_bytes + (0 if valid is None else count * _NULL_BYTES)
        self.most_bytes += sum(child.most_bytes for child in children)
        pointers = [
            _ffi.NULL if data is None else _ffi.from_buffer(f"{c_type}[]", data)
            for c_type, data in (("uint8_t", valid), ("char", values), ("int64_t", offsets))
        ]
        pointers.append(_ffi.new("Node*[]", [child._node for child in children]))
        self._node: Any = _ffi.new("Node*", (kind, is_json, *pointers, len(children)))
        self._kept_alive = pointers, children

    def printed(self) -> Printed:
        # The part of the buffer that stays unused is never touched, and so takes no memory.
        room = pa.allocate_buffer(self.most_bytes + _library.SPARE_BYTES)
        offsets = np.zeros(self.count + 1, np.int64)
        out, ends = _ffi.from_buffer(room), _ffi.from_buffer("int64_t[]", offsets[1:])
        last = _library.print_values(out, ends, self._node, self.count, _powers_of_ten())
        return Printed(room[: offsets[-1]], offsets, last)

    def texts(self, valid: Array | None = None) -> pa.Array:
        text, offsets, _ = self.printed()
        parts = [buffers.bitmap(valid), pa.py_buffer(offsets), text]
        return pa.Array.from_buffers(pa.large_string(), self.count, parts)


def numbers(array: pa.Array, is_json: bool) -> Printable:
    """Numbers or booleans. A float gets the fewest digits that identify it."""
    values = buffers.to_numpy(array)
    kind, dtype, longest = _NUMBERS[values.dtype.str[1:]]
    values, valid = values.astype(dtype, copy=False), buffers.validity(array)
    return Printable(kind, len(array), len(array) * longest, is_json, valid, values)


def texts(array: pa.Array, is_json: bool, in_quotes: bool = False) -> Printable:
    """Texts as they are, or `in_quotes` as JSON's strings."""
    offsets, data = buffers.text_bytes(array)
    kind, size = _library.VERBATIM, int(offsets[-1] - offsets[0])
    if in_quotes:
        array.validate(full=True)
        kind, size = _library.STRING, _ESCAPE_BYTES * size + len('""') * len(array)
    return Printable(kind, len(array), size, is_json, buffers.validity(array), data, offsets)


def lists(level: Level, entries: Printable) -> Printable:
    count = len(level.offsets) - 1
    size = len("[]") * count + len(",") * entries.count
    return Printable(_library.LIST, count, size, True, level.valid, None, level.offsets, [entries])


def records(
    around: Sequence[str], members: Sequence[Printable], count: int, valid: Array | None = None
) -> Printable:
    """`around` has the text before each member, and the text after the last."""
    offsets, data = buffers.text_bytes(buffers.from_texts(around))
    size = count * int(offsets[-1])
    return Printable(_library.RECORD, count, size, True, valid, data, offsets, members)


def cells(content: Printable, valid: Array | None, quoted_for: str | None) -> Printable:
    """Cells of CSV, which are empty where they are not `valid`. A cell is put in quotes if it is
    blank, starts with a quote, or holds a character of `quoted_for`. With None, no cell is."""
    if quoted_for is None:
        return texts(content.texts(valid), is_json=False)
    flags = np.zeros(256, np.uint8)
    flags[list(quoted_for.encode())] = 1
    size = content.most_bytes + len('""') * content.count
    return Printable(_library.CELL, content.count, size, False, valid, flags, None, [content])
