"""How a column stores its sequences, and the way from that layout to a Nest and back."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, to_host
from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import anatomy, peel, refill
from seqtool.arrow.nest import Level, Nest, without_hidden
from seqtool.errors import DataError, UsageError, refuse_rows
from seqtool.layouts.columns import (
    LABELS,
    NUMBERS,
    OTHER,
    Role,
    find_column,
    listing,
    named_companions,
    recorded,
    sequence_columns,
)
from seqtool.layouts.companions import (
    Refuse,
    by_lengths,
    by_offsets,
    by_shape,
    by_width,
    read_companion,
)
from seqtool.layouts.scaled import Scheme, by_scale, stored_scheme


class LayoutOptions(NamedTuple):
    """What the user said. A companion of "none" is not looked for."""

    offsets: str | None = None
    lengths: str | None = None
    shape: str | None = None
    width: int | None = None


class Companion(NamedTuple):
    kind: str  # "shape", "lengths", "offsets" or "scale"
    name: str
    option: str
    guessed: bool


class Column(NamedTuple):
    """One batch of a column: `nest` holds its sequences, `stored` everything that it stores."""

    type: pa.DataType
    stored: Nest
    nest: Nest
    stored_steps: Offsets  # Each row's steps, with its padding and over all its sequences.

    def with_nulls(self, valid: Array | None) -> Column:
        """Allowed to hold nulls, and with one wherever its sequences' value is not valid."""
        levels = tuple(level._replace(entry=None) for level in self.stored.levels)
        whole = self.stored.valid
        if valid is not None:
            whole = np.ones(len(self.stored.values), bool) if whole is None else whole.copy()
            whole[slice(None) if self.nest.origin is None else self.nest.origin] &= valid
        return self._replace(stored=self.stored._replace(levels=levels, valid=whole))

    def like(self, values: Array, keep_padding: bool = True) -> pa.Array:
        """The column as it is stored, with these values in the place of its sequences' own."""
        values = to_host(values).ravel()
        if self.nest.origin is not None:
            padding = self.stored.values if keep_padding else np.zeros(len(self.nest.origin), "i1")
            with np.errstate(over="ignore"):
                whole = padding.astype(values.dtype)
            whole[self.nest.origin] = values
            values = whole
        return refill(self.stored, self.type, values)


_APPLY = {
    "shape": by_shape,
    "lengths": by_lengths,
    "offsets": by_offsets,
}
_COMPANION_DEPTHS = {"shape": (1,), "lengths": (0, 1), "offsets": (1, 2)}
_COMPANION_FORMS = {
    "shape": "lists [frames, classes]",
    "lengths": "a number a row, or a list of ones and zeros",
    "offsets": "lists of integers",
}


@dataclass(frozen=True)
class Layout:
    field: pa.Field
    companions: tuple[Companion, ...] = ()  # In the order in which they apply.
    width: int | None = None
    scheme: Scheme | None = None  # Of a quantized column, which is read as floats.
    dequantize_on: Mapping[str, Any] = dataclasses.field(
        default_factory=lambda: {"device": "cpu", "threads": 1}
    )

    @property
    def name(self) -> str:
        return str(self.field.name)

    @property
    def columns(self) -> list[str]:
        return [self.name, *(companion.name for companion in self.companions)]

    def companion(self, kind: str) -> str | None:
        return next((each.name for each in self.companions if each.kind == kind), None)

    @property
    def sequence_depth(self) -> int:
        """The depth of the lists whose entries are steps: offsets put them under the rows."""
        return int(self.companion("offsets") is not None)

    @property
    def step_depth(self) -> int:
        """The levels of lists in the column once it is shaped, without those that offsets add."""
        shaped = self.width is not None or self.companion("shape") is not None
        return max(1, anatomy(self.field.type)[0]) + shaped

    @property
    def is_plain(self) -> bool:
        return not self.companions and self.width is None

    @property
    def is_blank(self) -> bool:
        """Whether the writer saw no value, and so could not tell the type or the depth."""
        return bool(pa.types.is_null(anatomy(self.field.type)[1]))

    def notes(self) -> list[str]:
        return [
            f"reading {self.name!r} with {each.name!r} as its {each.kind} "
            f"(found by its name; see {each.option})"
            for each in self.companions
            if each.guessed
        ]

    def record(self, *kinds: str) -> dict[str, str]:
        """Field metadata for a result that only those kinds of companion describe."""
        noted = {f"seqtool.{companion.kind}": "" for companion in self.companions}
        noted.pop("seqtool.scale", None)
        noted |= {f"seqtool.{c.kind}": c.name for c in self.companions if c.kind in kinds}
        if self.width is not None and "shape" in kinds:
            noted["seqtool.width"] = str(self.width)
        return noted

    def record_per_sequence(self) -> dict[str, str]:
        """Field metadata for a result with an entry for each sequence."""
        return self.record() | {"seqtool.per": "sequence"} if self.companion("offsets") else {}

    def _refuser(self, companion: Companion | None) -> Refuse:
        source = "" if companion is None else f" (by column {companion.name!r})"

        def refuse(rows: Array, cause: Callable[[int], str]) -> None:
            refuse_rows(rows, lambda row: cause(row) + source, self.name)

        return refuse

    def read(self, batch: pa.RecordBatch, least_depth: int = 1) -> Column:
        """A blank column is given `least_depth` levels of lists."""
        array = batch.column(self.name)
        stored = peel(array)
        missing = least_depth - len(stored.levels) - (self.step_depth > max(1, len(stored.levels)))
        for _ in range(missing if self.is_blank else 0):
            empty = Level(np.zeros(len(stored.values) + 1, np.int64), stored.valid)
            stored = Nest((*stored.levels, empty), stored.values[:0])
        nest = without_hidden(stored)
        if self.width is not None:
            nest = by_width(nest, self.width, self._refuser(None))
        stored_steps = nest.levels[0].lengths
        for each in self.companions:
            describing, refuse = batch.column(each.name), self._refuser(each)
            if each.kind == "scale" and self.scheme is not None:
                scales = without_hidden(peel(describing))
                scales.refuse_nulls(0, each.name)
                depth = self.sequence_depth
                nest = by_scale(nest, scales, self.scheme, depth, self.dequantize_on, refuse)
                continue
            described = read_companion(describing, each.name)
            # A column of type null has just refused all its rows, so this batch has none.
            if not pa.types.is_null(describing.type):
                nest = _APPLY[each.kind](nest, described, refuse)
            if each.kind == "shape":
                stored_steps = nest.levels[0].lengths
        return Column(array.type, stored, nest, stored_steps)

    @property
    def may_be_one_wide(self) -> bool:
        """Whether steps that are lists of one number stand for that number, as in Paddle's [N, 1].
        Elsewhere, lists within lists are sequences of their own."""
        if self.step_depth < 2:
            return False
        innermost = peel(pa.nulls(0, self.field.type)).levels[-1:]
        fixed_at_one = any(level.size == 1 for level in innermost) or self.width == 1
        return fixed_at_one or self.companion("offsets") is not None

    def read_ids(self, batch: pa.RecordBatch) -> Nest:
        """Sequences of one number a step, without nulls. Ids of shape [N, 1] are N steps."""
        nest = self.read(batch).nest
        if self.may_be_one_wide:
            nest.refuse_nulls(len(nest.levels) - 1, self.name)
            if nest.levels[-1].size not in (None, 1):
                raise DataError(
                    f"column {self.name!r} has {nest.levels[-1].size} ids a step, not 1"
                )
            nest = nest.as_steps(1, self.name)
            return nest._replace(values=nest.values.ravel())
        nest.refuse_nulls(len(nest.levels), self.name)
        return nest


def _can_describe(type_: pa.DataType, kind: str) -> bool:
    depth, leaf = anatomy(type_)
    is_mask = kind == "lengths" and depth == 1 and pa.types.is_boolean(leaf)
    holds_numbers = is_number(leaf) or pa.types.is_null(leaf) or is_mask
    return (depth in _COMPANION_DEPTHS[kind] and holds_numbers) or pa.types.is_null(type_)


def _refuse_regrouped(companion: pa.Field, column: str) -> None:
    if recorded(companion, "per") == "sequence":
        raise DataError(
            f"{column!r} and {companion.name!r} hold several sequences a row, each with a layout "
            "of its own; pipe the table through seqtool pack first"
        )


def _companion(
    schema: pa.Schema, column: str, kind: str, given: str | None, role: Role
) -> Companion | None:
    option = role.companion_option(kind)
    if given == "none":
        return None
    names = named_companions(schema, column, kind, role) if given is None else [given]
    if not names:
        return None
    if len(names) > 1:
        raise UsageError(f"say which is the {kind} of {column!r} with {option}: {listing(names)}")
    if given is None and schema.get_field_index(names[0]) < 0:
        fitting = [f.name for f in schema if f.name != column and _can_describe(f.type, kind)]
        renamed = f", or if it was renamed, say which with {option}: {listing(fitting)}"
        raise DataError(
            f"column {column!r} was written beside its {kind} {names[0]!r}, which is gone; "
            f"use a file that still has it{renamed if fitting else ''}"
        )
    field = find_column(schema, names[0], option)
    _refuse_regrouped(field, column)
    if not _can_describe(field.type, kind):
        unrelated = f"; only if {column!r} has no {kind} at all, give {option} none"
        raise DataError(
            f"column {field.name!r} holds {field.type}, which cannot be the {kind} of {column!r}; "
            f"save it as {_COMPANION_FORMS[kind]}{unrelated if given is None else ''}"
        )
    was_recorded = recorded(schema.field(column), kind) is not None
    return Companion(kind, names[0], option, guessed=given is None and not was_recorded)


def find_layout(schema: pa.Schema, column: str, role: Role, options: LayoutOptions) -> Layout:
    field = schema.field(column)
    width, shape = options.width, options.shape
    if width is not None and shape not in (None, "none"):
        raise UsageError("give --shape or --width, not both")
    if anatomy(field.type)[0] > 1:
        if width is not None or shape not in (None, "none"):
            raise UsageError(f"--shape and --width are for flat lists; {column!r} is {field.type}")
        shape = "none"
    elif width is not None or role.is_labels:
        shape = "none"
    elif shape is None and (noted := recorded(field, "width")):
        width = int(noted)
    given = {"shape": shape, "lengths": options.lengths, "offsets": options.offsets}
    found = (_companion(schema, column, kind, name, role) for kind, name in given.items())
    companions = [each for each in found if each]
    if scheme := stored_scheme(schema, column):
        scale = recorded(field, "scale")
        if scale is None or scale not in schema.names:
            raise DataError(f"column {column!r} is quantized, and its scale {scale!r} is gone")
        _refuse_regrouped(schema.field(scale), column)
        companions.append(Companion("scale", scale, "", guessed=False))
    return Layout(field, tuple(companions), width, scheme)


def side_layout(schema: pa.Schema, column: str, options: LayoutOptions) -> Layout:
    """Of a column other than the main one. Of the options, only a "none" holds for it too."""
    role = LABELS if column in LABELS.usual_names else OTHER
    offsets, lengths, shape = ("none" if given == "none" else None for given in options[:3])
    return find_layout(schema, column, role, LayoutOptions(offsets, lengths, shape))


def all_layouts(schema: pa.Schema, main: str | None, options: LayoutOptions) -> dict[str, Layout]:
    """Every sequence column's layout. The options, and names such as `offsets`, are `main`'s."""
    layouts = {} if main is None else {main: find_layout(schema, main, NUMBERS, options)}
    taken = [name for layout in layouts.values() for name in layout.columns]
    for name in sequence_columns(schema):
        if name not in taken and recorded(schema.field(name), "per") != "sequence":
            layouts[name] = side_layout(schema, name, options)
    return layouts
