"""`cat --top`: finds the N rows with the largest values, in memory that grows only with N."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array, offsets_of, owners
from seqtool.arrow import buffers, sizing
from seqtool.arrow.categories import categories_in
from seqtool.errors import DataError, UsageError
from seqtool.kernels.pool import Target
from seqtool.layouts.columns import find_column
from seqtool.layouts.detection import LayoutOptions
from seqtool.ops.expressions import ordering
from seqtool.ops.expressions.parser import Expression, parse_condition
from seqtool.ops.expressions.terms import SEQUENCE
from seqtool.transforms.base.bad_rows import on_good_rows, record_row_errors
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.plan import Batches, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.expressions.formula import Formula
from seqtool.transforms.expressions.results import flat_array


class _Candidates(NamedTuple):
    """Rows in the input's order, with the key by which each is ranked."""

    rows: pa.RecordBatch
    keys: pa.Array

    def only(self, rows: Array) -> "_Candidates":
        return _Candidates(_copy_rows(self.rows, rows), buffers.take(self.keys, rows))


def _copy_rows(batch: pa.RecordBatch, rows: Array) -> pa.RecordBatch:
    """Copies `rows` out of the batch, so that the result keeps no larger batch alive."""
    return pa.record_batch([buffers.take(each, rows) for each in batch.columns], batch.schema)


def _largest(keys: pa.Array | pa.ChunkedArray, most: int) -> Array:
    """The positions of the `most` largest keys, largest first. In a tie, the earlier key wins."""
    order = pc.sort_indices(keys, [("", "descending")])
    return buffers.to_numpy(order)[:most].astype(np.int64)


def _rows_of_largest(keys: pa.Array, most: int) -> Array:
    """The rows of `_largest`, in their order and without nulls. Only a few keys are sorted."""
    if not (most := min(most, len(keys) - keys.null_count)):
        return np.zeros(0, np.int64)
    rows = np.arange(len(keys))
    if buffers.is_number(keys.type):
        values, valid = buffers.to_numpy(keys), buffers.validity(keys)
        least = np.partition(values if valid is None else values[valid], -most)[-most]
        rows = np.flatnonzero(values >= least)
    return np.sort(rows[_largest(buffers.take(keys, rows), most)])


def _split_by_part(parts: list[_Candidates], places: Array) -> Iterator[tuple[_Candidates, Array]]:
    """Splits `places`, which are sorted positions in all the parts joined, into positions within
    each part. Yields each part that has any, with its positions."""
    starts = offsets_of([len(part.keys) for part in parts])
    cuts = np.searchsorted(places, starts)
    for index in np.flatnonzero(np.diff(cuts)):
        yield parts[index], places[cuts[index] : cuts[index + 1]] - starts[index]


def _ranking(by: str, schema: pa.Schema) -> Formula:
    expression = Expression("column", (), by)
    if by not in schema.names and any(sign in by for sign in "(+-*/"):
        expression = parse_condition(by)
    for name in expression.names():
        find_column(schema, name, "by")
    formula = Formula(expression, schema, LayoutOptions(), Target(), {})
    if formula.trial.axes:
        remedy = f"rank by one number, as with `by=` 'len({formula.trial.name})'"
        if formula.trial.axes[0] == SEQUENCE:
            remedy = "to rank sequences, put the table through `Pack()` first"
        raise UsageError(f"{by!r} has several values per row", remedy)
    if pa.types.is_nested(type_ := flat_array(formula.trial).type):
        raise DataError(f"column {by!r} holds {type_}, which has no order")
    return formula


def _kinds_of_text(keys: pa.Array, source_batch: SourceBatch) -> dict[str, str]:
    """Maps each kind of text in `keys` (word, number, date...) to its first cell and its location.
    Digit strings of each length are a separate kind, since those sort correctly as text."""
    if not buffers.is_string(keys.type):
        return {}
    cells, keys = keys, pc.unique(keys)
    kinds = np.where(buffers.to_numpy(keys.is_valid()), "word", "").astype("U12")
    kinds[ordering.matches(keys, ordering.NUMBER)] = "number"
    kinds[ordering.matches(keys, ordering.DATE)] = "date"
    is_iso = ordering.matches(keys, ordering.ISO_DATE)
    kinds[is_iso] = "ISO date"
    kinds[is_iso & ordering.matches(keys, f"Z$|{ordering.TIME_ZONE}")] = "with zone"
    is_digits = ordering.matches(keys, ordering.DIGITS)
    kinds[is_digits] = buffers.to_numpy(pc.utf8_length(keys))[is_digits]
    firsts = zip(*(each.tolist() for each in np.unique(kinds, return_index=True)), strict=True)
    rows = {kind: pc.index(cells, keys[at]).as_py() for kind, at in firsts if kind}
    return {
        kind: f"{cells[row].as_py()!r} ({source_batch.place(row)})" for kind, row in rows.items()
    }


def _refuse_ranking_by_letters(by: str, kinds: dict[str, str]) -> None:
    if "date" in kinds:
        reason = f"{by!r} is text, and {kinds['date']} is no ISO date, so it cannot be ranked"
        raise DataError(reason, "write dates as 2024-06-01")
    dates = [kinds[kind] for kind in ("ISO date", "with zone") if kind in kinds]
    if dates and len(kinds) > 1:
        other = next(cell for cell in kinds.values() if cell != dates[0])
        reason = f"{by!r} has dates such as {dates[0]}, which cannot be ranked with {other}"
        raise DataError(reason, "make such a cell empty, or write all dates alike")
    numbers = [] if dates else [cell for kind, cell in kinds.items() if kind != "word"]
    if numbers and "word" in kinds:
        reason = f"{by!r} has numbers, but is text, since {kinds['word']} is none"
        raise DataError(reason, "make such a cell empty, or a number")
    if "number" in kinds or len(numbers) > 1:
        reason = f"{by!r} has numbers as text, such as {numbers[0]}, which would rank by letters"
        raise DataError(reason, "store them as plain numbers")


class TopRows(Plan):
    def __init__(
        self, source: pa.Schema, kept: list[str], schema: pa.Schema, most: int, by: str, stops: bool
    ) -> None:
        self._ranking, self._most, self._stops = _ranking(by, source), most, stops
        self._kept, self.schema, self._by, self.results = kept, schema, by, ()
        self._orders: dict[int, pa.Array] = {}  # Key 0: the first category order any thread sees.
        self.layouts = self._ranking.fixed_layouts
        self.notices = [notice for layout in self.layouts for notice in layout.notices()]

    def _keys(self, batch: pa.RecordBatch) -> pa.Array:
        term = self._ranking.for_each_row(batch)
        if term.order is not None:
            if len(term.order) and not self._orders.setdefault(0, term.order).equals(term.order):
                raise DataError(f"the parts of {self._by!r} have different categories to rank by")
            return ordering.ranks(term, flat_array(term))
        if term.kind == "f":  # Arrow cannot sort float16.
            known = ~np.isnan(term.values) & (True if term.valid is None else term.valid)
            term = term.with_values(term.values.astype(np.float64), known)
        return flat_array(term)

    def _candidates(self, source_batch: SourceBatch) -> tuple[_Candidates, Tally, dict[str, str]]:
        batch, tally = source_batch.batch, Tally(rows_read=source_batch.batch.num_rows)
        keys, rows, row_errors = on_good_rows(
            self._keys, source_batch._replace(bad_rows={}), self._ranking.reads, [], self._stops
        )
        keys, columns = buffers.spread(keys, rows, len(batch)), {n: batch[n] for n in self._kept}
        if not self._stops:
            record_row_errors(
                {**row_errors, **source_batch.row_errors}, source_batch, columns, tally
            )
        if (valid := buffers.validity(keys)) is not None:
            remark = f"left out for a null or NaN in {self._by!r}"
            tally.remark(remark, keys.null_count, source_batch.place(int(valid.argmin())))
        kinds = _kinds_of_text(keys, source_batch)
        if kinds.keys() in ({"ISO date"}, {"with zone"}) and not ordering.are_days(keys):
            # Once the times are all in one format, they sort correctly as text.
            keys = (
                ordering.as_times([keys])[0]
                .cast(pa.timestamp("us"))
                .cast(pa.string())
                .cast(keys.type)
            )
        best = _rows_of_largest(keys, self._most)
        whole = _Candidates(pa.record_batch(list(columns.values()), self.schema), keys)
        return whole.only(best), tally, kinds

    def _winners(self, parts: list[_Candidates]) -> Array:
        return _largest(pa.chunked_array([part.keys for part in parts]), self._most)

    def _ranked_batches(self, parts: list[_Candidates]) -> Iterator[pa.RecordBatch]:
        order, batches = self._winners(parts), [part.rows for part in parts]
        size = sum(map(sizing.batch_bytes, batches)) / sum(map(len, batches))
        step = max(1, int(8 * sizing.BATCH_BYTES / max(1, size)))
        cuts = np.arange(step, len(order), step)
        # Two dictionaries together might outgrow their codes or lose their order.
        if any(c.type.bit_width < 32 or c.type.ordered for c in categories_in(*batches[0].columns)):
            sources = owners(offsets_of(list(map(len, batches))), order)
            cuts = np.flatnonzero(np.diff(sources)) + 1
        for places in np.split(order, cuts):
            sorted_places = np.sort(places)
            rows = [
                _copy_rows(part.rows, part_rows)
                for part, part_rows in _split_by_part(parts, sorted_places)
            ]
            yield _copy_rows(pa.concat_batches(rows), np.searchsorted(sorted_places, places))

    def run(self, table: Input) -> Batches:
        parts: list[_Candidates] = []
        held, reads = 0, list(dict.fromkeys([*self._kept, *self._ranking.reads]))
        kinds: dict[str, str] = {}
        for part, tally, own_kinds in table.map(self._candidates, table.read_batches(reads)):
            kinds = own_kinds | kinds
            parts, held = [*parts, part], held + len(part.keys)
            if held > 2 * self._most:  # Any sooner, and the time would be quadratic.
                winners = _split_by_part(parts, np.sort(self._winners(parts)))
                parts, held = [each.only(rows) for each, rows in winners], self._most
            yield buffers.empty_batch(self.schema), tally
        _refuse_ranking_by_letters(self._by, kinds)
        for batch in self._ranked_batches(parts) if held else ():
            yield batch, Tally()
