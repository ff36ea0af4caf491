"""Determines a column's layout from the options, its metadata and the other columns' names."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import pyarrow as pa

from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.errors import DataError, UsageError, check_count, quoted_list
from seqtool.layouts.columns import (
    MASK,
    NUMBERS,
    USUAL_NAMES,
    ColumnRole,
    find_column,
    named_companions,
    own_companions,
    pick_column,
    sequence_columns,
    side_role,
)
from seqtool.layouts.layout import Companion, Layout
from seqtool.layouts.masks import MaskCheck
from seqtool.layouts.metadata import get_metadata
from seqtool.layouts.quantized import stored_scheme

# For each kind of companion: the list depths that it may have, and how a message describes them.
_COMPANION_FORMS = {
    "shape": ((1,), "lists [frames, classes]"),
    "lengths": ((0, 1), "a number per row, or a list of ones and zeros"),
    "offsets": ((1, 2), "lists of integers"),
    "sequence_lengths": ((1,), "lists of integers"),
}


class SequenceLengths(str):
    """A `lengths=` column name, marked because its rows hold sequence lengths and not a mask."""


def may_be_mask_or_lengths(field: pa.Field) -> bool:
    """Whether the name and type of a `lengths=` list leave open if it is a mask or lengths."""
    is_named = "len" in field.name.lower() or "mask" in field.name.lower()
    return list_depth(field.type) == 1 and not is_named and leaf_type(field.type) != pa.bool_()


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """Options that describe how a column stores its sequences.

    offsets: The column that holds the offsets of each row's sequences, or "none". By default it
        is found from seqtool's metadata or by a usual name, such as "offsets" or "cu_seqlens".
        "none" turns that search off.
    lengths: The column that holds each padded row's length, its mask of ones and zeros, or the
        lengths of the row's sequences, or "none". By default it is found from the metadata or by
        a usual name, such as "lengths" or "attention_mask". "none" turns that search off.
    shape: The column that holds [frames, classes] for each row whose frames are stored as one
        flat list, or "none". By default it is found from the metadata or by its name, such as
        "logits_shape" for "logits". "none" turns that search off.
    width: The number of values in each frame, where a row's frames are stored as one flat list.
        Give either this or a `shape` column, not both.
    """

    offsets: str | None = None
    lengths: str | None = None
    shape: str | None = None
    width: int | None = None

    @property
    def gives_layout(self) -> bool:
        return any((self.offsets, self.lengths, self.shape, self.width))

    @property
    def named_companions(self) -> list[str]:
        return [name for name in (self.offsets, self.lengths, self.shape) if name]


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(LayoutOptions):
    """Options that choose the column to work on, and describe how it stores its sequences.

    column: The column that holds the sequences. By default it is the column with a usual name,
        such as "tokens" or "logits", or else the only column that fits.
    """

    column: str | None = None

    def main_layout(self, schema: pa.Schema, role: ColumnRole) -> Layout:
        return pick_layout(schema, self.column, role, self)


def _can_describe(type_: pa.DataType, kind: str) -> bool:
    depth, leaf = list_depth(type_), leaf_type(type_)
    is_mask = kind == "lengths" and depth == 1 and pa.types.is_boolean(leaf)
    holds_numbers = is_number(leaf) or pa.types.is_null(leaf) or is_mask
    return (depth in _COMPANION_FORMS[kind][0] and holds_numbers) or pa.types.is_null(type_)


def _refuse_regrouped(companion: pa.Field, column: str) -> None:
    if get_metadata(companion, "per") == "sequence":
        raise DataError(
            f"{column!r} and {companion.name!r} hold several sequences per row, each with a layout "
            "of its own",
            "put the table through `Pack()` first",
        )


def _companion(
    schema: pa.Schema, column: str, kind: str, given: str | None, role: ColumnRole
) -> Companion | None:
    option = role.option_prefix + kind.removeprefix("sequence_")
    names = named_companions(schema, column, kind, role) if given is None else [given]
    if given == "none" or not names:
        return None
    noun = kind.replace("_", " ")
    if len(names) > 1:
        remedy = f"say which with `{option}=`: {quoted_list(names)}"
        raise UsageError(f"several columns may be the {noun} of {column!r}", remedy)
    if given is None and schema.get_field_index(names[0]) < 0:
        fitting = [f.name for f in schema if f.name != column and _can_describe(f.type, kind)]
        renamed = f", or if it was renamed, say which with `{option}=`: {quoted_list(fitting)}"
        raise DataError(
            f"column {column!r} was written beside its {noun} {names[0]!r}, which is gone",
            f"use a file that still has it{renamed if fitting else ''}",
        )
    field = find_column(schema, names[0], option)
    _refuse_regrouped(field, column)
    if not _can_describe(field.type, kind):
        unrelated = f"; only if {column!r} has no {noun} at all, give `{option}='none'`"
        raise DataError(
            f"column {field.name!r} holds {field.type}, which cannot be the {noun} of {column!r}",
            f"save it as {_COMPANION_FORMS[kind][1]}{unrelated if given is None else ''}",
        )
    is_guess = given is None and get_metadata(schema.field(column), kind) is None
    return Companion(kind, field.name, option if is_guess else "")


def _requested_companions(
    schema: pa.Schema, column: str, options: LayoutOptions
) -> dict[str, str | None]:
    """Maps each kind of length or offset companion to a column, "none", or None to search."""
    offsets, lengths = options.offsets, options.lengths
    if lengths is not None and schema.get_field_index(lengths) >= 0:
        is_list = list_depth(schema.field(lengths).type) > 0
        if isinstance(lengths, SequenceLengths) or (is_list and "len" in lengths.lower()):
            return {"lengths": None, "offsets": offsets or "none", "sequence_lengths": lengths}
    has_offsets = offsets not in (None, "none") or (
        offsets is None and bool(own_companions(schema, column, "offsets"))
    )
    is_settled = has_offsets or lengths == "none"
    return {
        "lengths": lengths,
        "offsets": offsets,
        "sequence_lengths": "none" if is_settled else None,
    }


def _mask_check(schema: pa.Schema, column: str, mask: str, role: ColumnRole) -> MaskCheck | None:
    if role.is_labels or mask not in NUMBERS.companions["lengths"]:
        return None
    is_float = pa.types.is_floating(leaf_type(schema.field(column).type))
    shared = MaskCheck.of(schema, column, mask, allows_any=is_float)
    if shared.owner is None:
        return shared if shared.labels == column and mask == MASK else None
    return None if shared.owner == column else shared


def find_layout(schema: pa.Schema, column: str, role: ColumnRole, options: LayoutOptions) -> Layout:
    field, width, shape = schema.field(column), options.width, options.shape
    check_count("width", width)
    names_shape = shape not in (None, "none")
    if width and names_shape:
        raise UsageError("two options describe the frames", "give `shape=` or `width=`, not both")
    is_flat = list_depth(field.type) <= 1
    if not is_flat and (width or names_shape):
        raise UsageError(f"{column!r} is {field.type}", "`shape=` and `width=` are for flat lists")
    if not is_flat or width or role.is_labels:
        shape = "none"
    elif shape is None and (stored_width := get_metadata(field, "width")):
        width = int(stored_width)
    given = {"shape": shape, **_requested_companions(schema, column, options)}
    found = [_companion(schema, column, kind, name, role) for kind, name in given.items()]
    mask_check, (shaping, lengths, *_) = None, found
    if lengths and given["lengths"] is None and not (shaping or width):
        mask_check = _mask_check(schema, column, lengths.name, role)
    if scheme := stored_scheme(schema, column):
        scale = get_metadata(field, "scale")
        if scale is None or scale not in schema.names:
            raise DataError(f"column {column!r} is quantized, and its scale {scale!r} is gone")
        _refuse_regrouped(schema.field(scale), column)
        found.append(Companion("scale", scale))
    layout = Layout(field, tuple(filter(None, found)), width, scheme, mask_check=mask_check)
    kinds = [kind for kind in ("offsets", "lengths") if getattr(options, kind) is None]
    open_options = () if layout.boundaries else tuple(role.option_prefix + kind for kind in kinds)
    return replace(layout, open_options=open_options)


def pick_layout(
    schema: pa.Schema,
    column: str | None,
    role: ColumnRole,
    options: LayoutOptions,
    taken: Collection[str | None] = (),
) -> Layout:
    """The layout of the column that the user named, or else of the one `pick_column` finds."""
    name = pick_column(schema, column, role, [*taken, *options.named_companions])
    layout = find_layout(schema, name, role, options)
    is_usual = name in (role.usual_names if role.is_labels else USUAL_NAMES)
    return layout if column is not None or is_usual else replace(layout, picked_for=role.option)


def side_layout(
    schema: pa.Schema, column: str, options: LayoutOptions, role: ColumnRole | None = None
) -> Layout:
    """The layout of a column other than the main one. Only options set to "none" apply to it."""
    given = options.offsets, options.lengths, options.shape
    offsets, lengths, shape = ("none" if name == "none" else None for name in given)
    own = LayoutOptions(offsets=offsets, lengths=lengths, shape=shape)
    return replace(find_layout(schema, column, role or side_role(column), own), open_options=())


def all_layouts(
    schema: pa.Schema,
    main: str | None,
    options: LayoutOptions,
    is_wanted: Callable[[str], bool] = lambda name: True,
) -> dict[str, Layout]:
    """The layout of every sequence column. Columns that the options name, and companions with a
    general name such as `offsets`, describe only `main`."""
    layouts = {} if main is None else {main: find_layout(schema, main, NUMBERS, options)}
    taken = [name for layout in layouts.values() for name in layout.columns]
    for name in sequence_columns(schema):
        if (
            name not in taken
            and get_metadata(schema.field(name), "per") != "sequence"
            and is_wanted(name)
        ):
            layouts[name] = side_layout(schema, name, options)
    return layouts
