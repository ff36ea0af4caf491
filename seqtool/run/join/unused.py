"""Handles the side rows that no id has taken. References among them must still count in a score."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import to_numpy
from seqtool.run.join.side_table import SideRows
from seqtool.transforms.base.input import SourceBatch
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import ScoredColumns

_ROWS_PER_BATCH = 10_000


class UnusedRows(NamedTuple):
    side: SideRows
    name: str
    columns: Mapping[str, int]  # Each joined column's index in the side table.
    scoring: ScoredColumns | None  # None unless the side table has references that must all count.
    adds_rows: bool  # Whether those references get output rows, or only count in the totals.

    def _references(self, unused: Array) -> Iterator[tuple[Array, pa.Array]]:
        """Batches of the rows that have a reference, with those references."""
        if self.scoring is None:
            return
        for start in range(0, len(unused), _ROWS_PER_BATCH):
            rows = unused[start : start + _ROWS_PER_BATCH]
            [texts] = self.side.take([self.columns[self.scoring.reference]], rows)
            if texts.null_count < len(texts):
                yield rows[to_numpy(texts.is_valid())], texts.drop_null()

    def _place(self, key: str) -> str:
        return f"{self.name}, key {key!r}"

    def read_batches(self, unused: Array, schema: pa.Schema, key: str) -> Iterator[SourceBatch]:
        """Yields a row per unused reference. Its key is the id; other input columns are null."""
        for rows, _ in self._references(unused) if self.adds_rows else ():
            [keys], arrays = self.side.take([0], rows), []
            for field in schema:
                array = pa.nulls(len(rows), field.type)
                if field.name in self.columns:
                    [array] = self.side.take([self.columns[field.name]], rows)
                elif field.name == key:
                    with suppress(pa.ArrowException):  # The input's ids may be numbers.
                        array = keys.cast(field.type)
                arrays.append(array)
            places = list(map(self._place, keys.to_pylist()))
            yield SourceBatch(pa.record_batch(arrays, schema=schema), self.name, 0, places)

    def tally(self, unused: Array) -> Tally:
        tally, is_reference = Tally(), np.zeros(self.side.count, bool)
        for rows, references in self._references(unused):
            is_reference[rows] = True
            if self.scoring and not self.adds_rows:
                [first] = self.side.keys(rows[:1])
                tally.merge(self.scoring.as_deleted(references, self._place(first)))
        if len(others := unused[~is_reference[unused]]):
            [first] = self.side.keys(others[:1])
            tally.remark(f"of {self.name} unused", len(others), repr(first) if first else "no key")
        return tally
