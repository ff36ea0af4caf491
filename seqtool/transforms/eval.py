from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.arrow.lists import leaf_type
from seqtool.errors import BadRowsError, DataError, UsageError, refuse_rows
from seqtool.layouts.columns import NUMBERS, find_column, holds_sequences
from seqtool.layouts.detection import LayoutOptions, find_layout
from seqtool.layouts.layout import Column, Layout, Result
from seqtool.ops.dispatch import target_for
from seqtool.ops.evaluate import explain, run_mixed
from seqtool.ops.expression import Statement, parse
from seqtool.transforms.bad_rows import present_rows
from seqtool.transforms.base import Computation, Context, Plan
from seqtool.transforms.column_plan import ColumnPlan, Outcome


@dataclass(frozen=True)
class Eval(Computation, LayoutOptions):
    """Assigns columns from an expression such as `y = relu(a + b) * 0.5; z = y / weight`."""

    expression: str
    _: KW_ONLY
    explain: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.statements()

    def statements(self) -> list[Statement]:
        *earlier, last = parse(self.expression)
        if (last.target is None) == (self.as_ is None) or not all(each.target for each in earlier):
            raise UsageError(
                "each result needs one name", "write NAME = EXPRESSION, or give `as_=` for the last"
            )
        return [*earlier, last._replace(target=last.target or self.as_)]

    def plan(self, context: Context) -> Plan:
        return _Evaluation(self, context)


def _refuse_other_lengths(column: Column, model: Column, depth: int) -> None:
    own, expected = column.nest.levels[depth].lengths, model.nest.levels[depth].lengths
    odd = np.flatnonzero(own != expected)
    rows = column.nest.rows_of(depth, odd)

    def cause(row: int) -> str:
        at = odd[np.searchsorted(rows, row)]
        return f"it has a length of {own[at]} where {model.name!r} has {expected[at]}"

    refuse_rows(np.unique(rows), cause, column.name)


class _Assignment(NamedTuple):
    statement: Statement
    layouts: list[Layout]  # Of its ragged operands. The result is stored as the first is.


def _assignment(statement: Statement, schema: pa.Schema, options: LayoutOptions) -> _Assignment:
    layouts = []
    for name in statement.inputs:
        type_ = find_column(schema, name).type
        if holds_sequences(type_):
            layouts.append(find_layout(schema, name, NUMBERS, options))
        elif not (buffers.is_number(type_) or pa.types.is_null(type_)):
            raise DataError(f"column {name!r} holds {type_}, not numbers or sequences of them")
    depths = {layout.step_depth + layout.sequence_depth: layout for layout in layouts}
    if len(depths) > 1:
        names = " and ".join(repr(layout.name) for layout in depths.values())
        raise DataError(
            f"{names} are not nested alike", "`offsets=` and `width=` apply to all operands"
        )
    return _Assignment(statement, layouts)


def _with_result(batch: pa.RecordBatch, result: Result) -> pa.RecordBatch:
    if result.name in batch.schema.names:
        batch = batch.drop_columns(result.name)
    return batch.append_column(result.field(), result.values)


class _Evaluation(ColumnPlan):
    def __init__(self, options: Eval, context: Context) -> None:
        self._target = target_for(**options.placement)
        self._assignments: list[_Assignment] = []
        trial = buffers.no_rows(context.schema)
        assigned: list[str] = []
        layouts: dict[str, Layout] = {}
        reads, explanations = [], []
        for statement in options.statements():
            assignment = _assignment(statement, trial.schema, options)
            self._assignments.append(assignment)
            layouts |= {x.name: x for x in assignment.layouts if x.name not in assigned}
            used = [*statement.inputs, *(name for x in assignment.layouts for name in x.columns)]
            reads += [name for name in used if name not in assigned]
            result = self._evaluate(assignment, trial)
            assigned.append(result.name)
            trial = _with_result(trial, result)
            dtype = np.dtype(buffers.numpy_type(leaf_type(result.values.type)))
            explanations.append(f"{result.name} = {explain(statement.graph, self._target, dtype)}")
        self.arrange(
            options, context, list(layouts.values()), assigned, required=[], also_reads=reads
        )
        if options.explain:
            self.notices = [*self.notices, *explanations]

    def _evaluate(self, assignment: _Assignment, batch: pa.RecordBatch) -> Result:
        statement = assignment.statement
        columns = {layout.name: layout.read(batch) for layout in assignment.layouts}
        model = next(iter(columns.values()), None)
        inputs = []
        for name in statement.inputs:
            if model is not None and name in columns:
                for depth in range(len(model.nest.levels)):
                    _refuse_other_lengths(columns[name], model, depth)
                inputs.append(columns[name].nest.values)
            else:
                repeats = 1 if model is None else model.sequences(0).lengths
                inputs.append(np.repeat(buffers.to_numpy(batch.column(name)), repeats))
        values = run_mixed(statement.graph, self._target, inputs)
        if model is None:
            return Result(str(statement.target), buffers.from_numpy(values))
        for other in list(columns.values())[1:]:
            model = model.with_nulls(other.nest.valid)
        return model.same_shape(str(statement.target), values)

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        results = {}
        for assignment in self._assignments:
            # Only a statement's own null operands make its result null.
            rows = present_rows(batch, assignment.statement.inputs)
            try:
                result = self._evaluate(assignment, buffers.take_rows(batch, rows))
            except BadRowsError as bad:
                raise bad.renumbered(rows[bad.rows], bad.operand) from None
            result = result._replace(values=buffers.spread(result.values, rows, batch.num_rows))
            results[result.name] = result
            batch = _with_result(batch, result)
        return Outcome(list(results.values()))
