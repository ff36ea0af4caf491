"""What `Pack` or `Unpack` is to do, and the first pass for what only the values can tell."""

from typing import NamedTuple

import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.arrow.lists import list_depth, stored_nest
from seqtool.arrow.plain import entries_of
from seqtool.layouts.columns import holds_sequences
from seqtool.layouts.layout import Layout
from seqtool.layouts.sharing import Shared, Sharing, shared_columns
from seqtool.transforms.aggregate import Tally, merged
from seqtool.transforms.bad_rows import on_good_rows
from seqtool.transforms.base import Context, Excerpt, Input


class Finding(NamedTuple):
    shared: Shared = Shared()
    rows_before: int = 0  # In the shards before this one.
    has_upper_levels: bool = False  # Of a LoD.
    one_wide: tuple[str, ...] = ()  # The columns of shape [N, 1].


def regrouping_findings(surveys: list[Tally]) -> list[Finding]:
    sums = merged(Tally(), surveys).sums
    one_wide = sorted(
        {name for name, *_ in sums if sums[name, "narrow"] and not sums[name, "wide"]}
    )
    found = Finding(shared_columns(sums), 0, sums["", "upper levels"] > 0, tuple(one_wide))
    starts = offsets_of([survey.rows_written for survey in surveys])[:-1].tolist()
    return [found._replace(rows_before=start) for start in starts]


class Regrouping(NamedTuple):
    kept: list[str]  # The columns to write, with companions that may turn out to be used up.
    layouts: dict[str, Layout]  # Of the columns that become plain lists. The rest is not touched.
    spread: list[str]  # The columns that then lose their outer level.
    unit: str  # What an entry of that level is.
    sharing: Sharing
    remedy: str = ""  # For spread columns of unequal lengths.
    number_as: str | None = None


def _has_open_width(type_: pa.DataType) -> bool:
    levels = stored_nest(pa.nulls(0, type_)).levels if holds_sequences(type_) else ()
    return len(levels) == 2 and levels[1].size is None


class RegroupingSurvey:
    def __init__(self, context: Context, regrouping: Regrouping) -> None:
        schema, self._sharing = context.schema, regrouping.sharing
        self._counts_rows = regrouping.number_as is not None and context.is_one_of_several
        offsets = {name: layout.boundaries for name, layout in regrouping.layouts.items()}
        split = [name for name in offsets if offsets[name]]
        nested = [n for n in offsets.values() if n and list_depth(schema.field(n).type) == 2]
        self.lod = nested[0] if nested else None
        maybe_one_wide = [*split, *self._sharing.candidates] if split else []
        self._of_open_width = [n for n in maybe_one_wide if _has_open_width(schema.field(n).type)]
        self._reads = list(dict.fromkeys([*self._sharing.reads, *self._of_open_width, *nested[:1]]))
        self.is_needed = bool(self._reads) or self._counts_rows

    def _count(self, excerpt: Excerpt) -> Tally:
        batch, sharing = excerpt.batch, self._sharing
        tally = Tally(rows_written=batch.num_rows if self._counts_rows else 0)
        if sharing.candidates:
            attempt = on_good_rows(sharing.evidence, excerpt, sharing.reads, [sharing.main.name])
            tally.sums = attempt.value
        if self.lod:
            tally.sums["", "upper levels"] = int((entries_of(batch[self.lod])[0] > 1).sum())
        for name in self._of_open_width:
            _, steps = entries_of(batch[name])
            widths, _ = entries_of(steps)
            tally.sums[name, "narrow"] = int((widths == 1).sum())
            tally.sums[name, "wide"] = int((widths != 1).sum())
        return tally

    def of(self, table: Input) -> Tally:
        return merged(Tally(), table.map(self._count, table.excerpts(self._reads)))
