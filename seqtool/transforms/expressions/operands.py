"""Finds how each column of an expression stores its values, and reads it as a term."""

from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.arrow.nest import wrap
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import DataError, quoted_list
from seqtool.layouts.columns import (
    LABELS,
    LOGITS,
    MASK,
    NUMBERS,
    companions_of,
    holds_sequences,
    own_companions,
    sequence_columns,
)
from seqtool.layouts.detection import LayoutOptions, find_layout, side_layout
from seqtool.layouts.layout import Column, Layout, entry_positions
from seqtool.layouts.metadata import get_metadata
from seqtool.layouts.padding_frames import without_filler
from seqtool.ops.expressions.terms import CHANNEL, SEQUENCE, STEP, Term

# The companions of a list of texts or records. Beside lists of numbers, offsets and lengths are
# those lists', but a mask describes any list that is as long as it.
_BESIDE_NUMBERS = NUMBERS._replace(companions={"lengths": (MASK,)})
# Without lists of numbers, any offsets are this list's, but not a length like `num_frames`.
_PLAIN_LENGTHS = ("lengths", "seq_lengths", "row_lengths")
_WITHOUT_NUMBERS = NUMBERS._replace(
    companions={
        "offsets": NUMBERS.companions["offsets"],
        "lengths": (*_PLAIN_LENGTHS, MASK),
        "sequence_lengths": _PLAIN_LENGTHS,
    }
)


class Sequences(NamedTuple):
    """The layout of a list column, and the axis that each level is: sequence, step or channel."""

    layout: Layout
    axes: tuple[str, ...]
    is_per_frame: bool = False  # See `Term`.

    @classmethod
    def stored_as(cls, layout: Layout) -> "Sequences":
        axes = (STEP, *[CHANNEL] * (layout.step_depth - 1))
        return cls(layout, (SEQUENCE, *axes) if layout.sequence_depth else axes)

    @classmethod
    def found(
        cls, schema: pa.Schema, name: str, options: LayoutOptions, is_alone: bool, is_ids: bool
    ) -> "Sequences":
        """Detects the layout of column `name`. For lists of text, the options apply in full only if
        the column `is_alone`: the only list column in its expression. If it `is_ids` of a
        `gather`, the options for flat frames are not for it."""
        field, options = schema.field(name), _without_others_companions(schema, name, options)
        if is_ids and pa.types.is_integer(leaf_type(field.type)):
            options = LayoutOptions(offsets=options.offsets, lengths=options.lengths)
        if get_metadata(field, "per") == "sequence":
            axes = (SEQUENCE, STEP, *[CHANNEL] * list_depth(field.type))
            return cls(Layout(field), axes[: list_depth(field.type)])
        has_numbers = holds_sequences(field.type)
        is_main = has_numbers and not _is_transcript(schema, name)
        if is_main or (options.gives_layout and (has_numbers or is_alone)):
            return cls.stored_as(find_layout(schema, name, NUMBERS, options))
        if has_numbers or list_depth(field.type) > 1:
            return cls.stored_as(side_layout(schema, name, options))
        role = _BESIDE_NUMBERS if sequence_columns(schema) else _WITHOUT_NUMBERS
        return cls.stored_as(side_layout(schema, name, options, role))


def _without_others_companions(
    schema: pa.Schema, name: str, options: LayoutOptions
) -> LayoutOptions:
    """Drops options meant for another column: `lengths='x_len'` is not for a y that has y_len."""
    applicable: dict[str, Any] = {}
    for kind in ("offsets", "lengths"):
        given = getattr(options, kind)
        owners = [n for n in schema.names if given and given in own_companions(schema, n, kind)]
        is_others = owners and name not in owners and own_companions(schema, name, kind)
        applicable[kind] = None if is_others else given
    return LayoutOptions(**applicable, shape=options.shape, width=options.width)


def _is_transcript(schema: pa.Schema, name: str) -> bool:
    """Whether `name` is a column of labels that has its own companions or stands beside logits. A
    companion such as `input_lengths` then does not describe it. A mask may, as in a language
    model's batch, and the usual checks of masks decide that."""
    if name not in LABELS.usual_names:
        return False
    logits = set(LOGITS.usual_names).intersection(schema.names)
    if logits == {"values"}:  # These may as well be tokens.
        type_ = schema.field("values").type
        has_frames = list_depth(type_) > 1 or companions_of(schema, "values", kinds=["shape"])
        logits = logits if has_frames and not pa.types.is_integer(leaf_type(type_)) else set()
    return bool((logits and MASK not in schema.names) or companions_of(schema, name, is_main=False))


def _is_numeric(type_: pa.DataType) -> bool:
    return buffers.is_number(type_) or type_ in (pa.bool_(), pa.null())


def scalar_term(name: str, array: pa.Array) -> Term:
    """Makes a term of a column that has one value per row."""
    order = None
    if pa.types.is_dictionary(array.type) and array.type.ordered:
        order = array.dictionary.cast(buffers.without_views(array.type.value_type))
    array = unwrapped(array)
    valid, has_unknown_type = buffers.validity(array), pa.types.is_null(array.type)
    if not _is_numeric(array.type):
        return Term(name, array.cast(buffers.without_views(array.type)), valid, order=order)
    return Term(
        name, buffers.to_numpy(array), valid, has_unknown_type=has_unknown_type, order=order
    )


def list_term(sequences: Sequences, batch: pa.RecordBatch) -> tuple[Term, Column]:
    layout, name = sequences.layout, sequences.layout.name
    if _is_numeric(layout.leaf):
        column = layout.read(batch)
        if sequences.axes[-2:] == (STEP, CHANNEL) and column.nest.values.dtype.kind == "f":
            column = without_filler(column)
        term = Term(
            name, column.nest.values, column.nest.valid, has_unknown_type=layout.has_unknown_type
        )
    else:  # The layout is applied to the entries' positions.
        column, entries = layout.read_positions(batch)
        term = scalar_term(name, entries).picked(column.nest.values)
    offsets = tuple(level.offsets for level in column.nest.levels)
    term = term._replace(levels=offsets, axes=sequences.axes, is_per_frame=sequences.is_per_frame)
    if sequences.axes[-1] == CHANNEL:
        term = term._replace(
            width=column.nest.levels[-1].size, valid_lists=column.nest.levels[-1].valid
        )
    return term, column


def record_field(field: pa.Field, array: pa.Array, path: tuple[str, ...]) -> pa.Array:
    """The field at `path` of a column's records, in the same lists as the records are."""
    for name in path:
        stored, entries = entry_positions(array)
        names = [each.name for each in entries.type] if pa.types.is_struct(entries.type) else []
        if name not in names and not pa.types.is_null(entries.type):
            remedy = f"its fields are {quoted_list(names)}" if names else f"it holds {field.type}"
            raise DataError(f"column {field.name!r} has no field {name!r}", remedy)
        levels = tuple(level._replace(entry=None) for level in stored.levels)
        array = wrap(levels, entries.flatten()[names.index(name)] if names else entries)
    return array
