"""`Eval`: computes columns from an expression."""

from dataclasses import KW_ONLY, dataclass

import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth
from seqtool.errors import UsageError
from seqtool.kernels import pool
from seqtool.layouts.detection import LayoutOptions
from seqtool.layouts.layout import Layout, Result
from seqtool.ops.dispatch import target_for
from seqtool.ops.expressions.parser import Statement, parse
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.outdated import outdated_by, outdated_notice, refuse_loss_in_place
from seqtool.transforms.base.plan import Context, Plan, RequestedNotice
from seqtool.transforms.base.transform import KernelTransform
from seqtool.transforms.expressions.formula import Formula, gathered_ids
from seqtool.transforms.expressions.operands import Sequences


@dataclass(frozen=True)
class Eval(KernelTransform, LayoutOptions):
    """Adds or replaces columns, which it computes from sequences and plain columns.

    expression: Assignments separated by ";", such as "y = relu(a + b); ppl = exp(-mean(logprobs))".
        The last one needs no name if `as_` is given. Write col("a name") for a column whose name is
        not an identifier.
    explain: Whether to give a notice that names the kernels chosen for each assignment.
    """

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


def _with_results(batch: pa.RecordBatch, results: list[Result]) -> pa.RecordBatch:
    for result in results:
        if result.name in batch.schema.names:
            batch = batch.drop_columns(result.name)
        batch = batch.append_column(result.field(), result.values)
    return batch


def _companions_of_it_alone(layout: Layout, schema: pa.Schema) -> list[str]:
    is_alone = all(field.name in layout.columns for field in schema if list_depth(field.type))
    return [name for name in layout.columns[1:] if is_alone or name.startswith(layout.name)]


class _Evaluation(ColumnPlan):
    def __init__(self, options: Eval, context: Context) -> None:
        target, trial = target_for(**options.placement), buffers.empty_batch(context.schema)
        self._assignments: list[tuple[str, Formula]] = []
        layouts: dict[str, Layout] = {}
        known: dict[str, Sequences] = {}  # The results that the layout options do not describe.
        assigned: list[str] = []
        reads, notices, explanations = [], [], []
        statements, outdated = options.statements(), list[str]()
        ids = [name for statement in statements for name in gathered_ids(statement.expression)]
        for statement in statements:
            name = str(statement.target)
            formula = Formula(statement.expression, trial.schema, options, target, known, ids)
            self._assignments.append((name, formula))
            layouts |= {x.name: x for x in formula.layouts if x.name not in assigned}
            reads += [each for each in formula.reads if each not in assigned]
            notices += formula.notices
            results = formula.results(name, trial)
            if formula.trial.is_sliced and name in layouts:
                outdated += _companions_of_it_alone(layouts[name], context.schema)
            assigned += [result.name for result in results]
            trial, sequences = (
                _with_results(trial, results),
                formula.sequences_of(results[0], known),
            )
            known.pop(name, None)
            known |= {name: sequences} if sequences else {}
            explanations.append(
                f"{name} = {'; '.join(formula.explanation) or 'exact, by no kernel'}"
            )
        pool.choose("graph", "float32", target)  # A wrong device is refused even if none is needed.
        targets = [name for name, _ in self._assignments]
        of_old_text = outdated_by(context.schema, set(targets) & set(context.schema.names))
        if context.output.in_place:
            refuse_loss_in_place([name for name in of_old_text if name not in options.drop])
        notices += [outdated_notice(of_old_text)] * bool(of_old_text)
        self.set_up_output(
            options,
            context,
            list(layouts.values()),
            targets,
            required=[],
            also_reads=reads,
            outdated=[*outdated, *of_old_text],
        )
        self.notices = [*notices, *map(RequestedNotice, explanations if options.explain else ())]

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        latest: dict[str, Result] = {}
        for name, formula in self._assignments:
            results = formula.results(name, batch)
            latest |= {result.name: result for result in results}
            batch = _with_results(batch, results)
        return BatchResults(list(latest.values()))
