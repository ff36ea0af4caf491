"""`pack --by`: a sequence for each id."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.json_text import scalar_texts
from seqtool.errors import DataError, UsageError
from seqtool.formats.metadata import carry_metadata
from seqtool.layouts.columns import find_column, listing, recorded, with_per
from seqtool.layouts.ids import SeenIds, comparable, run_starts
from seqtool.layouts.regroup import Backlog, all_null, gathered, list_field
from seqtool.run.inputs import Chunk, Inputs
from seqtool.run.plan import Carry, Plan
from seqtool.run.selection import carried_columns
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers

_FOR_SHARDS = (
    "a sequence cannot span shards, so write one file with -o FILE, or if these are two "
    "sequences, pack each file by itself"
)


class Runs(NamedTuple):
    """The runs that start in one batch."""

    ids: list[pa.Array]
    source: str
    first_rows: Array

    def part(self, which: slice) -> "Runs":
        return Runs([column[which] for column in self.ids], self.source, self.first_rows[which])


class PackRuns(Plan):
    def __init__(
        self, by: tuple[str, ...], ids_may_return: bool, schema: pa.Schema, carry: Carry
    ) -> None:
        self._by, self._ids_may_return = list(dict.fromkeys(by)), ids_may_return
        for name in by:
            find_column(schema, name, "--by")
            if name in carry.drop:
                raise UsageError(f"{name!r} is what --by groups on, so it cannot be dropped")
        kept = carried_columns(schema, carry, {}, {})
        kept = [name for name in self._by if name not in kept] + kept
        # What `unpack` repeated for every step goes back to one value a row.
        self._keys = [n for n in kept if n in by or recorded(schema.field(n), "per") == "row"]
        self._steps = [name for name in kept if name not in self._keys]
        self._read = pa.schema([schema.field(name) for name in kept])
        fields = [
            with_per(f, None) if f.name in self._keys else list_field(f, per="step")
            for f in self._read
        ]
        self.schema = carry_metadata(schema, fields, same_rows=False)
        self.needs_survey = carry.is_one_of_several and carry.finding is None

    def _checked_runs(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, Runs]]:
        last: list[pa.Array] = []
        with SeenIds(self._by, self._sort_first) as seen:
            for chunk in chunks:
                ids = [comparable(chunk.batch[name]) for name in self._by]
                if last:
                    joined = [pa.concat_arrays(pair) for pair in zip(last, ids, strict=True)]
                    starts = run_starts(joined) - 1
                else:
                    starts = np.append(0, run_starts(ids))
                last = [column[-1:] for column in ids]
                own = [buffers.take(column, starts) for column in ids]
                runs = Runs(own, chunk.source, chunk.first_row + starts)
                if not self._ids_may_return:
                    seen.add(*runs)
                yield chunk, runs

    def survey(self, inputs: Inputs, workers: Workers) -> Iterator[list[Runs]]:
        yield []
        for _, runs in self._checked_runs(inputs.chunks(self._by, workers)):
            if len(runs.first_rows):
                # As text, since one shard's ids may be of a wider type than another's.
                yield [runs._replace(ids=list(map(scalar_texts, runs.ids)))]

    def merged(self, survey: list[Runs], later: list[Runs]) -> list[Runs]:
        whole = survey + later
        if self._ids_may_return and whole:
            return [whole[0].part(slice(1)), whole[-1].part(slice(-1, None))]
        return whole

    def findings(self, surveys: list[list[Runs]]) -> list[bool]:
        """Refuses a sequence that would be split between two outputs."""
        shards = list(filter(None, surveys))
        if self._ids_may_return:
            suspects = [[earlier[-1], later[0]] for earlier, later in pairwise(shards)]
        else:
            suspects = [[runs for shard in shards for runs in shard]]
        for together in suspects:
            with SeenIds(self._by, _FOR_SHARDS) as seen:
                for runs in together:
                    seen.add(*runs)
        return [True] * len(surveys)

    @property
    def _sort_first(self) -> str:
        return (
            f"sort the rows first, keeping the steps in order: sort({self._by}, "
            f"maintain_order=True) in Polars, or sort_values({self._by}, kind='stable') in pandas. "
            "If each run of an id is a sequence of its own, give --runs"
        )

    def _packed(self, steps: pa.RecordBatch) -> pa.RecordBatch:
        starts = run_starts([steps[name] for name in self._by])
        offsets = np.concatenate([[0], starts, [steps.num_rows]])
        for name in self._keys:
            if name not in self._by and not np.isin(run_starts([steps[name]]), offsets).all():
                raise DataError(
                    f"column {name!r} had one value a sequence, but changes within a run of "
                    f"{listing(self._by)}; add it to --by to keep those sequences apart, or leave "
                    "it out with --drop to join them"
                )
        packed = gathered(steps, offsets, self.schema, self._keys)
        # One row of nulls is how a long table holds an empty sequence.
        empty = (np.diff(offsets) == 1) & all_null(steps, self._steps)[offsets[:-1]]
        if not empty.any():
            return packed
        real = buffers.take_rows(steps, np.flatnonzero(np.repeat(~empty, np.diff(offsets))))
        fields = pa.schema([self.schema.field(name) for name in self._steps])
        lists = gathered(real, offsets_of(np.diff(offsets) * ~empty), fields, [])
        columns = [(packed if n in self._keys else lists).column(n) for n in self.schema.names]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        backlog = Backlog(self._read)
        for chunk, runs in self._checked_runs(inputs.chunks(self._read.names, workers)):
            starts = runs.first_rows - chunk.first_row
            # The batch's last run may go on in the next batch.
            whole = backlog.rows + int(starts[-1]) if len(starts) else 0
            backlog.add(chunk.batch)
            packed = self._packed(backlog.take(whole)) if whole else buffers.no_rows(self.schema)
            yield packed, Tally(rows_read=chunk.batch.num_rows)
        if backlog.rows:
            yield self._packed(backlog.take(backlog.rows)), Tally()
