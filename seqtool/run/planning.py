"""Makes the plan for a transform and its opened input, whether a file or a table in memory."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from seqtool.errors import UsageError
from seqtool.formats import FORMATS
from seqtool.run.flat_values import FlatValues, WithValues
from seqtool.run.inputs import Inputs
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.bad_rows import StoppingInput
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.layout_checks import LayoutCheckingInput, with_lengths_settled
from seqtool.transforms.base.outdated import (
    WithoutColumns,
    outdated_by,
    outdated_notice,
    refuse_loss_in_place,
    unusual_transcripts,
)
from seqtool.transforms.base.plan import Context, Listener, OutputKind, Plan, StoredInput
from seqtool.transforms.base.tally import Aggregate, Tally, merged
from seqtool.transforms.base.transform import Transform

_MOST_RECENT_PLANS = 32
_recent_plans: dict[object, Plan] = {}


def _recent_or_new_plan(transform: Transform, context: Context) -> Plan:
    """Planning takes longer than a small table's work, and `apply` is often called in a loop."""
    if context.output.format or context.side_inputs or context.first_pass_result is not None:
        return transform.checked_plan(context)
    values = list(vars(transform).values())
    options = repr(values), *map(type, values)
    schema = context.schema.serialize().to_pybytes()
    key = type(transform), options, schema, context.stored.format.name, context.threads
    if (plan := _recent_plans.get(key)) is None:
        plan = transform.checked_plan(context)
        if len(_recent_plans) >= _MOST_RECENT_PLANS:
            _recent_plans.clear()
        if plan.is_reusable:
            _recent_plans[key] = plan
    return plan


def _without_dropping(transform: Transform, names: Collection[str]) -> Transform:
    return replace(transform, drop=[name for name in transform.drop if name not in names])


class Planner:
    """Makes `plan`, and the `table` that it reads: the input, with any joined columns."""

    def __init__(
        self,
        transform: Transform,
        inputs: Inputs,
        side_inputs: Mapping[str, SideInput],
        output: OutputKind | None = None,
        first_pass_result: Any = None,
        is_shard: bool = False,
        listener: Listener | None = None,
    ) -> None:
        self.table: Input = inputs
        output = output or OutputKind()
        self._read_tally = inputs.tally
        self._unused_side_rows: Callable[[], Tally] = Tally
        self._join_notices: list[str] = []
        joined_from, replaced = {}, []
        if "join" in side_inputs:
            from seqtool.run.join.joined import Joined  # Its imports are slow.

            self.table = joined = Joined(inputs, side_inputs["join"], transform, is_shard)
            joined_from = dict.fromkeys(joined.added, side_inputs["join"].name)
            self._unused_side_rows = joined.unused
            self._join_notices += joined.notices
            # For a replaced column, `drop` meant the input's version, which is already gone.
            transform, replaced = _without_dropping(transform, joined.replaced), joined.replaced
            in_path = tuple(name for name in output.columns_in_path if name not in joined.replaced)
            output = output._replace(columns_in_path=in_path)
        if "update" in side_inputs:
            from seqtool.run.join.update import Updated

            self.table = updated = Updated(self.table, side_inputs["update"], transform)
            self._join_notices += updated.notices
            joined_from |= dict.fromkeys(updated.added, side_inputs["update"].name)
            replaced = [*replaced, *updated.changed]
            if in_path := tuple(name for name in output.columns_in_path if name in replaced):
                reason = f"{in_path[0]!r} is in the names of the folders, which cannot be updated"
                raise UsageError(reason, "write one file with -o FILE")
        outdated = outdated_by(self.table.schema, replaced) if replaced else []
        outdated = [name for name in outdated if name not in joined_from]
        aligned_text = unusual_transcripts(self.table.schema) if replaced else None
        self._outdated = [name for name in outdated if name not in transform.drop]
        if outdated:
            self.table = WithoutColumns(self.table, outdated)
            transform = _without_dropping(transform, outdated)
        if isinstance(flat := side_inputs.get("values"), FlatValues):
            self.table = with_values = WithValues(self.table, flat, transform)
            transform = _without_dropping(transform, with_values.replaced)
        stored, threads = (
            StoredInput(FORMATS[inputs.format], inputs.schema.names),
            inputs.workers.threads,
        )
        self.context = Context(
            self.table.schema,
            stored,
            side_inputs,
            output,
            threads,
            first_pass_result,
            joined_from=joined_from,
            aligned_text=aligned_text,
            listener=listener or Listener(),
        )
        self._transform = transform
        self.plan = self._first_plan()
        self._transform = with_lengths_settled(transform, self.plan.layouts, self.table)
        if self._transform is not transform:
            self.plan = self._make_plan()
        if self.plan.depends_on_layouts:
            self.table = LayoutCheckingInput(self.table, self.plan.layouts, transform.drop)
        # With `where`, the filtered plan stops at bad rows itself, and only at those it keeps.
        if transform.stops_at_bad_rows and transform.where is None:
            self.table = StoppingInput(self.table)

    def _first_plan(self) -> Plan:
        """Also explains what the loss of the outdated columns means for the plan."""
        try:
            plan = self._make_plan()
        except UsageError as error:
            if self._outdated:
                error.reason += f" (after {outdated_notice(self._outdated)})"
            raise
        if lost := [name for name in self._outdated if name not in plan.schema.names]:
            if self.context.output.in_place:
                refuse_loss_in_place(lost)
            self._join_notices += [outdated_notice(lost)] * (self._transform.keep is None)
        return plan

    def _make_plan(self) -> Plan:
        if self._transform.where is None:
            return _recent_or_new_plan(self._transform, self.context)
        from seqtool.transforms.expressions.where import filtered_plan  # Its imports are slow.

        return filtered_plan(self._transform, self.context)

    @property
    def notices(self) -> list[str]:
        side_notices = (line for side in self.context.side_inputs.values() for line in side.notices)
        return [*side_notices, *self._join_notices, *self.plan.notices]

    def closing_tally(self) -> Tally:
        """Counts what the readers skipped, and the side table's rows that the run did not use."""
        return merged(Tally(), [self._read_tally, self._unused_side_rows()])

    def first_pass(self) -> Aggregate:
        self.table.allow_second_pass()
        return self.plan.first_pass(self.table)

    def run_only_first_pass(self) -> None:
        """Runs any first pass and plans again, for an input with no other shards to wait for."""
        if self.plan.needs_first_pass:
            [first_pass_result] = self._transform.combine_first_passes([self.first_pass()])
            self.context = self.context._replace(first_pass_result=first_pass_result)
            self.plan = self._make_plan()
