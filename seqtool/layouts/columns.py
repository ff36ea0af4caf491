"""Which column a command means, and which columns describe it."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import pyarrow as pa

from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import anatomy
from seqtool.errors import DataError, UsageError

# A column's companions: the suffixes that find one by name, and the names that need no prefix.
SUFFIXES = {
    "offsets": ("_offsets", "__offsets"),
    "lengths": ("_len", "_length", "_lengths"),
    "shape": ("_shape",),
    "scale": (),  # Only a column that seqtool quantized has one, and names it.
}
MAIN_COMPANIONS = {
    "offsets": ("offsets", "lod"),
    "lengths": ("lengths", "input_lengths", "attention_mask"),
}
LABEL_COMPANIONS = {"lengths": ("label_lengths", "target_lengths")}


class Role(NamedTuple):
    """What a command wants a column for."""

    noun: str
    option: str
    usual_names: tuple[str, ...]
    preferred: str = "floating"  # Or "integer": what its numbers usually are.
    only_preferred: bool = False
    companions: Mapping[str, tuple[str, ...]] = MAIN_COMPANIONS
    is_labels: bool = False

    def companion_option(self, kind: str) -> str:
        return f"--label-{kind}" if self.is_labels else f"--{kind}"


_LOGIT_NAMES = ("logits", "log_probs", "emissions", "values")
TOKENS = Role("integers", "--column", ("tokens", "input_ids", "values"), "integer", True)
NUMBERS = Role("numbers", "--column", _LOGIT_NAMES)
LOGITS = Role("logits", "--logits", _LOGIT_NAMES)
LABELS = Role("labels", "--labels", ("labels", "targets"), "integer", False, LABEL_COMPANIONS, True)
OTHER = Role("numbers", "--column", (), companions={})


class LongTableError(DataError):
    """The table has one step a row. `pack_arguments` would turn it into sequences."""

    def __init__(self, message: str, pack_arguments: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.pack_arguments = pack_arguments


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def find_column(schema: pa.Schema, name: str, option: str) -> pa.Field:
    if schema.get_field_index(name) >= 0:
        return schema.field(name)
    folded = {other.casefold(): other for other in schema.names}
    near = [folded[match] for match in get_close_matches(name.casefold(), folded)]
    hint = f"did you mean {listing(near)}?" if near else f"the columns are {listing(schema.names)}"
    raise UsageError(f"{option}: there is no column {name!r}; {hint}")


def recorded(field: pa.Field, key: str) -> str | None:
    """What seqtool noted about a column when it wrote it. An empty note means "none"."""
    value: bytes | None = (field.metadata or {}).get(f"seqtool.{key}".encode())
    return None if value is None else value.decode()


def named_companions(schema: pa.Schema, column: str, kind: str, role: Role) -> list[str]:
    """The columns that describe `column` by their name, those that spell out its name first."""
    if (noted := recorded(schema.field(column), kind)) is not None:
        return [noted] if noted else []

    def present(names: Iterable[str]) -> list[str]:
        # `schema.names` would build the whole list for every look.
        return [name for name in names if name != column and schema.get_field_index(name) >= 0]

    own = present(column + suffix for suffix in SUFFIXES[kind])
    return own or present(role.companions.get(kind, ()))


def holds_sequences(type_: pa.DataType) -> bool:
    depth, leaf = anatomy(type_)
    return depth > 0 and (is_number(leaf) or pa.types.is_null(leaf))


def sequence_columns(schema: pa.Schema) -> list[str]:
    """The columns of number sequences that do not just describe another."""
    lists = [field.name for field in schema if holds_sequences(field.type)]
    describing = {
        name
        for column in lists
        for kind in SUFFIXES
        for role in (NUMBERS, LABELS)
        for name in named_companions(schema, column, kind, role)
    }
    return [name for name in lists if name not in describing]


def companions_of(schema: pa.Schema, column: str, is_main: bool = True) -> list[str]:
    """Whatever may describe one of the `sequence_columns` that a command only carries."""
    role = LABELS if column in LABELS.usual_names else NUMBERS if is_main else OTHER
    found = [name for kind in SUFFIXES for name in named_companions(schema, column, kind, role)]
    return [name for name in found if schema.get_field_index(name) >= 0]


def _is_preferred(field: pa.Field, role: Role) -> bool:
    leaf = pa.float32() if recorded(field, "quantized") else anatomy(field.type)[1]
    return bool(getattr(pa.types, f"is_{role.preferred}")(leaf) or pa.types.is_null(leaf))


def _long_table(schema: pa.Schema, values: Sequence[str]) -> LongTableError:
    """`values` are the columns that are known to hold steps, and so no ids."""
    subject = f"column {values[0]!r}" if values else "the table"
    cause = f"{subject} has one step a row, so it must be packed into sequences first"
    others = [name for name in schema.names if name not in values]
    for name in others:
        if name in MAIN_COMPANIONS["offsets"] and is_number(schema.field(name).type):
            remedy = f"seqtool pack --offsets {name}"
            return LongTableError(f"{cause}, with {remedy}", ["--offsets", name])
    if not others:
        return LongTableError(f"{cause}; add a column that says which sequence a row belongs to")
    # A name cannot tell: `item_id` may be the steps, and `ts` would make a sequence of each.
    return LongTableError(
        f"{cause}, with seqtool pack --by COL, where COL says which sequence a row belongs to "
        f"(the candidates are {listing(others, 40)})",
        ["--by", "COL"],
    )


def pick_column(schema: pa.Schema, name: str | None, role: Role, taken: Sequence[str] = ()) -> str:
    """`name` if it is given and fits; else the column with a usual name, or the only one to fit."""
    if name is not None:
        type_ = find_column(schema, name, role.option).type
        if is_number(type_) and not (lists := sequence_columns(schema)):
            raise _long_table(schema, [name])
        if is_number(type_):
            raise DataError(
                f"column {name!r} holds one number a row; the columns of sequences are "
                f"{listing(lists)}. If a row is one step, gather the steps with seqtool pack --by"
            )
        fits = holds_sequences(type_) or pa.types.is_null(type_)
        if not fits or (role.only_preferred and not _is_preferred(schema.field(name), role)):
            type_ = "quantized floats" if recorded(schema.field(name), "quantized") else type_
            raise DataError(f"column {name!r} holds {type_}, not sequences of {role.noun}")
        return name

    fitting = [column for column in sequence_columns(schema) if column not in taken]
    fitting += [f.name for f in schema if pa.types.is_null(f.type) and f.name in role.usual_names]
    preferred = [column for column in fitting if _is_preferred(schema.field(column), role)]
    if role.only_preferred:
        fitting = preferred
    usual = [column for column in fitting if column in role.usual_names]
    candidates = usual or preferred or ([] if role.is_labels else fitting)
    if not usual and not preferred:
        candidates = [column for column in candidates if column in TOKENS.usual_names] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise UsageError(f"say which column with {role.option}: {listing(candidates)}")
    steps = [f.name for f in schema if is_number(f.type) and f.name not in taken]
    if steps and not sequence_columns(schema):
        usual = [name for name in steps if name in role.usual_names]
        raise _long_table(schema, steps if len(steps) == 1 else usual)
    found = ", ".join(f"{field.name!r} ({field.type})" for field in list(schema)[:8]) or "none"
    raise DataError(f"no column holds sequences of {role.noun}; the columns are {found}")


def main_among(schema: pa.Schema, names: Sequence[str]) -> str | None:
    """The column that a name such as `attention_mask` or `lod` most likely describes."""
    numbers = [name for name in names if holds_sequences(schema.field(name).type)]
    usual = [name for name in numbers if name in (*_LOGIT_NAMES, *TOKENS.usual_names)]
    return next(iter(usual or numbers), None)


def noting(field: pa.Field, **notes: str) -> pa.Field:
    """The field with these as seqtool's only notes."""
    others = {k: v for k, v in (field.metadata or {}).items() if not k.startswith(b"seqtool.")}
    return field.with_metadata(others | {f"seqtool.{key}": note for key, note in notes.items()})


def with_per(field: pa.Field, per: str | None) -> pa.Field:
    """The field with its other notes, and this for what an entry stands for."""
    others = {k: v for k, v in (field.metadata or {}).items() if k != b"seqtool.per"}
    return field.with_metadata(others if per is None else others | {"seqtool.per": per})
