"""A column's layout, from the options, its notes, and the names of the columns beside it."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.errors import DataError, UsageError, check_count, listing
from seqtool.layouts.belonging import TOKENS_LENGTHS, Witness, is_decoders, is_vector, tokens_in
from seqtool.layouts.columns import (
    NUMBERS,
    Role,
    find_column,
    named_companions,
    pick_column,
    sequence_columns,
    side_role,
)
from seqtool.layouts.layout import Companion, Layout
from seqtool.layouts.notes import note
from seqtool.layouts.scaled import stored_scheme

# Each kind of companion: the depths of list that it may have, and that in words.
_FORMS = {
    "shape": ((1,), "lists [frames, classes]"),
    "lengths": ((0, 1), "a number a row, or a list of ones and zeros"),
    "offsets": ((1, 2), "lists of integers"),
}


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """What the user said. A companion of "none" is not looked for."""

    offsets: str | None = None
    lengths: str | None = None
    shape: str | None = None
    width: int | None = None

    @property
    def gives_layout(self) -> bool:
        return any((self.offsets, self.lengths, self.shape, self.width))


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(LayoutOptions):
    column: str | None = None

    def main_layout(self, schema: pa.Schema, role: Role) -> Layout:
        return find_layout(schema, pick_column(schema, self.column, role), role, self)


def _can_describe(type_: pa.DataType, kind: str) -> bool:
    depth, leaf = list_depth(type_), leaf_type(type_)
    is_mask = kind == "lengths" and depth == 1 and pa.types.is_boolean(leaf)
    holds_numbers = is_number(leaf) or pa.types.is_null(leaf) or is_mask
    return (depth in _FORMS[kind][0] and holds_numbers) or pa.types.is_null(type_)


def _refuse_regrouped(companion: pa.Field, column: str) -> None:
    if note(companion, "per") == "sequence":
        raise DataError(
            f"{column!r} and {companion.name!r} hold several sequences a row, each with a layout "
            "of its own",
            "put the table through `Pack()` first",
        )


def _companion(
    schema: pa.Schema, column: str, kind: str, given: str | None, role: Role
) -> Companion | None:
    option = role.option_prefix + kind
    names = named_companions(schema, column, kind, role) if given is None else [given]
    if given == "none" or not names:
        return None
    if len(names) > 1:
        remedy = f"say which with `{option}=`: {listing(names)}"
        raise UsageError(f"several columns may be the {kind} of {column!r}", remedy)
    if given is None and schema.get_field_index(names[0]) < 0:
        fitting = [f.name for f in schema if f.name != column and _can_describe(f.type, kind)]
        renamed = f", or if it was renamed, say which with `{option}=`: {listing(fitting)}"
        raise DataError(
            f"column {column!r} was written beside its {kind} {names[0]!r}, which is gone",
            f"use a file that still has it{renamed if fitting else ''}",
        )
    field = find_column(schema, names[0], option)
    _refuse_regrouped(field, column)
    if not _can_describe(field.type, kind):
        unrelated = f"; only if {column!r} has no {kind} at all, give `{option}='none'`"
        raise DataError(
            f"column {field.name!r} holds {field.type}, which cannot be the {kind} of {column!r}",
            f"save it as {_FORMS[kind][1]}{unrelated if given is None else ''}",
        )
    is_guess = given is None and note(schema.field(column), kind) is None
    return Companion(kind, field.name, option if is_guess else "")


def _is_anothers(schema: pa.Schema, field: pa.Field, lengths: str, is_shaped: bool) -> bool:
    """Whether the column's name shows that a mask or lengths are the tokens' and not its own."""
    is_mask, is_general = list_depth(schema.field(lengths).type) > 0, lengths in TOKENS_LENGTHS
    if not is_mask and not (is_general and tokens_in(schema)):
        return False
    return (is_vector(field) and not is_shaped) or (is_decoders(field.name) and is_general)


def find_layout(schema: pa.Schema, column: str, role: Role, options: LayoutOptions) -> Layout:
    field, width, shape = schema.field(column), options.width, options.shape
    check_count("width", width)
    names_shape = shape not in (None, "none")
    if width and names_shape:
        raise UsageError("the frames are given twice", "give `shape=` or `width=`, not both")
    is_flat = list_depth(field.type) <= 1
    if not is_flat and (width or names_shape):
        raise UsageError(f"{column!r} is {field.type}", "`shape=` and `width=` are for flat lists")
    if not is_flat or width or role.is_labels:
        shape = "none"
    elif shape is None and (noted := note(field, "width")):
        width = int(noted)
    given = {"shape": shape, "lengths": options.lengths, "offsets": options.offsets}
    found = [_companion(schema, column, kind, name, role) for kind, name in given.items()]
    witness, (shaping, lengths, _) = None, found
    if lengths and lengths.guessed_for:
        if _is_anothers(schema, field, lengths.name, bool(shaping or width)):
            found.remove(lengths)
        elif not (shaping or width):
            witness = Witness.find(schema, column, lengths.name)
    if scheme := stored_scheme(schema, column):
        scale = note(field, "scale")
        if scale is None or scale not in schema.names:
            raise DataError(f"column {column!r} is quantized, and its scale {scale!r} is gone")
        _refuse_regrouped(schema.field(scale), column)
        found.append(Companion("scale", scale))
    return Layout(field, tuple(filter(None, found)), width, scheme, witness=witness)


def side_layout(schema: pa.Schema, column: str, options: LayoutOptions) -> Layout:
    """Of a column other than the main one. Of the options, only a "none" holds for it too."""
    given = options.offsets, options.lengths, options.shape
    offsets, lengths, shape = ("none" if name == "none" else None for name in given)
    own = LayoutOptions(offsets=offsets, lengths=lengths, shape=shape)
    return find_layout(schema, column, side_role(column), own)


def all_layouts(
    schema: pa.Schema,
    main: str | None,
    options: LayoutOptions,
    is_wanted: Callable[[str], bool] = lambda name: True,
) -> dict[str, Layout]:
    """Every sequence column's layout. The options, and names such as `offsets`, are `main`'s."""
    layouts = {} if main is None else {main: find_layout(schema, main, NUMBERS, options)}
    taken = [name for layout in layouts.values() for name in layout.columns]
    for name in sequence_columns(schema):
        if name not in taken and note(schema.field(name), "per") != "sequence" and is_wanted(name):
            layouts[name] = side_layout(schema, name, options)
    return layouts
