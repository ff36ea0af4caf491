"""Checks of a plan's layouts that no single row can settle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth, stored_lists
from seqtool.arrow.nest import drop_values_under_nulls
from seqtool.arrow.unwrapping import entries_of
from seqtool.errors import DataError
from seqtool.layouts.companions import row_sums
from seqtool.layouts.detection import SequenceLengths, may_be_mask_or_lengths
from seqtool.layouts.layout import Layout
from seqtool.layouts.unused import UnusedColumn, mask_or_lengths, stored_steps, suspects
from seqtool.transforms.base.input import Input, InputView, SourceBatch
from seqtool.transforms.base.transform import Transform


def _holds_lengths(layout: Layout, name: str, table: Input) -> bool:
    """Whether the list column `name` holds sequence lengths rather than a mask. The first row that
    fits only one of the two readings decides. If there is no such row, it is a mask."""
    table.allow_second_pass()
    verdicts, is_unclear = list[bool](), False
    for source_batch in table.read_batches(layout.columns):
        is_mask, is_lengths = mask_or_lengths(layout, source_batch.batch)
        verdicts += is_lengths[is_mask != is_lengths][: not verdicts].tolist()
        is_unclear |= bool((is_mask & (stored_steps(layout, source_batch.batch) > 1)).any())
    if is_unclear and not verdicts:
        raise DataError(
            f"column {name!r} is all ones, so it may be a mask or the lengths of sequences of one "
            "step",
            "rename it, with mask or len in its name",
        )
    return bool(verdicts and verdicts[0])


def with_lengths_settled(
    transform: Transform, layouts: Sequence[Layout], table: Input
) -> Transform:
    """Returns the transform with each list column that was given as lengths marked as sequence
    lengths, if its rows show that. Until then, such a column is planned as a mask."""
    for option in ("lengths", "label_lengths"):
        name = getattr(transform, option, None)
        for layout in [x for x in layouts if name and x.companion("lengths") == name][:1]:
            if may_be_mask_or_lengths(table.schema.field(name)) and _holds_lengths(
                layout, str(name), table
            ):
                settled: dict[str, Any] = {option: SequenceLengths(name)}
                transform = replace(transform, **settled)
    return transform


class _OptionalMask:
    """Checks that a list that shares a mask is as long as it in every padded row, or in none."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.name = layout, str(layout.companion("lengths"))
        self._first_fit = self._first_misfit = ""

    def see(self, source_batch: SourceBatch) -> None:
        column = source_batch.batch[self.layout.name]
        mask = drop_values_under_nulls(stored_lists(source_batch.batch[self.name]))
        steps, sizes = entries_of(column)[0], mask.levels[0].lengths
        counts = (steps > 0) & (row_sums(mask._replace(values=mask.values != 0)) < sizes)
        counts &= True if (valid := buffers.validity(column)) is None else valid
        fits = (steps == sizes) | ((steps + 1 == sizes) & (self.layout.step_depth == 1))
        for row in np.flatnonzero(counts & fits)[:1]:
            self._first_fit = self._first_fit or source_batch.place(row)
        for row in np.flatnonzero(counts & ~fits)[:1]:
            self._first_misfit = self._first_misfit or source_batch.place(row)
        if self._first_fit and self._first_misfit:
            raise DataError(
                f"{self.layout.name!r} is as long as {self.name!r} in {self._first_fit}, but not "
                f"in {self._first_misfit}",
                "if the mask is not its own, `lengths='none'` takes its rows whole",
            )


class LayoutCheckingInput(InputView):
    """An input that raises an error if its rows suggest another layout than the plan's."""

    def __init__(self, table: Input, layouts: Sequence[Layout], dropped: Sequence[str]) -> None:
        super().__init__(table)
        names = set(table.schema.names)
        self._layouts = [layout for layout in layouts if names.issuperset(layout.columns)]
        self._dropped = dropped

    def _optional_masks(self) -> list[_OptionalMask]:
        optional = [_OptionalMask(layout) for layout in self._layouts if layout.mask_is_optional]
        return [each for each in optional if list_depth(self.schema.field(each.name).type)]

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        unused = list(suspects(self.schema, self._layouts, self._dropped))
        masks = self._optional_masks()
        watched: list[UnusedColumn | _OptionalMask] = [*unused, *masks]
        reads = [name for each in watched for name in (*each.layout.columns, each.name)]
        held: list[SourceBatch] = []
        for source_batch in self.table.read_batches(
            list(dict.fromkeys([*columns, *reads])), growth
        ):
            for suspect in unused:
                suspect.see(source_batch.batch)
            for mask in masks:
                mask.see(source_batch)
            held.append(
                source_batch._replace(batch=source_batch.batch.select(columns))
                if reads
                else source_batch
            )
            del source_batch
            while held and not any(suspect.is_pending for suspect in unused):
                yield held.pop(0)
        for suspect in unused:
            suspect.close()
        yield from held
