"""One value in a few characters, for people."""

from collections.abc import Callable

import pyarrow as pa

from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import is_list, list_level
from seqtool.arrow.unwrapping import union_members, unwrapped
from seqtool.errors import printable


def _as_many_as_fit(count: int, part: Callable[[int, int], str], room: int, more: str) -> str:
    """Joins as many items as fit. `part(i, room)` is item i, and `more` stands for the rest."""
    parts: list[str] = []
    for index in range(count):
        text = part(index, room) if room > 0 else "…"
        if "…" in text or len(", ".join([*parts, text])) > room:
            break
        parts.append(text)
    else:
        return ", ".join(parts)
    while parts and len(", ".join([*parts, more])) > room:
        parts.pop()
    # If no item fits whole, the first is abbreviated, provided that some of it still shows.
    left = room - len(more) - 2
    if not parts and left > 0 and len(first := part(0, left)) <= left:
        parts = [] if first.lstrip("[{").startswith("…") else [first]
    return ", ".join([*parts, more])


def abbreviated(value: pa.Array, room: int, digits: int = 7) -> str:
    """Formats the one value of an array in `room` characters, or more to keep a number whole."""
    value = unwrapped(value)
    type_ = value.type
    if value.null_count:
        return "null"
    if pa.types.is_union(type_):
        return abbreviated(next(union_members(value))[1], room, digits)
    if is_number(type_):
        number = value[0].as_py()
        return str(number) if isinstance(number, int) else f"{float(number):.{digits}g}"
    if pa.types.is_struct(type_):
        names = list(map(printable, type_.names))

        def member(i: int, left: int) -> str:
            return f"{names[i]}: {abbreviated(value.field(i), left - len(names[i]) - 2, 4)}"

        return "{" + _as_many_as_fit(len(names), member, room - 2, "…") + "}"
    if is_list(type_):
        entries = list_level(value)[1]

        def entry(i: int, left: int) -> str:
            return abbreviated(entries[i : i + 1], left, 4)

        return f"[{_as_many_as_fit(len(entries), entry, room - 2, f'… {len(entries):,} in all')}]"
    if not (pa.types.is_string(type_) or pa.types.is_boolean(type_)):
        from seqtool.formats.text.values import scalar_texts  # Its imports are slow.

        value = scalar_texts(value)
    text = printable(str(value[0].as_py())[: max(room, 0) + 1])
    return text if len(text) <= room else text[: max(room - 1, 0)] + "…"
