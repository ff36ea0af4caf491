"""The options of `Chunk`, and the choice of its main column and its plan."""

from dataclasses import KW_ONLY, dataclass, replace

import pyarrow as pa

from seqtool.arrow.lists import list_depth
from seqtool.errors import UsageError, check_count, plural, quoted_list
from seqtool.layouts.columns import (
    NUMBERS,
    TOKENS,
    USUAL_NAMES,
    find_column,
    holds_sequences,
    sequence_columns,
)
from seqtool.layouts.detection import LayoutOptions, find_layout, pick_layout, side_layout
from seqtool.layouts.layout import Layout
from seqtool.layouts.masks import ColumnRelations, FitsByColumn
from seqtool.ops.dispatch import whole_number
from seqtool.ops.limits import MAX_ROW_VALUES
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally, merged
from seqtool.transforms.base.transform import Names, Transform
from seqtool.transforms.chunk.blocks import Blocks
from seqtool.transforms.chunk.cut_columns import CutColumns
from seqtool.transforms.chunk.joining import JoiningPlan
from seqtool.transforms.chunk.pieces import Pieces
from seqtool.transforms.chunk.whole import WholeBlocks


@dataclass(frozen=True)
class Chunk(Transform, LayoutOptions):
    """Cuts sequences into pieces, with a row for each piece, and adds `chunk_start`, the step at
    which the piece starts. Columns that are not cut are repeated for each piece.

    size: The number of steps in each piece. The last piece may be shorter.
    stride: The number of steps from one piece to the next. Without it, it equals `size`.
    concat: Whether to join all the sequences first, and cut the result into blocks. Blocks have no
        `chunk_start`, and leave out the columns that have no entry for each step.
    whole: Whether to pack whole sequences into blocks of at most `size` steps instead, by best
        fit. Adds `seq_lengths`, and `position_ids` that restart with each sequence.
    eos: With `concat` or `whole`, the id to put after each sequence that does not end in it.
    column: The columns to cut. Without it, the main column is cut, along with every column that has
        an entry for each of its steps, such as labels and masks.
    """

    size: int
    _: KW_ONLY
    stride: int | None = None
    concat: bool = False
    whole: bool = False
    eos: int | None = None
    column: Names = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("size", whole_number(self.size, "size"))
        check_count("stride", self.stride)
        if max(self.size, self._stride) > MAX_ROW_VALUES:
            raise UsageError(f"the limit for a size or a stride is {MAX_ROW_VALUES:,} steps")
        if self.eos is not None:
            whole_number(self.eos, "eos")
            if not (self.concat or self.whole):
                remedy = "`eos=` needs `concat=True` or `whole=True`"
                raise UsageError("an end id is only for joined sequences", remedy)
        if self.whole and (self.concat or self.stride is not None):
            remedy = "give `whole=True` without `concat=True` and `stride=`"
            raise UsageError("whole sequences are never cut", remedy)
        if self.concat and self._stride > self.size:
            raise UsageError("steps between the blocks would be lost", "give a smaller `stride=`")

    @property
    def _stride(self) -> int:
        return int(self.stride or self.size)

    def _main_layout(self, schema: pa.Schema) -> Layout:
        for name in self.column:
            if not list_depth(type_ := find_column(schema, name, "column").type):
                raise UsageError(f"column {name!r} holds {type_}, not lists")
        if not self.column:
            blank = [field.name for field in schema if pa.types.is_null(field.type)]
            has_tokens = {"tokens", "input_ids"} & {*sequence_columns(schema), *blank}
            role = TOKENS if has_tokens or self.eos is not None else NUMBERS
            return pick_layout(schema, None, role, self)
        numbers = [name for name in self.column if holds_sequences(schema.field(name).type)]
        main = ([name for name in numbers if name in USUAL_NAMES] or numbers or self.column)[0]
        if not numbers and not self.gives_layout:
            # A companion such as `attention_mask` describes the token ids, not lists of words.
            return side_layout(schema, main, self)
        return find_layout(schema, main, NUMBERS, self)

    def plan(self, context: Context) -> Plan:
        main = self._main_layout(context.schema)
        asked = [main.name, *self.column]
        if dropped := [name for name in asked if name in self.drop]:
            raise UsageError(f"{dropped[0]!r} is to be cut, so it cannot be dropped")
        joins = self.concat or self.whole
        if context.output.in_place and (joins or self._stride > self.size):
            erased = "the rows that are joined" if joins else "the steps between the pieces"
            raise UsageError(f"in place, it would erase {erased}", "write another file")
        # Pieces have no padding, so they can do without these companions.
        needing = replace(self, drop=[name for name in self.drop if name not in main.columns])
        kept = kept_columns(needing, context, {main.name: main.columns[1:]}, also_keep=asked)
        kept = [name for name in kept if name not in self.drop]
        columns = CutColumns(context, main, kept, self.column, self)
        if not joins:
            return Pieces(columns, context, int(self.size), self._stride)
        blocks: JoiningPlan
        if self.whole:
            blocks = WholeBlocks(columns, context, int(self.size), self.eos, list(self.keep or ()))
        else:
            blocks = Blocks(columns, context, int(self.size), self._stride, self.eos)
        if not blocks.needs_first_pass and (lost := set(blocks.left_out) & set(self.keep or ())):
            raise UsageError(
                f"a block holds many rows, and {quoted_list(sorted(lost))} has no entry for each "
                "step",
                "leave it out of `keep=`",
            )
        return blocks

    def combine_first_passes(self, first_passes: list[FitsByColumn]) -> list[ColumnRelations]:
        return [merged(FitsByColumn(), first_passes).verdict()] * len(first_passes)

    def summary_figures(self, tally: Tally) -> list[str]:
        figures = []
        if between := tally.sums["steps between"]:
            figures.append(f"{plural(between, 'step')} left out between the pieces")
        if short := tally.sums["short blocks"]:
            figures.append(f"{plural(short, 'block')} of fewer than {self.size:,} steps")
        if room := tally.sums["room"]:
            figures.append(f"blocks {100 * tally.sums['packed steps'] / room:.2f} % full")
        if empty := tally.sums["empty sequences"]:
            figures.append(f"{plural(empty, 'empty sequence')} left out")
        return figures
