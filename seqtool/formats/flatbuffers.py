"""What pyarrow does not tell of Arrow's metadata. It has verified these bytes by then."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from seqtool.errors import DataError

# The slots of a footer, a message, a schema, a field and an integer type.
FOOTER_SCHEMA, FOOTER_DICTIONARIES, FOOTER_BATCHES, MESSAGE_SCHEMA, _FIELDS = 1, 2, 3, 2, 1
_NAME, _KIND, _TYPE, _CHILDREN, _BITS = 0, 2, 3, 5, 0
_INTEGER_KIND = 2


class Place(NamedTuple):
    data: bytes
    at: int = 0

    def number(self, code: str, distance: int = 0) -> int:
        return int(struct.unpack_from(f"<{code}", self.data, self.at + distance)[0])

    def target(self) -> "Place":
        return Place(self.data, self.at + self.number("I"))

    def slot(self, index: int) -> "Place":
        """Of the table that this points to. One that is left out holds 0."""
        table = self.target()
        slots = Place(self.data, table.at - table.number("i"))
        distance = 4 + 2 * index < slots.number("H") and slots.number("H", 4 + 2 * index)
        return Place(self.data, table.at + distance) if distance else Place(bytes(4))

    def items(self, size: int) -> list["Place"]:
        """Of the vector that this points to."""
        vector = self.target()
        return [Place(self.data, vector.at + 4 + size * i) for i in range(vector.number("I"))]


def _has_int128(field: Place) -> bool:
    if field.slot(_KIND).number("B") == _INTEGER_KIND:
        return field.slot(_TYPE).slot(_BITS).number("i") == 128
    return any(map(_has_int128, field.slot(_CHILDREN).items(4)))


@contextmanager
def naming_int128(metadata: Callable[[], bytes], schema_slot: int) -> Iterator[None]:
    """pyarrow refuses a whole schema for one such column, which Polars can write."""
    try:
        yield
    except pa.ArrowNotImplementedError:
        fields = Place(metadata()).slot(schema_slot).slot(_FIELDS).items(4)
        for field in filter(_has_int128, fields):
            name = bytes(byte.number("B") for byte in field.slot(_NAME).items(1)).decode()
            raise DataError(
                f"column {name!r} holds 128-bit integers, which Arrow lacks",
                "cast it to a decimal or to text in the program that wrote it",
            ) from None
        raise
