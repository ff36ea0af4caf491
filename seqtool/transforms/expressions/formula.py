"""Evaluates an expression on a table's columns, for `Eval`, `--where` and `cat --top`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import proxy

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.arrow.nest import Level, wrap
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import BadRowsError
from seqtool.kernels.pool import Target
from seqtool.layouts.columns import (
    LABELS,
    LOGITS,
    NUMBERS,
    companions_of,
    find_column,
    holds_sequences,
    own_companions,
)
from seqtool.layouts.detection import LayoutOptions, find_layout, side_layout
from seqtool.layouts.layout import Column, Layout, Result
from seqtool.layouts.metadata import get_metadata
from seqtool.ops.expressions.interpreter import Interpreter
from seqtool.ops.expressions.parser import REDUCTIONS, Expression
from seqtool.ops.expressions.terms import CHANNEL, SEQUENCE, STEP, Term
from seqtool.transforms.base.bad_rows import present_rows


class Sequences(NamedTuple):
    """The layout of a list column, and the axis that each level is: sequence, step or channel."""

    layout: Layout
    axes: tuple[str, ...]

    @classmethod
    def stored_as(cls, layout: Layout) -> "Sequences":
        axes = (STEP, *[CHANNEL] * (layout.step_depth - 1))
        return cls(layout, (SEQUENCE, *axes) if layout.sequence_depth else axes)

    @classmethod
    def found(
        cls, schema: pa.Schema, name: str, options: LayoutOptions, is_alone: bool
    ) -> "Sequences":
        """Detects the layout of column `name`. For lists of text, the options apply in full only if
        the column `is_alone`: the only list column in its expression."""
        field, options = schema.field(name), _without_others_companions(schema, name, options)
        if get_metadata(field, "per") == "sequence":
            axes = (SEQUENCE, STEP, *[CHANNEL] * list_depth(field.type))
            return cls(Layout(field), axes[: list_depth(field.type)])
        has_numbers = holds_sequences(field.type)
        is_main = has_numbers and not _is_transcript(schema, name)
        if not (is_main or (options.gives_layout and (has_numbers or is_alone))):
            return cls.stored_as(side_layout(schema, name, options))
        return cls.stored_as(find_layout(schema, name, NUMBERS, options))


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
    companion such as `input_lengths` then does not describe it."""
    if name not in LABELS.usual_names:
        return False
    logits = set(LOGITS.usual_names).intersection(schema.names)
    if logits == {"values"}:  # These may as well be tokens.
        type_ = schema.field("values").type
        has_frames = list_depth(type_) > 1 or companions_of(schema, "values", kinds=["shape"])
        logits = logits if has_frames and not pa.types.is_integer(leaf_type(type_)) else set()
    return bool(logits or companions_of(schema, name, is_main=False))


def _with_step_null_tests(
    part: Expression, schema: pa.Schema, is_reduced: bool = False
) -> Expression:
    """Rewrites `x is None` within a reduction so that it tests each value of the list `x`."""
    if part.op == "is_null" and is_reduced and list_depth(schema.field(part.value).type):
        return Expression("null_steps", (Expression("column", (), part.value),))
    is_reduced = is_reduced or part.op in REDUCTIONS
    return part._replace(
        operands=tuple(_with_step_null_tests(x, schema, is_reduced) for x in part.operands)
    )


def _combined_columns(part: Expression) -> list[str]:
    """The columns that `part` combines value by value, which is those outside any reduction."""
    if part.op == "column":
        return [part.value]
    return (
        []
        if part.op in REDUCTIONS
        else [n for each in part.operands for n in _combined_columns(each)]
    )


def _without_masks(part: Expression, masks: Mapping[str, str], combined: list[str]) -> Expression:
    """Replaces a mask by ones where it is combined with a column that it describes, since both lose
    their padding. `combined` lists the columns that are combined at this level."""
    if part.op == "column":
        owners = [Expression("column", (), n) for n in combined if masks.get(n) == part.value != n]
        return Expression("ones", (owners[0],)) if owners else part
    combined = _combined_columns(part.operands[0]) if part.op in REDUCTIONS else combined
    return part._replace(operands=tuple(_without_masks(x, masks, combined) for x in part.operands))


def _is_numeric(type_: pa.DataType) -> bool:
    return buffers.is_number(type_) or type_ in (pa.bool_(), pa.null())


def _scalar_term(name: str, array: pa.Array) -> Term:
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


def _read(sequences: Sequences, batch: pa.RecordBatch) -> tuple[Term, Column]:
    layout, name = sequences.layout, sequences.layout.name
    if _is_numeric(layout.leaf):
        column = layout.read(batch)
        term = Term(
            name, column.nest.values, column.nest.valid, has_unknown_type=layout.has_unknown_type
        )
    else:  # The layout is applied to the entries' positions.
        column, entries = layout.read_positions(batch)
        term = _scalar_term(name, entries).picked(column.nest.values)
    offsets = tuple(level.offsets for level in column.nest.levels)
    width = column.nest.levels[-1].size if sequences.axes[-1] == CHANNEL else None
    return term._replace(levels=offsets, axes=sequences.axes, width=width), column


class _Reading:
    """Evaluates expressions on some rows, and remembers the list columns that it has read."""

    def __init__(self, formula: "Formula", batch: pa.RecordBatch, takes_nulls: bool) -> None:
        self._formula, self._batch, self._takes_nulls = formula, batch, takes_nulls
        self.columns: dict[str, Column] = {}
        # A cycle of references would keep each batch until the garbage collector runs.
        self.interpreter = Interpreter(partial(_Reading._read, proxy(self)), formula.target)

    def _read(self, part: Expression) -> Term | None:
        name, batch = part.value, self._batch
        if part.op == "is_null":
            valid = buffers.validity(batch[name])
            return Term(name, np.zeros(len(batch), bool) if valid is None else ~valid)
        if part.op == "column" and name in self._formula.sequences:
            term, self.columns[name] = _read(self._formula.sequences[name], batch)
            return term
        if part.op == "column":
            return _scalar_term(name, batch[name])
        if part.op in ("ones", "null_steps"):
            term = self.interpreter.term(*part.operands)
            trues = np.ones(len(term.values), bool)
            if part.op == "null_steps":
                return term.with_values(~(trues if term.valid is None else term.valid), None)
            return term.with_values(trues, None)
        if part.op in REDUCTIONS and self._takes_nulls:
            term, rows, _ = self._formula.without_null_rows(part, batch)
            if len(rows) == len(batch):
                return term
            places, found = np.zeros(len(batch), np.int64), np.zeros(len(batch), bool)
            places[rows], found[rows] = np.arange(len(rows)), True
            return term.picked(places, found)
        return None


class Formula:
    """An expression bound to a schema. `known` has the columns whose layouts need no detecting."""

    def __init__(
        self,
        expression: Expression,
        schema: pa.Schema,
        options: LayoutOptions,
        target: Target,
        known: Mapping[str, Sequences],
    ) -> None:
        self.target = target
        for name in expression.names():
            find_column(schema, name)
        expression = _with_step_null_tests(expression, schema)
        lists = [n for n in expression.names(("column",)) if list_depth(schema.field(n).type)]
        self.sequences = {
            name: known.get(name) or Sequences.found(schema, name, options, len(lists) == 1)
            for name in lists
        }
        masks = {
            name: mask
            for name, (layout, axes) in self.sequences.items()
            if axes == (STEP,) and (mask := layout.companion("lengths")) in self.sequences
        }
        self._expression = expression = _without_masks(
            expression, masks, _combined_columns(expression)
        )
        layouts = [each.layout for each in self.sequences.values()]
        described = [n for x in layouts for n in x.reads if n in x.columns or n in schema.names]
        self.reads = list(dict.fromkeys([*expression.names(), *described]))
        # A trial on no rows gives the result's shape and type, and refuses what has none.
        self.trial, _, reading = self.without_null_rows(expression, buffers.empty_batch(schema))
        self.explanation = reading.interpreter.explanation()

    @property
    def fixed_layouts(self) -> list[Layout]:
        """The layouts of the columns, for a command that has no options to change them."""
        return [replace(each.layout, open_options=()) for each in self.sequences.values()]

    def without_null_rows(
        self, part: Expression, batch: pa.RecordBatch
    ) -> tuple[Term, Array, _Reading]:
        """Evaluates `part` in the rows where none of its columns is null. Also returns the rows."""
        rows = present_rows(batch, part.names(("column",)))
        reading = _Reading(self, buffers.take_rows(batch.select(self.reads), rows), False)
        try:
            return reading.interpreter.term(part), rows, reading
        except BadRowsError as bad:
            raise bad.renumbered(rows[bad.rows], bad.operand) from None

    def for_each_row(self, batch: pa.RecordBatch) -> Term:
        """Evaluates a formula with one value per row. Null rows stay, as `null or true` is true."""
        reading = _Reading(self, batch, True)
        return reading.interpreter.term(self._expression)

    def result(self, name: str, batch: pa.RecordBatch) -> Result:
        if not self.trial.axes:
            term = self.for_each_row(batch)
            if term.order is not None:
                from seqtool.ops.expressions.ordering import ranks  # Its imports are slow.

                codes = ranks(term, flat_array(term))
                return Result(name, pa.DictionaryArray.from_arrays(codes, term.order, ordered=True))
            return Result(name, flat_array(term))
        term, rows, reading = self.without_null_rows(self._expression, batch)
        column = reading.columns[term.name]
        if (
            STEP not in term.axes
            or term.kind == "O"
            or get_metadata(column.layout.field, "per") == "sequence"
        ):
            result = _as_plain_lists(name, term, column.layout)
        else:
            reduces = any(part.op in REDUCTIONS for part in self._expression.parts())
            result = _in_same_layout(name, term, column, reduces or len(reading.columns) > 1)
        return result._replace(values=buffers.spread(result.values, rows, len(batch)))


def flat_array(term: Term) -> pa.Array:
    return term.values if term.kind == "O" else buffers.from_numpy(term.values, term.valid)


def _as_plain_lists(name: str, term: Term, model: Layout) -> Result:
    *outer, innermost = term.levels
    if term.valid_lists is not None:  # Drops any values that lie under a null list.
        lengths = np.diff(innermost)
        term = term.picked(np.flatnonzero(np.repeat(term.valid_lists, lengths)))
        innermost = offsets_of(lengths * term.valid_lists)
    levels = (*map(Level, outer), Level(innermost, term.valid_lists))
    own_metadata = model.own_metadata() | ({"per": "sequence"} if term.axes[0] == SEQUENCE else {})
    return Result(name, wrap(levels, flat_array(term)), own_metadata)


def _in_same_layout(name: str, term: Term, column: Column, may_gain_nulls: bool) -> Result:
    """Makes a result of `term` that is stored in the same layout as `column`."""
    # Padding that the result's type cannot hold becomes zeros.
    keeps_padding = holds_sequences(column.layout.field.type) and (
        term.kind == "f" or (term.kind != "b" and column.stored.values.dtype.kind != "f")
    )
    if not keeps_padding:
        column = column._replace(stored=column.stored._replace(valid=None))
    if may_gain_nulls or not keeps_padding:
        column = column.with_nulls(term.valid)
    return column.same_shape(name, term.values, keeps_padding)
