"""Evaluates an expression on a table's columns, for `Eval`, `--where` and `cat --top`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from weakref import proxy

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth
from seqtool.errors import BadRowsError
from seqtool.kernels.pool import Target
from seqtool.layouts.columns import find_column
from seqtool.layouts.detection import LayoutOptions
from seqtool.layouts.layout import Column, Companion, Layout, Result
from seqtool.layouts.metadata import BOUNDARY_KINDS, MODEL_KEY, get_metadata
from seqtool.ops.expressions.interpreter import Interpreter
from seqtool.ops.expressions.parser import COLLAPSING, REDUCTIONS, Expression
from seqtool.ops.expressions.terms import CHANNEL, STEP, Term
from seqtool.transforms.base.bad_rows import present_rows
from seqtool.transforms.expressions.operands import Sequences, list_term, record_field, scalar_term
from seqtool.transforms.expressions.results import (
    as_plain_lists,
    flat_array,
    in_same_layout,
    with_other_steps,
)


def _with_fields_as_columns(
    part: Expression, schema: pa.Schema, fields: dict[str, Expression]
) -> Expression:
    """Rewrites `words.start` as a column of that name, and lists it in `fields`."""
    if part.path:
        name = ".".join([part.value, *part.path])
        while name in schema.names:
            name += " "
        fields[name] = part
        return Expression(part.op, (), name)
    operands = (_with_fields_as_columns(each, schema, fields) for each in part.operands)
    return part._replace(operands=tuple(operands))


def gathered_ids(expression: Expression) -> list[str]:
    return [
        n for part in expression.parts() if part.op == "gather" for n in part.operands[1].names()
    ]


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
    return [] if part.removes_steps else [n for x in part.operands for n in _combined_columns(x)]


def _without_masks(part: Expression, masks: Mapping[str, str], combined: list[str]) -> Expression:
    """Replaces a mask by ones where it is combined with a column that it describes, since both lose
    their padding. `combined` lists the columns that are combined at this level."""
    if part.op == "column":
        owners = [Expression("column", (), n) for n in combined if masks.get(n) == part.value != n]
        return Expression("ones", (owners[0],)) if owners else part
    if part.op == "slice":  # Or `mask[1:]` would count a step that `x[1:]` has lost.
        combined = list(masks)
    elif part.removes_steps:
        combined = _combined_columns(part.operands[0])
    return part._replace(operands=tuple(_without_masks(x, masks, combined) for x in part.operands))


class _Reading:
    """Evaluates expressions on some rows, and remembers the list columns that it has read."""

    def __init__(self, formula: "Formula", batch: pa.RecordBatch, takes_nulls: bool) -> None:
        self._formula, self.batch, self._takes_nulls = formula, batch, takes_nulls
        self.columns: dict[str, Column] = {}
        # A cycle of references would keep each batch until the garbage collector runs.
        self.interpreter = Interpreter(partial(_Reading._read, proxy(self)), formula.target)

    def _read(self, part: Expression) -> Term | None:
        name, batch = part.value, self.batch
        if part.op == "is_null":
            valid = buffers.validity(batch[name])
            return Term(name, np.zeros(len(batch), bool) if valid is None else ~valid)
        if part.op == "column" and name in self._formula.sequences:
            term, self.columns[name] = list_term(self._formula.sequences[name], batch)
            return term
        if part.op == "column":
            return scalar_term(name, batch[name])
        if part.op == "null_steps":
            term = self.interpreter.term(*part.operands)
            nulls = np.zeros(len(term.values), bool) if term.valid is None else ~term.valid
            return term.with_values(nulls, None)
        if part.op == "ones":
            term = self.interpreter.term(*part.operands)
            ones = np.ones(term.levels[0][-1], bool)
            return term.per_list(1, ones) if term.axes[1:] else term.with_values(ones, None)
        if part.op in COLLAPSING and self._takes_nulls:
            term, rows, _ = self._formula.without_null_rows(part, batch)
            if len(rows) == len(batch):
                return term
            places, found = np.zeros(len(batch), np.int64), np.zeros(len(batch), bool)
            places[rows], found[rows] = np.arange(len(rows)), True
            return term.picked(places, found)
        return None


class Formula:
    """An expression bound to a schema. `known` has the columns whose layouts need no detecting.
    `other_ids` are those that other statements give to `gather`."""

    def __init__(
        self,
        expression: Expression,
        schema: pa.Schema,
        options: LayoutOptions,
        target: Target,
        known: Mapping[str, Sequences],
        other_ids: Collection[str] = (),
    ) -> None:
        self.target = target
        for name in expression.names():
            find_column(schema, name)
        stored, self._fields = expression.names(), dict[str, Expression]()
        expression = _with_fields_as_columns(expression, schema, self._fields)
        no_rows = self._with_fields(buffers.empty_batch(schema))
        expression = _with_step_null_tests(expression, no_rows.schema)
        ids = {*other_ids, *gathered_ids(expression)}
        self.sequences = self._find_sequences(expression, no_rows.schema, options, known, ids)
        masks = {
            name: mask
            for name, (layout, axes, _) in self.sequences.items()
            if name in expression.names()
            and axes[0] == STEP
            and (mask := layout.companion("lengths")) in self.sequences
        }
        self._expression = expression = _without_masks(
            expression, masks, _combined_columns(expression)
        )
        layouts = [each.layout for each in self.sequences.values()]
        described = [n for x in layouts for n in x.reads if n in x.columns or n in schema.names]
        self.reads = [n for n in dict.fromkeys([*stored, *described]) if n not in self._fields]
        self.layouts = [layout for layout in layouts if layout.name not in self._fields]
        self.notices = [notice for layout in self.layouts for notice in layout.notices()]
        # A trial on no rows gives the result's shape and type, and refuses what has none.
        self.trial, _, reading = self.without_null_rows(expression, no_rows)
        self.explanation = reading.interpreter.explanation()

    def _with_fields(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, part in self._fields.items():
            records = batch.schema.field(part.value)
            array = record_field(records, batch[part.value], part.path)
            metadata = records.metadata if list_depth(records.type) else None
            batch = batch.append_column(pa.field(name, array.type, metadata=metadata), array)
        return batch

    def _find_sequences(
        self,
        expression: Expression,
        schema: pa.Schema,
        options: LayoutOptions,
        known: Mapping[str, Sequences],
        ids: Collection[str],
    ) -> dict[str, Sequences]:
        """A field of a list of records has the layout of that list, which is found too."""
        lists = [n for n in expression.names(("column",)) if list_depth(schema.field(n).type)]
        owners = {name: self._fields[name].value for name in lists if name in self._fields}
        owners = {n: owner for n, owner in owners.items() if list_depth(schema.field(owner).type)}
        stored = dict.fromkeys(owners.get(name, name) for name in lists)
        found = {
            n: known.get(n) or Sequences.found(schema, n, options, len(stored) == 1, n in ids)
            for n in stored
        }
        for name, owner in owners.items():
            found[name] = Sequences.stored_as(
                replace(found[owner].layout, field=schema.field(name))
            )
        return found

    @property
    def fixed_layouts(self) -> list[Layout]:
        """The layouts of the columns, for a command that has no options to change them."""
        return [replace(layout, open_options=()) for layout in self.layouts]

    def without_null_rows(
        self, part: Expression, batch: pa.RecordBatch
    ) -> tuple[Term, Array, _Reading]:
        """Evaluates `part` in the rows where none of its columns is null. Also returns the rows."""
        rows = present_rows(batch, part.names(("column",)))
        needed = batch.select([*self.reads, *self._fields])
        reading = _Reading(self, buffers.take_rows(needed, rows), False)
        try:
            return reading.interpreter.term(part), rows, reading
        except BadRowsError as bad:
            raise bad.renumbered(rows[bad.rows], bad.operand) from None

    def for_each_row(self, batch: pa.RecordBatch) -> Term:
        """Evaluates a formula with one value per row. Null rows stay, as `null or true` is true."""
        reading = _Reading(self, self._with_fields(batch), True)
        return reading.interpreter.term(self._expression)

    def results(self, name: str, batch: pa.RecordBatch) -> list[Result]:
        """The result's column, and its own offsets if it needs them."""
        if not self.trial.axes:
            term = self.for_each_row(batch)
            if term.order is not None:
                from seqtool.ops.expressions.ordering import ranks  # Its imports are slow.

                codes = ranks(term, flat_array(term))
                ordered = pa.DictionaryArray.from_arrays(codes, term.order, ordered=True)
                return [Result(name, ordered)]
            return [Result(name, flat_array(term))]
        term, rows, reading = self.without_null_rows(self._expression, self._with_fields(batch))
        column, parts = reading.columns[term.name], list(self._expression.parts())
        if self._is_plain_lists:
            results = [as_plain_lists(name, term, column.layout)]
        elif self._has_other_steps:
            results = with_other_steps(name, term, column, reading.batch, self.trial.width)
            keeps_rate = all(part.value == 1 for part in parts if part.op == "slice")
            model = get_metadata(column.layout.field, MODEL_KEY)
            if model and keeps_rate and term.axes[-1] == CHANNEL:
                own_metadata = {**results[0].own_metadata, MODEL_KEY: model}
                results[0] = results[0]._replace(own_metadata=own_metadata)
        else:
            may_gain_nulls = len(reading.columns) > 1 or any(x.op in COLLAPSING for x in parts)
            results = [in_same_layout(name, term, column, may_gain_nulls)]
        return [x._replace(values=buffers.spread(x.values, rows, len(batch))) for x in results]

    @property
    def _is_plain_lists(self) -> bool:
        field = self.sequences[self.trial.name].layout.field
        is_per_sequence = get_metadata(field, "per") == "sequence"
        return STEP not in self.trial.axes or self.trial.kind == "O" or is_per_sequence

    @property
    def _has_other_steps(self) -> bool:
        return self.trial.is_sliced or self.trial.axes != self.sequences[self.trial.name].axes

    def sequences_of(self, result: Result, known: Mapping[str, Sequences]) -> Sequences | None:
        """How a later statement must read this one's result, or None if the options apply to it
        as they do to the column that it has its layout from."""
        term = self.trial
        if not term.axes or not (
            self._is_plain_lists or self._has_other_steps or term.name in known
        ):
            return None
        kinds = [kind for kind in BOUNDARY_KINDS if result.own_metadata.get(kind)]
        companions = tuple(Companion(kind, result.own_metadata[kind]) for kind in kinds)
        return Sequences(Layout(result.field(), companions), term.axes, term.is_per_frame)
