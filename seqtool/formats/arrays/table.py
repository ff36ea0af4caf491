"""Reads a file whose arrays are the columns of a table, such as `values` and `offsets`."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_fault, offsets_of
from seqtool.arrow.buffers import from_texts
from seqtool.arrow.lists import as_steps, steps_to_arrow
from seqtool.arrow.nest import Level
from seqtool.errors import DataError
from seqtool.formats.arrays.column import ArrayColumn
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.base import BatchLoader, OpenTable
from seqtool.formats.options import NamedCompanions
from seqtool.layouts.columns import LABELS, NUMBERS, USUAL_NAMES, companion_names

# A file with more keys than this has one row per key, even if a key happens to be `values`.
_MOST_COLUMNS = 32
_FRAME_NAMES = ("logits", "log_probs", "emissions")


class _Column(NamedTuple):
    make: Callable[[Array], pa.Array]  # Builds the column from an array's values.
    type: pa.DataType


def _companion_keys(
    arrays: Mapping[str, StoredArray], kind: str, named: NamedCompanions | None
) -> list[str]:
    """Return the keys that hold the `kind` of companion. A mask counts as lengths."""
    if (given := getattr(named, kind, None)) in arrays:
        return [str(given)]
    columns = [key for key in arrays if key not in LABELS.usual_names]
    names = {name for key in columns for name in companion_names(key, kind, NUMBERS)}
    return [key for key in arrays if key in names or (kind == "lengths" and key.endswith("mask"))]


def _flat_offsets(arrays: Mapping[str, StoredArray], named: NamedCompanions | None) -> list[str]:
    return [key for key in _companion_keys(arrays, "offsets", named) if len(arrays[key].shape) == 1]


def holds_columns(arrays: list[StoredArray], named: NamedCompanions | None) -> bool:
    """Whether a file's arrays are the columns of a table, and not one row each."""
    if any(each.lengths is not None for each in arrays):
        return True
    if not 1 < len(arrays) <= _MOST_COLUMNS:
        return False
    by_key = {each.key or "": each for each in arrays}
    has_usual_name = not by_key.keys().isdisjoint(USUAL_NAMES)
    return has_usual_name or any(_companion_keys(by_key, k, named) for k in ("offsets", "lengths"))


def refuse_likely_companions(
    arrays: list[StoredArray], file: pa.NativeFile, named: NamedCompanions | None
) -> None:
    """Refuse to read each array as a row if one looks like the offsets or lengths of another."""
    if named is None or "none" in named or not 1 < len(arrays) <= _MOST_COLUMNS:
        return
    for array in (x for x in arrays if x.dtype.kind in "iu" and len(x.shape) == 1):
        others = {x.shape[0]: x.key for x in arrays if x is not array and x.shape}
        numbers = array.read(file)
        ends = {"offsets": int(numbers[-1]), "lengths": int(numbers.sum())} if len(numbers) else {}
        for option, steps in ends.items():
            fits = len(numbers) > 2 and not offsets_fault(numbers, steps)
            if option == "lengths":
                fits = len(numbers) > 1 and numbers.min() >= 0
            if fits and steps and steps in others:
                raise DataError(
                    f"its array {array.key!r} looks like the {option} of {others[steps]!r}",
                    f"if it is, give `{option}={array.key!r}`; if each array is a row, "
                    f"`{option}='none'`",
                )


def _steps(values: Array) -> pa.Array:
    if values.dtype.kind == "U":
        return as_steps(from_texts(values.ravel().tolist()), values.shape)
    return steps_to_arrow(np.asarray(values, values.dtype.newbyteorder("="), order="C"))


def _split_into_rows(lengths: Array, values: Array) -> pa.Array:
    return Level(offsets_of(lengths)).wrap(_steps(values))


def _first_axis_as_rows(values: Array) -> pa.Array:
    if values.ndim == 1:
        return _steps(values)
    rows, steps, *step = values.shape
    return _split_into_rows(np.full(rows, steps), values.reshape(rows * steps, *step))


def _second_axis_as_rows(values: Array) -> pa.Array:
    return _first_axis_as_rows(values.swapaxes(0, 1))


def _repeat_in_every_row(rows: int, values: Array) -> pa.Array:
    return _first_axis_as_rows(np.broadcast_to(values, (rows, *values.shape)))


def _batch_axis(main: StoredArray, key: str, lengths: Array) -> int | None:
    """Return the main array's axis that has one row per length, or None if the sequences are
    concatenated."""
    shape, longest = main.shape, lengths.max(initial=0)
    key_has_frames = main.key in _FRAME_NAMES
    readings: dict[str, int | None] = {}
    if shape[:1] == (lengths.sum(),) and not (key_has_frames and len(shape) > 2):
        readings["sequences end to end"] = None
    if len(shape) > 1 and shape[0] == len(lengths) and longest <= shape[1]:
        readings["a padded batch"] = 0
    if len(shape) > 2 and shape[1] == len(lengths) and longest <= shape[0] > 1:
        readings["a padded batch with time as its first axis"] = 1
    subject = f"its {main.key!r} of shape {shape}"
    if len(readings) > 1:
        raise DataError(
            f"by {key!r}, {subject} may be {' or '.join(readings)}",
            "save the sequences end to end, beside an array named offsets",
        )
    if not readings:
        raise DataError(
            f"{key!r} has {len(lengths):,} lengths of up to {longest}, which add up to "
            f"{lengths.sum()}, and that does not fit {subject}"
        )
    return next(iter(readings.values()))


def _main_array(arrays: Mapping[str, StoredArray], companions: list[str]) -> StoredArray:
    others = [key for key in arrays if key not in companions] or list(arrays)
    likely = [key for key in USUAL_NAMES if key in others]
    likely += [key for key in others if set(companions) & set(companion_names(key, "lengths"))]
    return arrays[likely[0] if likely else max(others, key=lambda k: math.prod(arrays[k].shape))]


def _rows_of_batch(
    arrays: Mapping[str, StoredArray], file: pa.NativeFile, named: NamedCompanions | None
) -> tuple[int | None, StoredArray | None]:
    """Return the row count if the file is a batch, and its time-major array if it has one."""
    if nested := [each.lengths for each in arrays.values() if each.lengths is not None]:
        return len(nested[0]), None
    if offsets := _flat_offsets(arrays, named):
        # Packed for flash attention, the sequences are a batch of one row.
        shape = _main_array(arrays, offsets[:1]).shape
        is_one_row = len(shape) > 1 and shape[:2] == (1, *arrays[offsets[0]].read(file)[-1:])
        return (1 if is_one_row else None), None
    keys = _companion_keys(arrays, "lengths", named)
    main = _main_array(arrays, keys)
    for key in keys[:1]:
        lengths = arrays[key]
        if len(lengths.shape) != 1 or key.endswith("mask") or lengths.dtype.kind not in "iuf":
            return (lengths.shape[0] if len(lengths.shape) > 1 else None), None
        axis = _batch_axis(main, key, lengths.read(file))
        return (None if axis is None else lengths.shape[0]), (main if axis else None)
    is_batch = len(main.shape) > 1
    if len(main.shape) == 2 and main.dtype.kind == "f":  # These may be one sequence's frames.
        is_batch = main.key not in _FRAME_NAMES and all(
            each.shape[:1] in ((), main.shape[:1]) for each in arrays.values()
        )
    return (main.shape[0] if is_batch else None), None


def _split_like_labels(
    arrays: Mapping[str, StoredArray], file: pa.NativeFile, named: NamedCompanions | None
) -> Mapping[str, StoredArray]:
    """Split concatenated frames into a row per sequence, if their padded labels have such rows."""
    labels = [arrays[key] for key in LABELS.usual_names if key in arrays]
    for key in _companion_keys(arrays, "lengths", named)[:1]:
        main, shape = _main_array(arrays, [key]), arrays[key].shape
        has_rows = len(shape) == 1 and any(x.shape[:-1] == shape for x in labels)
        is_flat = main.key in _FRAME_NAMES and len(main.shape) == 2 and main.lengths is None
        if has_rows and is_flat and (lengths := arrays[key].read(file)).sum() == main.shape[0]:
            return {**arrays, str(main.key): main._replace(lengths=lengths.astype(np.int64))}
    return arrays


def _columns(
    arrays: Mapping[str, StoredArray], file: pa.NativeFile, named: NamedCompanions | None
) -> tuple[int | None, dict[str, _Column]]:
    arrays = _split_like_labels(arrays, file, named)
    rows, time_major = _rows_of_batch(arrays, file, named)
    columns: dict[str, _Column] = {}
    for key, array in arrays.items():
        if array.dtype.kind not in "biufU" or (
            array.dtype.kind == "f" and array.dtype.itemsize > 8
        ):
            raise DataError(f"its array {key!r} holds {array.dtype}", "save numbers or text")
        lengths = array.lengths
        if rows is not None and key in LABELS.usual_names and len(array.shape) == 1:
            # PyTorch's CTC loss takes the targets of a padded batch end to end.
            given = [arrays[k] for k in companion_names(key, "lengths", LABELS) if k in arrays]
            lengths = given[0].read(file) if given and lengths is None else lengths
        make: Callable[[Array], pa.Array]
        row_shape = array.shape
        if lengths is not None:
            is_valid = lengths.shape == (rows,) and lengths.min(initial=0) >= 0
            if not is_valid or lengths.sum() != array.shape[0]:
                raise DataError(f"its {key!r} does not split into {rows:,} sequences")
            make = partial(_split_into_rows, lengths)
        elif rows is None or not array.shape or (rows == 1 and key in _flat_offsets(arrays, named)):
            make = partial(_repeat_in_every_row, 1 if rows is None else rows)
        elif array is time_major:
            make, row_shape = _second_axis_as_rows, array.shape[1:]
        elif array.shape[0] == rows:
            make, row_shape = _first_axis_as_rows, array.shape[1:]
        else:
            raise DataError(
                f"it is a batch of {rows:,} rows, but its {key!r} has the shape {array.shape}",
                "save each array with an entry for each row",
            )
        empty_batch = _first_axis_as_rows(np.zeros((0, *row_shape), array.dtype))
        columns[key] = _Column(make, empty_batch.type)
    return rows, columns


def open_columns(
    format_: str,
    listed: list[StoredArray],
    open_file: Callable[[], pa.NativeFile],
    named: NamedCompanions | None,
) -> OpenTable:
    arrays = {each.key or ArrayColumn(each.dtype, each.shape[1:]).name: each for each in listed}
    with open_file() as file:
        rows, columns = _columns(arrays, file, named)
    types = {key: column.type for key, column in columns.items()}

    def loaders(names: list[str], threads: int) -> Iterator[BatchLoader]:
        def read() -> list[pa.RecordBatch]:
            with open_file() as file:
                return [
                    pa.record_batch([columns[n].make(arrays[n].read(file)) for n in names], names)
                ]

        yield read

    return OpenTable(format_, pa.schema(types), 1 if rows is None else rows, loaders)
