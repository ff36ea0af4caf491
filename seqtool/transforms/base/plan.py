"""A plan is a transform fitted to the columns of one input. It knows its output's schema."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pyarrow as pa

from seqtool.formats import Format
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.tally import Aggregate, Tally

if TYPE_CHECKING:
    from seqtool.layouts.layout import Layout

Batches: TypeAlias = Iterator[tuple[pa.RecordBatch, Tally]]


class StoredInput(NamedTuple):
    """The input as its files have it, before any columns are added."""

    format: Format
    columns: Sequence[str]


class OutputKind(NamedTuple):
    """What a plan may need to know about where its rows go."""

    format: Format | None = None  # None for a table in memory.
    in_place: bool = False  # Whether the output replaces the input.
    is_one_of_several: bool = False  # Whether other shards are written by other plans.
    # Partition columns, which are not stored because the output's folders already hold them.
    columns_in_path: tuple[str, ...] = ()

    @property
    def timed_columns(self) -> tuple[str, ...]:
        """The columns that the output uses, if it is timed text such as subtitles. Else empty."""
        return self.format.reads if self.format else ()


class Listener:
    """Hears of a plan's slow work while it goes on. This one ignores it."""

    def say(self, *messages: str) -> None:
        pass

    def advance_audio(self, seconds: float, rows: float) -> None:
        """`seconds` more of audio are done, and they are about that many `rows`."""


class Context(NamedTuple):
    """Everything that a plan depends on, besides the transform's own options."""

    schema: pa.Schema  # The input's schema, with the columns of `--join` and `--values`.
    stored: StoredInput
    side_inputs: Mapping[str, SideInput]
    output: OutputKind = OutputKind()
    threads: int = 1
    first_pass_result: Any = None  # None until the first pass has run. See `Plan`.
    also_keep: tuple[str, ...] = ()  # Columns that `--where` reads, whatever `keep` and `drop` say.
    joined_from: Mapping[str, str] = {}  # The name of the side table, for each of its columns.
    aligned_text: str | None = None  # The unusual column of transcripts that an update is about.
    listener: Listener = Listener()


class RequestedNotice(str):
    """A notice that the user asked for, so that even a quiet run prints it."""


class Plan:
    """`run` turns the input into batches that have `schema`.

    Some plans must see all the input before they can write a row, as `quantize --per tensor` does
    to find its scale. Such a plan sets `needs_first_pass`, and only its `first_pass` is called. The
    results of all shards go to `Transform.combine_first_passes`, and a new plan is made with the
    outcome.
    """

    schema: pa.Schema
    notices: Sequence[str] = ()  # What was inferred, for standard error.
    needs_first_pass = False
    is_reusable = False  # Whether a run leaves it unchanged, so that it can serve other inputs too.
    # The columns that it computes for each input row. Empty for a table of totals, and None if
    # its rows are not those of the input, as for `pack`.
    results: Collection[str] | None = None
    layouts: Sequence["Layout"] = ()  # How it reads the input's sequences.
    depends_on_layouts = True  # False if it only reports them, so that a wrong one does no harm.

    def first_pass(self, table: Input) -> Aggregate:
        raise NotImplementedError

    def run(self, table: Input) -> Batches:
        raise NotImplementedError

    def check_input_filter(self) -> None:
        """Raises if leaving out rows of the input would give wrong results."""
