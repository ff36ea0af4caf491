"""Thrift's compact protocol, as far as Parquet's footer needs it.

A struct is a dict from field number to (type, value), so that unknown fields are preserved.
A list is (element type, elements).
A struct or list that is already encoded may be given as bytes.
"""

from typing import Any, TypeAlias

Struct: TypeAlias = dict[int, tuple[int, Any]]

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_BYTES = [bytes([n]) for n in range(256)]
_FIXED_SIZES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}
# The errors raised by decoding damaged bytes, or by using a struct that was decoded from them.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def i32(number: int) -> tuple[int, int]:
    return I32, int(number)


def i64(number: int) -> tuple[int, int]:
    return I64, int(number)


def structs(elements: list[Any]) -> tuple[int, Any]:
    return LIST, (STRUCT, elements)


def items(struct: Struct, number: int) -> list[Any]:
    """The elements of a field that is a list."""
    elements: list[Any] = struct[number][1][1]
    return elements


class Decoder:
    def __init__(self, data: bytes) -> None:
        self._data, self.position = data, 0

    def _take(self, count: int) -> bytes:
        self.position += count
        if self.position > len(self._data):
            raise IndexError
        return self._data[self.position - count : self.position]

    def _byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def unsigned(self) -> int:
        number = shift = 0
        while (byte := self._data[self.position]) & 0x80:
            number |= (byte & 0x7F) << shift
            shift += 7
            self.position += 1
        self.position += 1
        return number | byte << shift

    def _value(self, type_: int) -> Any:
        if type_ in (I16, I32, I64):
            folded = self.unsigned()
            return (folded >> 1) ^ -(folded & 1)
        if type_ == STRUCT:
            return self.struct()
        if type_ in (LIST, SET):
            count, element = divmod(self._byte(), 16)
            count = self.unsigned() if count == 15 else count
            return element, [self._value(element) for _ in range(count)]
        if type_ == BINARY:
            return self._take(self.unsigned())
        return self._take(_FIXED_SIZES[type_])

    def struct(self, last_field: int | None = None) -> Struct:
        fields: Struct = {}
        number = 0
        while number != last_field and (header := self._byte()):
            step, type_ = divmod(header, 16)
            number = number + step if step else self._value(I16)
            # A boolean field's value is its type.
            fields[number] = type_, b"" if type_ in (TRUE, FALSE) else self._value(type_)
        return fields


def varint(number: int) -> bytes:
    if number <= 0x7F:
        return _BYTES[number]
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def _value(type_: int, value: Any) -> bytes:
    if type_ in (I16, I32, I64):
        return varint((value << 1) ^ (value >> 63))
    if type_ == BINARY:
        return varint(len(value)) + bytes(value)
    if isinstance(value, bytes):
        return value
    if type_ == STRUCT:
        return encode(value)
    element, items = value
    header = bytes([min(len(items), 15) << 4 | element])
    count = varint(len(items)) if len(items) >= 15 else b""
    return header + count + b"".join(_value(element, item) for item in items)


def encode(struct: Struct) -> bytes:
    out = bytearray()
    previous = 0
    for number, (type_, value) in sorted(struct.items()):
        step = number - previous
        out += _BYTES[step << 4 | type_] if step < 16 else _BYTES[type_] + _value(I16, number)
        out += _value(type_, value)
        previous = number
    return bytes(out + b"\0")
