"""Detects an unused column whose values fit as another column's offsets, lengths or mask.

Such a column is never applied unless the user asks. The run stops, and shows the options to give.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, owners
from seqtool.arrow import buffers
from seqtool.arrow.lists import leaf_type, list_depth, stored_lists
from seqtool.arrow.nest import NestedLists, drop_values_under_nulls
from seqtool.arrow.unwrapping import entries_of, unwrapped
from seqtool.errors import DataError
from seqtool.layouts.columns import LABELS, USUAL_NAMES, describing_columns, holds_sequences
from seqtool.layouts.companions import misfit_lengths, misfit_offsets, row_sums
from seqtool.layouts.layout import Layout

# A column is judged by this many rows, or by fewer if they have this many steps.
SAMPLE_ROWS, _SAMPLE_STEPS = 100, 100_000
_DATA_NAMES = (*USUAL_NAMES, *LABELS.usual_names, "decoded")
_DATA_ENDINGS = ("_ids", "tags", "labels", "mask")
_MASK_NAME = re.compile(
    r"((att|attn|attention|input|input_ids|pad|padding|src|seq|token)_?)?masks?"
)
_LABELS_NAME = re.compile(r"label|target|text|transcript|^(y|tgt)(_|$)")
_LENGTH_NAME = re.compile(r"(len|length)s?($|[^a-z])|frames|frame_?count")


class UnusedCompanionError(DataError):
    option = companion = ""


def stored_steps(layout: Layout, batch: pa.RecordBatch) -> Offsets:
    """The number of steps in each row, including the padding. It refuses no row."""
    counts = entries_of(batch[layout.name])[0]
    if shape := layout.companion("shape"):
        shapes = drop_values_under_nulls(stored_lists(batch[shape]))
        if shapes.levels:
            has_both = shapes.levels[0].lengths == 2
            counts[has_both] = shapes.values[shapes.levels[0].offsets[:-1][has_both]]
    return counts // (layout.width or 1)


def _real_steps(layout: Layout, batch: pa.RecordBatch, stored: Offsets) -> Offsets:
    """The number of steps in each row without the padding, which is what offsets count."""
    if (name := layout.companion("lengths")) is None:
        return stored
    if not list_depth(batch[name].type):
        return np.asarray(np.nan_to_num(buffers.to_numpy(unwrapped(batch[name]))).astype(np.int64))
    mask = _integer_lists(batch[name])
    return np.where(mask.levels[0].lengths == stored, row_sums(mask), stored)


def _integer_lists(column: pa.Array) -> NestedLists:
    nest = drop_values_under_nulls(stored_lists(column))
    with np.errstate(invalid="ignore"):
        return nest._replace(values=nest.values.astype(np.int64, copy=False))


def _true_except(rows: Array, count: int) -> Array:
    flags = np.ones(count, bool)
    flags[rows] = False
    return flags


def fits_as_offsets(lists: NestedLists, steps: Offsets) -> Array:
    return _true_except(misfit_offsets(lists.levels[0], lists.values, steps), len(steps))


def fits_as_lengths(lists: NestedLists, steps: Offsets) -> Array:
    return _true_except(misfit_lengths(lists, steps), len(steps))


def _is_binary(lists: NestedLists) -> Array:
    offsets = lists.levels[0].offsets
    return _true_except(owners(offsets, np.flatnonzero(lists.values > 1)), len(offsets) - 1)


def _fits_as_mask(lists: NestedLists, steps: Offsets) -> Array:
    return np.asarray(_is_binary(lists) & (lists.levels[0].lengths == steps))


def mask_or_lengths(layout: Layout, batch: pa.RecordBatch) -> tuple[Array, Array]:
    """Two flags per row for the list given as the layout's lengths: whether it can be a mask, and
    whether it can be the lengths of several sequences. Rows without steps are neither."""
    lists = _integer_lists(batch[str(layout.companion("lengths"))])
    steps = stored_steps(layout, batch)
    is_lengths = fits_as_lengths(lists, steps) | ~_is_binary(lists)
    return _fits_as_mask(lists, steps) & (steps > 0), is_lengths & (steps > 0)


class UnusedColumn:
    """Watches an unused column, and raises if it fits as a companion in most of the first rows and
    would change the results."""

    def __init__(self, layout: Layout, name: str, option: str) -> None:
        self.layout, self.name, self.option = layout, name, option
        self._rows = self._fitting = self._steps = 0
        self._would_change_results = False

    def _judge_rows(self, batch: pa.RecordBatch, steps: Offsets) -> tuple[Array, Array]:
        """Two flags per row: whether the column fits, and whether using it would matter."""
        raise NotImplementedError

    def _looks_like(self) -> str:
        raise NotImplementedError

    def _remedy(self) -> str:
        return f"if it is, give `{self.option}={self.name!r}`; if not, `{self.option}='none'`"

    @property
    def _is_sampled(self) -> bool:
        return self._rows >= SAMPLE_ROWS or self._steps >= _SAMPLE_STEPS

    @property
    def _fits(self) -> bool:
        return 2 * self._fitting > self._rows

    @property
    def is_pending(self) -> bool:
        """Whether results of the rows so far may yet turn out to be wrong."""
        return self._would_change_results and not self._is_sampled

    def see(self, batch: pa.RecordBatch) -> None:
        if self._is_sampled and not self._fits:
            return
        steps = stored_steps(self.layout, batch)
        fits, differs = self._judge_rows(batch, steps)
        valid = buffers.validity(batch[self.name])
        rows = np.flatnonzero((steps > 0) & (True if valid is None else valid))
        self._would_change_results |= bool((fits & differs)[rows].any())
        for row in rows[:SAMPLE_ROWS]:
            if not self._is_sampled:
                self._rows, self._steps = self._rows + 1, self._steps + int(steps[row])
                self._fitting += int(fits[row])
        if self._is_sampled:
            self.close()

    def close(self) -> None:
        if self._fits and self._would_change_results:
            error = UnusedCompanionError(
                f"column {self.name!r} looks like {self._looks_like()} {self.layout.name!r}",
                self._remedy(),
            )
            error.option, error.companion = self.option, self.name
            raise error


class _Offsets(UnusedColumn):
    def _judge_rows(self, batch: pa.RecordBatch, steps: Offsets) -> tuple[Array, Array]:
        lists = _integer_lists(batch[self.name])
        real = _real_steps(self.layout, batch, steps)
        return fits_as_offsets(lists, real), (lists.levels[0].lengths > 2) & (real > 0)

    def _looks_like(self) -> str:
        return "the offsets of"


class _SequenceLengths(UnusedColumn):
    def _judge_rows(self, batch: pa.RecordBatch, steps: Offsets) -> tuple[Array, Array]:
        lists = _integer_lists(batch[self.name])
        sizes, real = lists.levels[0].lengths, _real_steps(self.layout, batch, steps)
        # Tags, with an entry for each step, often add up to the steps. [0, n] is offsets.
        differs = (sizes > 1) & (sizes != steps) & (sizes != real) & ~fits_as_offsets(lists, real)
        return fits_as_lengths(lists, real), differs

    def _remedy(self) -> str:
        if self.layout.companion("lengths") is None:
            return super()._remedy()
        # `lengths='none'` would turn off the mask too.
        offsets = self.option.replace("lengths", "offsets")
        return f"if it is, give `{self.option}={self.name!r}`; if not, `{offsets}='none'`"

    def _looks_like(self) -> str:
        return "the lengths of the sequences in"


class _PaddedLength(UnusedColumn):
    """A row looks padded if it is as wide as the row before, or ends in one repeated value."""

    _previous_steps: int | None = None

    def _judge_rows(self, batch: pa.RecordBatch, steps: Offsets) -> tuple[Array, Array]:
        lengths = buffers.to_numpy(unwrapped(batch[self.name]))
        is_short = (lengths >= 0) & (lengths < steps) & (lengths % 1 == 0)
        first = steps[0] if self._previous_steps is None else self._previous_steps
        is_padded, self._previous_steps = steps == np.append(first, steps[:-1]), steps[-1]
        others = np.flatnonzero(is_short & ~is_padded & (lengths + 1 < steps))
        if len(others) and holds_sequences(self.layout.field.type):
            nest = stored_lists(batch[self.layout.name])
            bounds = nest.bounds(0, len(nest.levels))
            for row in others[:SAMPLE_ROWS]:
                values = nest.values[bounds[row] : bounds[row + 1]]
                rest = values[len(values) // steps[row] * int(lengths[row]) :]
                is_padded[row] = len(np.unique(rest)) == 1
        return (lengths == steps) | (is_short & is_padded), is_short

    def _looks_like(self) -> str:
        return "the length of the padded rows of"


class _Mask(UnusedColumn):
    def _judge_rows(self, batch: pa.RecordBatch, steps: Offsets) -> tuple[Array, Array]:
        lists = _integer_lists(batch[self.name])
        return _fits_as_mask(lists, steps), row_sums(lists) < steps

    def _looks_like(self) -> str:
        return "the mask of the padded rows of"

    def _remedy(self) -> str:
        if "pad" not in self.name:
            return super()._remedy()
        return (
            f"if its ones mark the real steps, give `{self.option}={self.name!r}`; if they mark "
            f"the padding, first make attention_mask = {self.name} == 0 with `Eval()`; if it is "
            f"no such mask, `{self.option}='none'`"
        )


def _possible_kinds(field: pa.Field) -> list[type[UnusedColumn]]:
    """The kinds of companion that a column might be, judging by its name and type."""
    name, depth, leaf = field.name, list_depth(field.type), leaf_type(field.type)
    is_integer = pa.types.is_integer(leaf)
    if depth == 1 and _MASK_NAME.fullmatch(name) and (is_integer or leaf == pa.bool_()):
        return [_Mask]
    if depth == 1 and is_integer and name not in _DATA_NAMES and not name.endswith(_DATA_ENDINGS):
        return [_Offsets, _SequenceLengths]
    # pandas turns integers with a gap into floats.
    is_number = not depth and (is_integer or leaf == pa.float64())
    return [_PaddedLength] if is_number and _LENGTH_NAME.search(name.lower()) else []


def suspects(
    schema: pa.Schema, layouts: Sequence[Layout], dropped: Collection[str]
) -> Iterator[UnusedColumn]:
    """Yields a watcher for each way in which an unused column might describe one of `layouts`."""
    open_layouts = [
        layout for layout in layouts if layout.open_options and not layout.has_unknown_type
    ]
    used = {*dropped, *(name for layout in layouts for name in layout.columns)}
    unused = [
        f for f in (schema if open_layouts else ()) if f.name not in used and _possible_kinds(f)
    ]
    if not unused:
        return
    # Metadata ties a companion to one column, but it may fit another too.
    describing = describing_columns(pa.schema(field.remove_metadata() for field in schema))
    has_labels = any(name.startswith("label_") for x in open_layouts for name in x.open_options)
    for layout, field in product(open_layouts, unused):
        options = {option.removeprefix("label_"): option for option in layout.open_options}
        is_for_labels = has_labels and _LABELS_NAME.search(field.name)
        if field.name in describing or (is_for_labels and "label_" not in layout.open_options[0]):
            continue
        for kind in _possible_kinds(field):
            option = options.get("offsets" if kind is _Offsets else "lengths")
            # `offsets='none'` settles that a row is one sequence. A mask settles its padding.
            is_settled = "offsets" not in options
            if kind in (_Mask, _PaddedLength):
                is_settled = layout.companion("lengths") is not None
            if option and not is_settled:
                yield kind(layout, field.name, option)
