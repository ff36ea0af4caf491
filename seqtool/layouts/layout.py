"""How a column stores its sequences: reads them from a batch, and builds result columns.

>>> layout = Layout(pa.field("x", pa.list_(pa.int64())), (Companion("offsets", "cuts"),))
>>> column = layout.read(pa.record_batch({"x": [[1, 2, 3]], "cuts": [[0, 2, 3]]}))
>>> column.sequences().to_list()
[[1, 2], [3]]
>>> column.per_sequence("sum", pa.array([3, 3])).values.to_pylist()
[[3, 3]]
>>> doubled = column.same_shape("y", 2 * column.nest.values)
>>> doubled.values.to_pylist(), doubled.own_metadata
([[2, 4, 6]], {'offsets': 'cuts'})
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, to_host
from seqtool.arrow.buffers import from_numpy, validity
from seqtool.arrow.lists import (
    is_list,
    leaf_type,
    list_depth,
    list_level,
    refill,
    stored_lists,
)
from seqtool.arrow.nest import Level, NestedLists, drop_values_under_nulls, wrap
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import BadRowsError, DataError, Fault, refuse_rows
from seqtool.layouts import companions
from seqtool.layouts.columns import TOKENS, only_column_notice
from seqtool.layouts.companions import Refuse
from seqtool.layouts.masks import MaskCheck
from seqtool.layouts.metadata import (
    BOUNDARY_KINDS,
    COMPANION_KINDS,
    MODEL_KEY,
    Metadata,
    get_metadata,
    replace_metadata,
    set_metadata,
)
from seqtool.layouts.quantized import Scheme, by_scale
from seqtool.ops.quantize import SCALE_AXES
from seqtool.ragged import Ragged


class Companion(NamedTuple):
    kind: str  # One of COMPANION_KINDS.
    name: str
    inferred_for: str = ""  # If it was found by its name: the option that could have named it.


class Result(NamedTuple):
    """A column to write."""

    name: str
    values: pa.Array
    own_metadata: Metadata = MappingProxyType({})
    model: pa.Field | None = None  # The input field whose shape the result has.

    @property
    def companions(self) -> list[str]:
        return [self.own_metadata[kind] for kind in COMPANION_KINDS if self.own_metadata.get(kind)]

    def field(self, nullable: bool = True) -> pa.Field:
        """The result's field, which inherits the metadata of `model` if their types are equal.
        It can be non-nullable only if the result replaces `model`."""
        model, type_ = self.model, self.values.type
        replaces = model is not None and model.name == self.name
        metadata = model.metadata if model is not None and model.type == type_ else None
        return replace_metadata(
            pa.field(self.name, type_, nullable or not replaces, metadata), self.own_metadata
        )


def entry_positions(array: pa.Array) -> tuple[NestedLists, pa.Array]:
    """Returns the lists with each innermost entry replaced by its index, and those entries."""
    levels, entries = list[Level](), unwrapped(array)
    while is_list(entries.type):
        level, inner = list_level(entries)
        levels, entries = [*levels, level], unwrapped(inner)
    return NestedLists(tuple(levels), np.arange(len(entries)), validity(entries)), entries


@dataclass(frozen=True)
class Layout:
    """How a column and its companion columns store sequences."""

    field: pa.Field
    companions: tuple[Companion, ...] = ()  # In the order in which they apply.
    width: int | None = None
    scheme: Scheme | None = None  # Set for a quantized column, which is read as floats.
    dequantize_on: Mapping[str, Any] | None = None
    mask_check: MaskCheck | None = None  # Set if the mask or length may not describe this column.
    picked_for: str = ""  # If it was picked without a usual name: the option that could name it.
    # The companion options that the user did not give. Empty if the layout has `boundaries`.
    open_options: tuple[str, ...] = ()

    @cached_property
    def name(self) -> str:
        return str(self.field.name)

    @cached_property
    def leaf(self) -> pa.DataType:
        return leaf_type(self.field.type)

    @property
    def columns(self) -> list[str]:
        return [self.name, *(companion.name for companion in self.companions)]

    @property
    def reads(self) -> list[str]:
        for_mask = self.mask_check.reads if self.mask_check else []
        return list(dict.fromkeys(self.columns + for_mask))

    def companion(self, kind: str) -> str | None:
        return next((each.name for each in self.companions if each.kind == kind), None)

    @cached_property
    def boundaries(self) -> str | None:
        """The name of the offsets or sequence lengths column, if a row holds several sequences."""
        return self.companion("offsets") or self.companion("sequence_lengths")

    @property
    def sequence_depth(self) -> int:
        """The depth of the lists of steps: 1 if a row holds several sequences, or else 0."""
        return 1 if self.boundaries else 0

    @property
    def _shaping_levels(self) -> int:
        return 1 if self.width or self.companion("shape") else 0

    @cached_property
    def step_depth(self) -> int:
        """The number of list levels once a shape or width is applied. Offsets do not add one."""
        return max(1, list_depth(self.field.type)) + self._shaping_levels

    @property
    def is_plain(self) -> bool:
        return not self.companions and self.width is None

    @cached_property
    def has_unknown_type(self) -> bool:
        """Whether the file's writer saw no value, so that the type and the depth are unknown."""
        return bool(pa.types.is_null(self.leaf))

    @cached_property
    def may_be_one_wide(self) -> bool:
        """Whether a step that is a list of one number stands for that number, as in Paddle's [N,
        1]. Otherwise, each inner list is a sequence."""
        if self.step_depth < 2:
            return False
        sizes = [level.size for level in entry_positions(pa.nulls(0, self.field.type))[0].levels]
        return sizes[-1:] == [1] or self.width == 1 or self.boundaries is not None

    def notices(self) -> list[str]:
        picked = [only_column_notice(self.name, self.picked_for)] if self.picked_for else []
        return picked + [
            f"reading {self.name!r} with {each.name!r} as its {each.kind.replace('_', ' ')} "
            f"(found by its name; see `{each.inferred_for}=`)"
            for each in self.companions
            if each.inferred_for
        ]

    def own_metadata(self, *kinds: str) -> dict[str, str]:
        """The metadata for a result that is described by only those kinds of its companions."""
        own = [each for each in self.companions if each.kind != "scale"]
        own_metadata = {each.kind: each.name if each.kind in kinds else "" for each in own}
        if self.width is not None and "shape" in kinds:
            own_metadata["width"] = str(self.width)
        return own_metadata

    def with_given_companions(self, field: pa.Field) -> pa.Field:
        """The output's field for this column, with metadata for companions not found by name."""
        for kind, name, inferred_for in self.companions:
            field = field if inferred_for else set_metadata(field, kind, name)
        return field

    def _refuser(self, companion: str = "") -> Refuse:
        blame = f" (by column {companion!r})" if companion else ""

        def refuse(rows: Array, cause: Callable[[int], str], remedy: str = "") -> None:
            refuse_rows(rows, lambda row: Fault(cause(row) + blame, remedy), self.name)

        return refuse

    def read(self, batch: pa.RecordBatch, least_depth: int = 1) -> Column:
        """Reads the column and applies its companions. A blank one gets `least_depth` levels."""
        stored = stored_lists(batch.column(self.name))
        while self.has_unknown_type and len(stored.levels) < max(
            1, least_depth - self._shaping_levels
        ):
            empty = Level(np.zeros(len(stored.values) + 1, np.int64), stored.valid)
            stored = NestedLists((*stored.levels, empty), stored.values[:0])
        return self._apply_companions(stored, batch)

    def read_positions(self, batch: pa.RecordBatch) -> tuple[Column, pa.Array]:
        """Reads lists of any type, such as text. Returns a column of indices into the innermost
        entries, and those entries."""
        stored, entries = entry_positions(batch.column(self.name))
        return self._apply_companions(stored, batch), entries

    def _apply_companions(self, stored: NestedLists, batch: pa.RecordBatch) -> Column:
        nest = drop_values_under_nulls(stored)
        if self.width is not None:
            nest = companions.by_width(nest, self.width, self._refuser())
        stored_steps = nest.levels[0].lengths
        for companion in self.companions:
            nest = self._apply(companion, batch.column(companion.name), nest)
            if companion.kind == "shape":
                stored_steps = nest.levels[0].lengths
        if self.mask_check and any(c.inferred_for for c in self.companions if c.kind == "lengths"):
            self.mask_check.refuse_doubts(batch)
        return Column(self, stored, nest, stored_steps)

    def _apply(self, companion: Companion, describing: pa.Array, nest: NestedLists) -> NestedLists:
        kind, name, inferred_for = companion
        refuse = self._refuser(name)
        if kind == "scale" and self.scheme is not None:
            scales = drop_values_under_nulls(stored_lists(describing))
            scales.refuse_nulls(0, name)
            on = self.dequantize_on or {"device": "cpu", "threads": 1}
            return by_scale(nest, scales, self.scheme, self.sequence_depth, on, refuse)
        if kind == "lengths" and (self.step_depth > 1 or self.name == "labels"):
            companions.refuse_fractions(nest, describing, refuse)
        numbers = companions.read_companion(describing, name)
        if pa.types.is_null(describing.type):
            return nest  # Any row would just have been refused as null, so the batch is empty.
        if kind == "sequence_lengths" and self.companion("offsets"):
            companions.refuse_other_lengths(nest, numbers, refuse)
            return nest
        if kind == "lengths" and numbers.levels:
            if self.step_depth == 1 and self.name not in TOKENS.usual_names:
                numbers = companions.next_token_mask(
                    numbers, nest, name, bool(inferred_for), refuse
                )
            return companions.by_lengths(nest, numbers, refuse, self.mask_is_optional)
        return companions.APPLY[kind](nest, numbers, refuse)

    @property
    def mask_is_optional(self) -> bool:
        """Whether a row that is not as long as the mask is taken whole, instead of refused."""
        return self.mask_check is not None and self.mask_check.owner is not None

    def read_without_nulls(self, batch: pa.RecordBatch, least_depth: int = 1) -> Column:
        column = self.read(batch, least_depth)
        column.nest.refuse_nulls(0, self.name)
        return column

    def read_ids(self, batch: pa.RecordBatch) -> Column:
        """Reads sequences of one number per step, and refuses nulls. Shape [N, 1] is N steps."""
        return self.as_ids(self.read(batch))

    def as_ids(self, column: Column) -> Column:
        levels = column.nest.levels
        if not self.may_be_one_wide:
            column.nest.refuse_nulls(len(levels), self.name)
            return column
        column.nest.refuse_nulls(len(levels) - 1, self.name)
        if levels[-1].size not in (None, 1):
            raise DataError(f"column {self.name!r} has {levels[-1].size} ids per step, not 1")
        nest = column.folded(1).nest
        return column._replace(nest=nest._replace(values=nest.values.ravel()))


class Column(NamedTuple):
    """One batch of a column: `nest` holds its sequences, `stored` everything that it stores."""

    layout: Layout
    stored: NestedLists
    nest: NestedLists
    stored_steps: Offsets  # The number of steps in each row, including the padding.
    has_open_width: bool = False  # Whether it was folded at a width that its type does not fix.

    @property
    def name(self) -> str:
        return self.layout.name

    def folded(self, width: int | None) -> Column:
        """Turns the innermost lists, which must all be that wide, into an axis of the values."""
        is_open = self.nest.levels[-1].size is None
        return self._replace(nest=self.nest.folded(width, self.name), has_open_width=is_open)

    def sequences(self, depth: int | None = None) -> Ragged:
        """The innermost lists, or those of that depth, each with all the values under it."""
        levels = self.nest.levels
        offsets = levels[-1].offsets if depth is None else self.nest.bounds(depth, len(levels))
        return Ragged.unchecked(self.nest.values, offsets)

    def rows_of(self, sequences: Array, depth: int | None = None) -> Offsets:
        return self.nest.rows_of(len(self.nest.levels) - 1 if depth is None else depth, sequences)

    def which_sequence(self, sequence: int, depth: int | None = None) -> str:
        """A prefix such as "sequence 2: " for a message, or "" if each row is one sequence."""
        depth = len(self.nest.levels) - 1 if depth is None else depth
        [row] = self.rows_of(np.array([sequence]), depth)
        return f"sequence {sequence - self.nest.bounds(0, depth)[row]}: " if depth else ""

    @contextmanager
    def naming_rows(self, columns: Mapping[str, str], depth: int | None = None) -> Iterator[None]:
        """Rewrites an operation's BadRowsError to name rows and columns, instead of sequences and
        operands. `columns` maps each operand to its column."""
        try:
            yield
        except BadRowsError as bad:
            rows, column = self.rows_of(np.array(bad.rows), depth), columns[bad.operand]
            raise bad.renumbered(rows, column, lambda i: self.which_sequence(i, depth)) from None

    def with_nulls(self, valid: Array | None) -> Column:
        """A copy whose stored lists may hold nulls, with a null wherever `valid` is false."""
        levels = tuple(level._replace(entry=None) for level in self.stored.levels)
        whole = self.stored.valid
        if valid is not None:
            whole = np.ones(len(self.stored.values), bool) if whole is None else whole.copy()
            whole[slice(None) if self.nest.origin is None else self.nest.origin] &= valid
        return self._replace(stored=self.stored._replace(levels=levels, valid=whole))

    def per_sequence(self, name: str, values: pa.Array) -> Result:
        """A result with one of these values for each sequence."""
        several = self.layout.boundaries is not None
        own_metadata = self.layout.own_metadata() if several or is_list(values.type) else {}
        if several:
            own_metadata["per"] = "sequence"
        return Result(name, wrap(self.nest.outer_levels(-1), values), own_metadata)

    def same_shape(self, name: str, values: Array, keep_padding: bool = True) -> Result:
        """A result that is stored as this column is, with `values` in place of its real values."""
        values = to_host(values).ravel()
        if self.nest.origin is not None:
            padding = self.stored.values if keep_padding else np.zeros(len(self.nest.origin), "i1")
            with np.errstate(over="ignore"):
                whole = padding.astype(values.dtype)
            whole[self.nest.origin] = values
            values = whole
        field, own_metadata = self.layout.field, self.layout.own_metadata(*COMPANION_KINDS)
        if model := get_metadata(field, MODEL_KEY):
            own_metadata[MODEL_KEY] = model
        return Result(name, refill(self.stored, field.type, values), own_metadata, field)

    def resized(
        self, name: str, steps: pa.Array, ends: Offsets, batch: pa.RecordBatch, same_lengths: bool
    ) -> list[Result]:
        """A result that holds `steps`, cut into sequences by the offsets `ends`. It has no padding,
        and comes with a new offsets column if it needs one."""
        levels = (*self.nest.outer_levels(-1), self.nest.levels[-1].resized(ends))
        if self.layout.boundaries is None:
            return [Result(name, wrap(levels, steps), self.layout.own_metadata())]
        # The sequences stay in their row, one after another.
        rows, within, *deeper = levels
        values = wrap((rows.resized(within.offsets[rows.offsets]), *deeper), steps)
        if same_lengths:
            return [Result(name, values, self.layout.own_metadata(*BOUNDARY_KINDS))]
        marks = companions.offsets_column(within.offsets, rows.offsets)
        if offsets := self.layout.companion("offsets"):
            marks = companions.with_upper_levels(batch[offsets], marks)
        own = Result(f"{name}_offsets", marks)
        return [Result(name, values, self.layout.own_metadata() | {"offsets": own.name}), own]

    def quantized(self, name: str, integers: Array, scales: Array, scheme: Scheme) -> list[Result]:
        """Two results: the integers in this column's shape, and their scales."""
        axes, depth = SCALE_AXES[scheme.per], self.layout.sequence_depth
        levels = self.nest.outer_levels(depth) if axes.per_sequence else ()
        if not axes.per_sequence:
            scales = np.broadcast_to(scales, (len(self.stored_steps), *scales.shape))
        if axes.per_channel:
            listed = np.ones(len(scales), bool)
            if axes.per_sequence and self.has_open_width:
                listed = self.sequences(depth).lengths > 0  # An empty sequence has no known width.
            levels, scales = (*levels, Level(offsets_of(listed * scales.shape[1]))), scales[listed]
        scale = Result(f"{name}_scale", wrap(levels, from_numpy(scales.ravel())))
        result = self.same_shape(name, integers, keep_padding=False)
        # The scales fit this layout alone, so no companion may be found by name later.
        own_metadata = {
            **dict.fromkeys(COMPANION_KINDS, ""),
            **result.own_metadata,
            **scheme.own_metadata(scale.name),
        }
        return [result._replace(own_metadata=own_metadata), scale]
