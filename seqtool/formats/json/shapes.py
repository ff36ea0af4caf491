"""Tracks which kinds of JSON value occur at each key, and finds the Arrow type that holds them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.arrow.lists import list_level
from seqtool.errors import DataError

MAX_KEYS = 10_000
# Each key becomes a column, with a cell for every object. A block may have this many cells, and one
# more for each of its bytes.
MAX_CELLS = 5_000_000
NON_FINITE_TEXTS = ("inf", "-inf", "nan")
EXACT_IN_FLOAT = 1 << 53


class JsonShape(NamedTuple):
    """A summary of the values found at one place in the JSON, such as under one key."""

    # Maps each kind to an example, if a message needs one. Integers are "int", and may also be
    # "negative", "long" (beyond 2^53) or "unsigned". A string is "text" or a "non_finite" number.
    kinds: Mapping[str, object] = {}
    entry: "JsonShape | None" = None  # For lists: the shape of their entries.
    members: Mapping[str, "JsonShape"] = {}  # For objects: the shape under each key.
    objects: int = 0  # The largest number of objects in one block.

    @property
    def key_count(self) -> int:
        inner = (each.key_count for each in (*self.members.values(), self.entry) if each)
        return len(self.members) + sum(inner)

    @property
    def cells(self) -> int:
        inner = (each.cells for each in (*self.members.values(), self.entry) if each)
        return len(self.members) * self.objects + sum(inner)

    def type(self) -> pa.DataType:
        if self.entry:
            return pa.list_(self.entry.type())
        if "object" in self.kinds:
            return pa.struct({name: member.type() for name, member in self.members.items()})
        if _is_float(self.kinds):
            return pa.float64()
        return next((type_ for kind, type_ in _TYPES if kind in self.kinds), pa.null())


NOTHING = JsonShape()
_TYPES = [
    ("unsigned", pa.uint64()),
    ("int", pa.int64()),
    ("bool", pa.bool_()),
    ("text", pa.string()),
    ("non_finite", pa.string()),
]


def _is_float(kinds: Mapping[str, object]) -> bool:
    return "float" in kinds or ("int" in kinds and "non_finite" in kinds)


def integer_kinds(least: int, most: int) -> dict[str, object]:
    kinds: dict[str, object] = {"int": None}
    farthest = max(least, most, key=abs)
    if least < 0:
        kinds["negative"] = least
    if abs(farthest) > EXACT_IN_FLOAT:
        kinds["long"] = farthest
    if most >= 1 << 63:
        kinds["unsigned"] = most
    return kinds


def mixed_types_error(column: str, cause: object) -> DataError:
    return DataError(f"the values of column {column!r} do not fit one type: {cause}")


def refuse_clash(kinds: Mapping[str, object], column: str) -> None:
    if len(kinds) < 2:
        return
    if "list" in kinds or "object" in kinds:
        raise mixed_types_error(column, "lists or objects among other values")
    if "bool" in kinds:
        raise mixed_types_error(column, "true or false among other values")
    if "text" in kinds and ("int" in kinds or "float" in kinds):
        raise mixed_types_error(column, f"the text {kinds['text']!r} among numbers")
    if "long" in kinds and _is_float(kinds):
        raise mixed_types_error(
            column, f"{kinds['long']} is outside the integers that float64 holds exactly"
        )
    if "unsigned" in kinds and "negative" in kinds:
        raise mixed_types_error(column, f"{kinds['unsigned']} beside {kinds['negative']}")


def too_many_keys(count: int, column: str | None) -> DataError:
    owner = "its rows" if column is None else f"the objects in column {column!r}"
    return DataError(
        f"{owner} have at least {count:,} different keys, too many for each to be a column",
        'write keys that are data as a list, such as [{"key": "a", "value": 1}]',
    )


def refuse_many_keys(rows: JsonShape, block_bytes: int) -> None:
    if rows.key_count > MAX_KEYS or rows.cells > MAX_CELLS + block_bytes:
        column, worst = max(rows.members.items(), key=lambda member: member[1].key_count)
        if worst.key_count > len(rows.members):
            raise too_many_keys(worst.key_count, column)
        raise too_many_keys(len(rows.members), None)


def merged(
    a: JsonShape, b: JsonShape, count: Callable[[int, int], int] = max, column: str | None = None
) -> JsonShape:
    """The shape that covers both `a` and `b`. `count` combines their numbers of objects."""
    if not a.kinds or not b.kinds:
        return a if a.kinds else b
    kinds = {**b.kinds, **a.kinds}
    refuse_clash(kinds, column or "")
    members = dict(a.members)
    for name, member in b.members.items():
        members[name] = merged(members.get(name, NOTHING), member, count, column or name)
    entry = merged(a.entry, b.entry, count, column) if a.entry and b.entry else None
    return JsonShape(kinds, entry, members, count(a.objects, b.objects))


def shape_of(array: pa.Array) -> JsonShape:
    """The shape of a freshly parsed array. It must not be a slice, or hide values under nulls."""
    type_ = array.type
    if array.null_count == len(array):
        return NOTHING
    if pa.types.is_list(type_):
        return JsonShape({"list": None}, shape_of(array.values))
    if pa.types.is_struct(type_):
        members = {name: shape_of(array.field(index)) for index, name in enumerate(type_.names)}
        return JsonShape({"object": None}, None, members, len(array))
    if pa.types.is_boolean(type_) or pa.types.is_floating(type_):
        return JsonShape({"bool" if pa.types.is_boolean(type_) else "float": None})
    valid = buffers.validity(array)
    if pa.types.is_integer(type_):
        values = buffers.to_numpy(array)
        values = values if valid is None else values[valid]
        return JsonShape(integer_kinds(int(values.min()), int(values.max())))
    rows = range(len(array)) if valid is None else valid.nonzero()[0]
    texts = (array[row].as_py() for row in rows)
    text = next((text for text in texts if text not in NON_FINITE_TEXTS), None)
    return JsonShape({"non_finite": None} if text is None else {"text": text[:40]})


def widened(array: pa.Array, type_: pa.DataType) -> pa.Array:
    """Casts to a wider type. pyarrow's own cast damages a list of nulls within a struct."""
    if array.type == type_:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), type_)
    if pa.types.is_list(type_):
        level, entries = list_level(array)
        return level.wrap(widened(entries, type_.value_type))
    if pa.types.is_struct(type_):
        members = [member_of(array, field) for field in type_]
        valid = buffers.bitmap(buffers.validity(array))
        return pa.Array.from_buffers(type_, len(array), [valid], children=members)
    return array.cast(type_)


def member_of(records: pa.Array, field: pa.Field) -> pa.Array:
    """One member of the records, in `field`'s type. Missing keys become nulls, at any depth."""
    if (index := records.type.get_field_index(field.name)) < 0:
        return pa.nulls(len(records), field.type)
    return widened(records.field(index), field.type)
