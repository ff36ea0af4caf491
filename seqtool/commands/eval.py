from dataclasses import dataclass
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.lists import anatomy
from seqtool.arrow.nest import Nest
from seqtool.commands.options import Placement, Shared, layout_options, table_command
from seqtool.errors import DataError, UsageError, refuse_rows
from seqtool.layouts.columns import NUMBERS, find_column, holds_sequences
from seqtool.layouts.companions import sequences_of
from seqtool.layouts.layout import Layout, LayoutOptions, find_layout
from seqtool.ops.dispatch import target_for
from seqtool.ops.evaluate import explain, run_mixed
from seqtool.ops.expression import Statement, parse
from seqtool.run.bad_rows import on_present_rows
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, Transform


def _refuse_other_shape(nest: Nest, name: str, model: Nest, model_name: str) -> None:
    for depth, (own, expected) in enumerate(zip(nest.levels, model.levels, strict=True)):
        odd = np.flatnonzero(own.lengths != expected.lengths)
        rows = nest.rows_of(depth, odd)

        def cause(row: int, depth: int = depth, odd: Array = odd, rows: Array = rows) -> str:
            at = odd[np.searchsorted(rows, row)]
            lengths = [each.levels[depth].lengths[at] for each in (nest, model)]
            return f"it has a length of {lengths[0]} where {model_name!r} has {lengths[1]}"

        refuse_rows(np.unique(rows), cause, name)


@dataclass(frozen=True)
class Assignment:
    """One statement. Its result is stored as its first ragged operand is."""

    statement: Statement
    layouts: tuple[Layout, ...]
    on: Placement

    def _compute(self, batch: pa.RecordBatch) -> pa.Array:
        columns = {layout.name: layout.read(batch) for layout in self.layouts}
        model_name, model = next(iter(columns.items()), ("", None))
        inputs = []
        for name in self.statement.inputs:
            if model is not None and name in columns:
                _refuse_other_shape(columns[name].nest, name, model.nest, model_name)
                inputs.append(columns[name].nest.values)
            else:
                numbers = buffers.to_numpy(batch.column(name))
                repeats = 1 if model is None else sequences_of(model.nest, 0).lengths
                inputs.append(np.repeat(numbers, repeats))
        values = run_mixed(self.statement.graph, target_for(**self.on), inputs)
        if model is None:
            return buffers.from_numpy(values)
        for other in list(columns.values())[1:]:
            model = model.with_nulls(other.nest.valid)
        return model.like(values)

    def assign(self, batch: pa.RecordBatch, result: Result) -> pa.RecordBatch:
        # Only this statement's own null operands make its result null.
        column = on_present_rows(self._compute, batch, self.statement.inputs)
        field = pa.field(result.name, column.type, metadata=dict(result.notes))
        if result.name in batch.schema.names:
            batch = batch.drop_columns(result.name)
        return batch.append_column(field, column)


@dataclass(frozen=True)
class Evaluate(Transform):
    layouts: tuple[Layout, ...]
    results: tuple[Result, ...]
    steps: tuple[tuple[Assignment, Result], ...]
    columns: tuple[str, ...]

    @property
    def required(self) -> list[str]:
        return []

    @property
    def reads(self) -> list[str]:
        return list(self.columns)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        for assignment, result in self.steps:
            batch = assignment.assign(batch, result)
        return Outcome([batch.column(result.name) for result in self.results])


def _assignment(
    statement: Statement, schema: pa.Schema, options: LayoutOptions, on: Placement
) -> Assignment:
    layouts = []
    for name in statement.inputs:
        type_ = find_column(schema, name, "the expression").type
        if holds_sequences(type_):
            layouts.append(find_layout(schema, name, NUMBERS, options))
        elif not (buffers.is_number(type_) or pa.types.is_null(type_)):
            raise DataError(f"column {name!r} holds {type_}, not numbers or sequences of them")
    depths = {layout.step_depth + layout.sequence_depth: layout for layout in layouts}
    if len(depths) > 1:
        names = " and ".join(repr(layout.name) for layout in depths.values())
        raise DataError(
            f"{names} are not nested alike; --offsets and --width apply to all operands"
        )
    return Assignment(statement, tuple(layouts), on)


def _plan(
    statements: list[Statement],
    options: LayoutOptions,
    on: Placement,
    explaining: bool,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    trial = buffers.no_rows(schema)
    steps, explanations = [], []
    results: dict[str, Result] = {}
    layouts: dict[str, Layout] = {}
    reads: list[str] = []
    for statement in statements:
        assignment, name = _assignment(statement, trial.schema, options, on), str(statement.target)
        own = assignment.layouts
        layouts |= {layout.name: layout for layout in own if layout.name not in results}
        used = [*statement.inputs, *(column for layout in own for column in layout.columns)]
        reads += [column for column in used if column not in results]
        results[name] = Result.shaped_as(own[0], name, True) if own else Result(name, True)
        steps.append((assignment, results[name]))
        trial = assignment.assign(trial, results[name])
        dtype = np.dtype(buffers.numpy_type(anatomy(trial.column(name).type)[1]))
        explanations.append(f"{name} = {explain(statement.graph, target_for(**on), dtype)}")
    transform = Evaluate(
        tuple(layouts.values()), tuple(results.values()), tuple(steps), tuple(reads)
    )
    plan = RowPlan(transform, schema, carry)
    plan.notes = [*plan.notes, *explanations * explaining]
    return plan


@table_command("eval")
@click.argument("expression")
@click.option("--explain", "explaining", is_flag=True, help="Say which kernels are chosen.")
@layout_options
def command(shared: Shared, expression: str, explaining: bool, layout: LayoutOptions) -> Planner:
    """Assign columns from an EXPRESSION over ragged columns of equal shape.

    It may use + - * /, numbers, relu, sigmoid, tanh, exp and identity. A plain number column gives
    one value a row. Statements are separated by `;`, and col("a name") reads any column.

    \b
    Example:
      seqtool eval 'y = relu(a + b) * 0.5; z = y / weight' in.parquet -o out.parquet
    """
    *earlier, last = parse(expression)
    if (last.target is None) == (shared.name is None) or any(not each.target for each in earlier):
        raise UsageError(
            "name each result once: write NAME = EXPRESSION, or give --as for the last"
        )
    statements = [*earlier, last._replace(target=last.target or shared.name)]
    return partial(_plan, statements, layout, shared.on, explaining)
