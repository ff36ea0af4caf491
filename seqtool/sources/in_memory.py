"""Tables in memory: anything that gives an Arrow stream."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import spread
from seqtool.errors import DataError
from seqtool.formats.base import BatchLoader, OpenTable, ready, whole_table
from seqtool.ragged import Ragged


def _is_array_of_numbers(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim > 0 and cell.dtype.kind in "iuf"
    return hasattr(cell, "__dlpack__") and getattr(cell, "ndim", 0) > 0


def _sequences_in(series: Any) -> pa.Array | None:
    """Converts a pandas column of arrays or lists, and returns None for any other. pyarrow would
    refuse arrays of two axes, drop their masks, and take NaN in them for null."""
    rows = np.flatnonzero(series.notna())
    cells = series.iloc[rows].tolist()
    if cells and all(map(_is_array_of_numbers, cells)) and any(map(len, cells)):
        return spread(Ragged.from_sequences(cells).to_arrow(), rows, len(series))
    if cells and all(isinstance(cell, list | np.ndarray) for cell in cells):
        return spread(pa.array(cells, from_pandas=False), rows, len(series))
    return None


def _from_pandas(frame: Any) -> pa.Table:
    rest, sequences = frame.copy(deep=False), {}
    for index, (name, series) in enumerate(frame.items()):
        try:
            if series.dtype == object and (array := _sequences_in(series)) is not None:
                sequences[index] = array
                rest.isetitem(index, np.full(len(frame), None))
        except (DataError, pa.ArrowException) as error:
            raise DataError(f"column {name!r} cannot be read: {error}") from None
    table = pa.Table.from_pandas(rest)
    for index, array in sequences.items():
        table = table.set_column(index, table.column_names[index], array)
    return table


def _refuse_objects(table: Any) -> None:
    """Refuses a Polars column of Python objects, which Polars would export as their addresses."""
    polars = sys.modules.get("polars")
    if polars and isinstance(table, polars.DataFrame):
        for name, dtype in zip(table.columns, table.dtypes, strict=True):
            if isinstance(dtype, polars.Object):
                remedy = "drop it from the frame, or give it a type that Arrow has"
                raise DataError(f"column {name!r} holds Python objects", remedy)


def open_in_memory(table: Any) -> OpenTable:
    _refuse_objects(table)
    pandas = sys.modules.get("pandas")
    try:
        table = _from_pandas(table) if pandas and isinstance(table, pandas.DataFrame) else table
        reader = pa.RecordBatchReader.from_stream(table)
    except (pa.ArrowException, OverflowError) as error:
        remedy = "give a whole table, without the columns that Arrow cannot hold"
        raise DataError(f"it cannot be read as Arrow ({error})", remedy) from None
    if isinstance(table, pa.Table):
        return whole_table("arrow", table)

    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        return (ready(batch.select(columns)) for batch in reader)

    return OpenTable("arrow-stream", reader.schema, None, loaders)
