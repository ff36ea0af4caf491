"""The options and the plan of `Overlap`."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import from_numpy, take
from seqtool.arrow.lists import leaf_type
from seqtool.arrow.nest import Level
from seqtool.errors import DataError, UsageError, plural, quoted_list
from seqtool.layouts.columns import TOKENS, find_column, sequence_columns, usual_texts
from seqtool.layouts.detection import ColumnOptions, LayoutOptions, pick_layout
from seqtool.layouts.layout import Result
from seqtool.layouts.texts import has_text, pick_text, read_texts
from seqtool.ops.dispatch import target_for
from seqtool.ops.enumerate import place_windows
from seqtool.ops.overlap import Search, check_either
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import KernelTransform, SideTables
from seqtool.transforms.overlap.against import Compared, SideTokens, gather_tokens, known_windows
from seqtool.transforms.overlap.words import word_numbers

_AGAINST = TOKENS._replace(option="against_column")


def _means_text(schema: pa.Schema, name: str | None, option: str) -> bool:
    """Whether the column to compare is text: by its type, or as the table has no tokens."""
    if name is not None:
        return has_text(find_column(schema, name, option))
    if set(TOKENS.usual_names).intersection(schema.names):
        return False
    lists = sequence_columns(schema)
    integers = [n for n in lists if pa.types.is_integer(leaf_type(schema.field(n).type))]
    if integers and (texts := usual_texts(schema)):
        remedy = f"say which with `{option}=`: {quoted_list([*texts, *integers])}"
        raise UsageError("several columns fit", remedy)
    return not integers and (bool(usual_texts(schema)) or any(map(has_text, schema)))


@dataclass(frozen=True)
class Overlap(KernelTransform, ColumnOptions):
    """Finds the windows that occur in another table, or earlier in their own sequence. Adds
    `matches`, the number of such windows, and `overlap`, the share of the steps that they cover.
    With `as_="x"`, the two columns are `x_matches` and `x`. In a column of text, the steps are the
    words, compared without case and punctuation.

    win: The number of steps in each window.
    against: The table to look in: a path, a table in memory, or a list of those. Its windows are
        held in memory, and a shorter sequence is looked for whole.
        Give either this or `repeats`.
    against_column: The column to compare in `against`. Without it, the column is found in the
        same way as the input's.
    against_id: A column of `against`. Adds `matched`: its values in the rows that were found.
    repeats: Whether to look earlier in the same sequence, instead of in another table.
    """

    win: int
    _: KW_ONLY
    against: Any = None  # A path or a table in memory, or a list of those.
    against_column: str | None = None
    against_id: str | None = None
    repeats: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_either(self._tables or None, self.repeats)
        place_windows(np.zeros(1, np.int64), self.win)  # Checks `win` before a table is read.
        for option in ("against_column", "against_id"):
            if self.repeats and getattr(self, option) is not None:
                raise UsageError("there is no other table", f"`{option}=` needs `against=`")
        for given in self._tables:
            if not (isinstance(given, str | os.PathLike) or hasattr(given, "__arrow_c_stream__")):
                raise UsageError(f"against must be a path or a table, not a {type(given).__name__}")

    @property
    def _tables(self) -> list[Any]:
        if isinstance(self.against, list | tuple):
            return list(self.against)
        return [] if self.against is None else [self.against]

    def _column_against(self, schema: pa.Schema) -> Compared:
        """The column in an `against` table. The input's options apply if it has those columns."""

        def if_there(name: str | None) -> str | None:
            return name if name == "none" or name in schema.names else None

        options = LayoutOptions(offsets=if_there(self.offsets), lengths=if_there(self.lengths))
        name = self.against_column or if_there(self.column)
        if name is not None and pa.types.is_null(find_column(schema, name, "against_column").type):
            raise DataError(f"column {name!r} is empty, so nothing could match")
        if _means_text(schema, name, "against_column"):
            text, notices = pick_text(schema, name, "against_column", [self.against_id])
            return Compared(text, None, notices)
        layout = pick_layout(schema, name, _AGAINST, options)
        return Compared(layout.name, layout, layout.notices())

    def side_tables(self) -> Mapping[str, SideTables]:
        gather = partial(
            gather_tokens, column_in=self._column_against, win=self.win, id_column=self.against_id
        )
        return {} if self.repeats else {"against": SideTables(self._tables, gather)}

    def plan(self, context: Context) -> Plan:
        return _Overlaps(self, context)

    def summary_figures(self, tally: Tally) -> list[str]:
        return [f"{plural(tally.sums['with matches'], 'sequence')} with a match"]


class _Overlaps(ColumnPlan):
    def __init__(self, options: Overlap, context: Context) -> None:
        schema, side = context.schema, context.side_inputs.get("against")
        assert isinstance(side, SideTokens | None)
        self._options, self._side, self._layout = options, side, None
        self._known = side.load(known_windows, options.win) if side else None
        # An input with both tokens and text is compared in whichever the other table has.
        if side and options.column is None and usual_texts(schema):
            is_in_words = side.words is not None or not sequence_columns(schema)
        else:
            is_in_words = _means_text(schema, options.column, "column")
        if side and is_in_words != (side.words is not None):
            ours, theirs = ("text", "tokens") if is_in_words else ("tokens", "text")
            raise UsageError(
                f"the input's {ours} cannot be compared with the {theirs} of {side.name}",
                "name columns of one kind with `column=` and `against_column=`, or put the text "
                "through `Tokenize()` first",
            )
        if is_in_words:
            self._text, notices = pick_text(schema, options.column, "column")
            self.set_up_output(options, context, [], required=[self._text])
            self.notices = notices
        else:
            self._layout = options.main_layout(schema, TOKENS)
            self.set_up_output(options, context, [self._layout])

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        options, side = self._options, self._side
        if column := self._layout and self._layout.read_ids(batch):
            tokens = column.sequences()
        else:
            words = (side and side.words) or {}
            number_of = (lambda word: words.get(word, -1)) if side else None
            tokens = word_numbers(read_texts(batch, self._text), number_of)
        search = Search(tokens, options.win, self._known, target_for(**self.placement(batch)))
        matches, share = search.matches()
        prefix = f"{options.as_}_" if options.as_ else ""
        arrays = {
            f"{prefix}matches": from_numpy(matches),
            options.as_ or "overlap": from_numpy(share),
        }
        if side and side.ids is not None:
            matched = search.matched()
            arrays[f"{prefix}matched"] = Level(matched.offsets).wrap(take(side.ids, matched.values))
        results = [(column.per_sequence if column else Result)(*each) for each in arrays.items()]
        return BatchResults(results, sums=Counter({"with matches": int(np.count_nonzero(matches))}))
