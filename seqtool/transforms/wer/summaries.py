"""The plans of `Wer` that summarise a whole input: its totals, or its commonest errors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array, offsets_of
from seqtool.arrow.buffers import empty_batch, from_numpy, take, to_numpy, validity, without_views
from seqtool.arrow.unwrapping import unwrapped, unwrapped_type
from seqtool.errors import DataError
from seqtool.layouts.columns import find_column
from seqtool.text.scoring.bootstrap import intervals
from seqtool.text.scoring.edits import WordCounts
from seqtool.text.scoring.folding import UNKNOWN
from seqtool.transforms.base.bad_rows import record_row_errors
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.plan import Batches, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.wer.scoring import Scorer, Scores, rates


def _summed(table: pa.Table, keys: Sequence[str]) -> pa.Table:
    """A row for each distinct key, with the sums of the other columns."""
    others = [name for name in table.column_names if name not in keys]
    sums = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in others])
    return sums.rename_columns({f"{name}_sum": name for name in others}).select(table.column_names)


class _Report(Plan):
    """Sums a table from each batch by its `keys`, so memory grows only with distinct keys."""

    keys: Sequence[str]
    results = ()

    def __init__(self, scorer: Scorer, schema: pa.Schema, reads: list[str]) -> None:
        self._scorer, self._reads = scorer, list(dict.fromkeys(reads))
        self._empty_sums = self._count_batch(SourceBatch(empty_batch(schema)))[0]
        self.schema = self.report(self._empty_sums).schema

    def count(self, scores: Scores, batch: pa.RecordBatch) -> pa.Table:
        raise NotImplementedError

    def report(self, sums: pa.Table, map_: Callable[..., Any] = map) -> pa.RecordBatch:
        raise NotImplementedError

    def _count_batch(self, source_batch: SourceBatch) -> tuple[pa.Table, Tally]:
        scores = self._scorer.score(source_batch)
        if scores.row_errors:
            record_row_errors(scores.row_errors, source_batch, {}, scores.tally)
        return _summed(self.count(scores, source_batch.batch), self.keys), scores.tally

    def run(self, table: Input) -> Batches:
        parts, waiting = [self._empty_sums], 0
        for part, tally in table.map(
            self._count_batch, table.read_batches(self._reads, self._scorer.growth)
        ):
            parts.append(part)
            waiting += part.num_rows
            if waiting > parts[0].num_rows:  # Any sooner, and the time would be quadratic.
                parts, waiting = [_summed(pa.concat_tables(parts), self.keys)], 0
            yield empty_batch(self.schema), tally
        yield self.report(_summed(pa.concat_tables(parts), self.keys), table.map), Tally()


class Confusions(_Report):
    keys = ("ref", "hyp")

    def __init__(self, scorer: Scorer, schema: pa.Schema, most: int) -> None:
        self._most = most
        super().__init__(scorer, schema, scorer.columns)

    def count(self, scores: Scores, batch: pa.RecordBatch) -> pa.Table:
        errors = scores.words.confusions()
        return errors.append_column("count", from_numpy(np.ones(errors.num_rows, np.int64)))

    def report(self, sums: pa.Table, map_: Callable[..., Any] = map) -> pa.RecordBatch:
        order = [("count", "descending"), ("ref", "ascending"), ("hyp", "ascending")]
        top = sums.take(pc.sort_indices(sums, order)[: min(self._most, sums.num_rows)])
        columns = {name: top[name].combine_chunks() for name in top.column_names}
        for side in self.keys:
            if self._scorer.normalize == "basic":
                columns[side] = pc.replace_substring(columns[side], UNKNOWN, "<unk>")
            columns[side] = columns[side].cast(pa.string())
        return pa.record_batch(columns)


class Summary(_Report):
    # The bootstrap cannot distinguish rows that agree in these, so they can be summed.
    keys = ("group", "words", "errors", "baseline_errors")

    def __init__(self, scorer: Scorer, schema: pa.Schema, by: str | None, paired: bool) -> None:
        self._by, self._paired = by, paired
        if by is not None:
            type_ = unwrapped_type(find_column(schema, by, "by").type)
            if pa.types.is_nested(type_):
                raise DataError(f"column {by!r} holds {type_}, and a group needs a plain value")
        super().__init__(scorer, schema, scorer.columns + ([] if by is None else [by]))

    def _groups(self, batch: pa.RecordBatch) -> pa.Array:
        if self._by is None:
            return from_numpy(np.zeros(batch.num_rows, np.int8))
        groups = unwrapped(batch[self._by])
        if pa.types.is_floating(groups.type):
            # Arrow groups by bits, in which 0 and -0 differ, as may two NaNs.
            values = to_numpy(groups) + np.float32(0)
            return from_numpy(np.where(np.isnan(values), np.nan, values), validity(groups))
        if pa.types.is_null(groups.type):  # Arrow cannot rank these.
            return groups.cast(pa.string())
        return groups.cast(without_views(groups.type))

    def count(self, scores: Scores, batch: pa.RecordBatch) -> pa.Table:
        counts = {
            "words": scores.words.errors.lengths,
            "errors": scores.words.errors.edits,
            "baseline_errors": scores.baseline.edits if scores.baseline else 0,
            "rows": 1,
            "missing": scores.is_missing,
            "characters": scores.characters.lengths,
            "character_errors": scores.characters.edits,
            **scores.words.counts()._asdict(),
        }
        columns = {name: np.zeros(batch.num_rows, np.int64) for name in counts}
        for name, values in counts.items():
            columns[name][scores.rows] = values
        columns["null_rows"] = 1 - columns["rows"]
        arrays = {name: from_numpy(values) for name, values in columns.items()}
        return pa.table({"group": self._groups(batch), **arrays})

    def report(self, sums: pa.Table, map_: Callable[..., Any] = map) -> pa.RecordBatch:
        # Sorted, so that the bootstrap's draws do not depend on the order of the input.
        sums = sums.sort_by([(name, "ascending") for name in self.keys])
        labels = sums["group"].combine_chunks()
        numbers = to_numpy(pc.rank(labels, tiebreaker="dense")).astype(np.int64)
        starts = np.flatnonzero(np.diff(numbers, prepend=0))
        groups = np.append([0] if self._by is None else starts, len(labels))
        kinds = {name: to_numpy(sums[name].combine_chunks()) for name in sums.column_names[1:]}
        kinds["difference"] = kinds["errors"] - kinds["baseline_errors"]

        def total(name: str) -> Array:
            values = kinds[name] * (kinds["rows"] if name in (*self.keys, "difference") else 1)
            return np.asarray(np.diff(offsets_of(values)[groups]))

        drawn = ["words", "errors", "difference"] if self._paired else ["words", "errors"]
        ends = intervals(np.stack([kinds[name] for name in drawn], 1), kinds["rows"], groups, map_)
        words = total("words")

        def with_interval(name: str, errors: str, low: Array, high: Array) -> dict[str, pa.Array]:
            return {
                name: rates(total(errors), words),
                f"{name}_low": from_numpy(low, ~np.isnan(low)),
                f"{name}_high": from_numpy(high, ~np.isnan(high)),
            }

        columns = {"rows": from_numpy(total("rows")), "words": from_numpy(words)}
        columns |= with_interval("wer", "errors", *ends[:, 0].T)
        columns["cer"] = rates(total("character_errors"), total("characters"))
        if self._paired:
            columns["baseline_wer"] = rates(total("baseline_errors"), words)
            columns |= with_interval("difference", "difference", *ends[:, 1].T)
        counts = (*WordCounts._fields, "null_rows", "missing")
        columns |= {name: from_numpy(total(name)) for name in counts}
        columns["normalize"] = pa.repeat(self._scorer.normalize, len(words))
        if self._by is not None:
            name = f"by_{self._by}" if self._by in columns else self._by
            columns = {name: take(labels, starts), **columns}
        return pa.record_batch(columns)
