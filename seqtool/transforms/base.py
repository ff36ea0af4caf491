"""A transform is a command's options. Fitted to one input's columns, it becomes a plan."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import take_rows
from seqtool.errors import BadRowsError, DataError, Fault, UsageError, check_choice
from seqtool.formats.base import CsvOptions
from seqtool.formats.side_inputs import SideInput
from seqtool.transforms.aggregate import Aggregate, Tally

if TYPE_CHECKING:
    from seqtool.layouts.layout import Layout

Item = TypeVar("Item")
Value = TypeVar("Value")
Names: TypeAlias = str | Sequence[str]  # In a str, commas separate them.
Batches: TypeAlias = Iterator[tuple[pa.RecordBatch, Tally]]
ERROR_MODES = ("stop", "null")
MATCH_MODES = ("path", "name")


class BadRow(NamedTuple):
    column: str
    fault: Fault


class Excerpt(NamedTuple):
    """A batch of the input, and where it came from."""

    batch: pa.RecordBatch
    source: str = ""
    first_row: int = 0
    row_sources: Sequence[str] = ()  # A name for each row, where it is a file or an array.
    # The rows that are bad already, as those without a match in a join are. Wording takes time.
    bad_rows: Mapping[int, Callable[[], BadRow]] = {}
    gapped_rows: Array | None = None  # The rows' numbers, if some between them were left out.

    @property
    def causes(self) -> dict[int, str]:
        worded = {row: word() for row, word in self.bad_rows.items()}
        return {row: f"{column}: {fault.reason}" for row, (column, fault) in worded.items()}

    def part(self, start: int, end: int) -> "Excerpt":
        rows, bad = range(start, min(end, self.batch.num_rows)), self.bad_rows
        return self._replace(
            batch=self.batch.slice(start, len(rows)),
            first_row=self.first_row + start,
            row_sources=self.row_sources[start:end],
            bad_rows={row - start: bad[row] for row in (rows if bad else ()) if row in bad},
            gapped_rows=None if self.gapped_rows is None else self.gapped_rows[start:end],
        )

    def in_source(self, rows: int | Array) -> Any:
        """Their numbers there."""
        return self.first_row + rows if self.gapped_rows is None else self.gapped_rows[rows]

    def only(self, rows: Array) -> "Excerpt":
        """The rows rise."""
        bad = np.flatnonzero(np.isin(rows, list(self.bad_rows))).tolist()
        # A batch without columns would lose its number of rows.
        batch = take_rows(self.batch, rows) if self.batch.num_columns else self.batch[: len(rows)]
        return self._replace(
            batch=batch,
            row_sources=self.row_sources and [self.row_sources[row] for row in rows],
            bad_rows={index: self.bad_rows[rows[index]] for index in bad},
            gapped_rows=self.in_source(rows),
        )

    def place(self, row: int) -> str:
        if self.row_sources:
            return self.row_sources[row]
        return f"{self.source}, row {self.in_source(row)}"

    def first_failure(self) -> DataError:
        column, fault = self.bad_rows[row := min(self.bad_rows)]()
        return self.located(BadRowsError([row], lambda _: fault, column))

    def located(self, bad: BadRowsError, row: int | None = None) -> DataError:
        """The first of the bad rows. `row` is its number here, if it has another in `bad`."""
        fault = bad.fault(bad.rows[0])
        error = DataError(fault.reason, fault.table_remedy or fault.remedy, self.source)
        error.column = bad.operand
        row = bad.rows[0] if row is None else row
        if self.row_sources:
            error.source = self.row_sources[row]
        else:
            error.row = int(self.in_source(row))
        return error


class Input(Protocol):
    """What a plan reads from, with the threads that it may use."""

    schema: pa.Schema

    def excerpts(self, columns: list[str], growth: float = 1) -> Iterator[Excerpt]: ...
    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]: ...
    def allow_second_pass(self) -> None: ...


class InputView:
    """An `Input` that changes the excerpts of another."""

    def __init__(self, table: Input) -> None:
        self.table, self.schema = table, table.schema

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        return self.table.map(function, items)

    def allow_second_pass(self) -> None:
        self.table.allow_second_pass()


class OpenSide(NamedTuple):
    """A table besides the input."""

    name: str
    schema: pa.Schema
    table: Input
    value_counts: Callable[[str], Iterator[tuple[int, int]]]  # As an `OpenTable`'s.


class SideTables(NamedTuple):
    given: Sequence[Any]  # Paths, or tables in memory.
    gather: Callable[[Sequence[OpenSide]], SideInput]  # Takes from them what is needed.


class Context(NamedTuple):
    """What a transform is fitted to."""

    schema: pa.Schema
    input_format: str
    side_inputs: Mapping[str, SideInput]
    output_format: str | None = None  # None for a table in memory.
    in_place: bool = False
    in_path: tuple[str, ...] = ()  # Partition columns, where the output's path holds them.
    is_one_of_several: bool = False  # Shards.
    finding: Any = None  # What the survey has learnt, once there has been one.
    joined: tuple[str, ...] = ()  # The schema's last columns, which are the side table's.
    needed: tuple[str, ...] = ()  # Carried for a condition's sake, whatever is kept or dropped.
    threads: int = 1


class Answer(str):
    """A notice that was asked for, so that even a quiet run says it."""


class Plan:
    schema: pa.Schema  # Of the output.
    notices: Sequence[str] = ()  # What was guessed.
    # Whether it must first see all the input. The transform is then planned again, with a finding.
    needs_survey = False
    # The rest is for `where`. The columns that it computes for each row of the input, or None if
    # its rows are other rows. Totals have none, so the condition chooses the rows that they count.
    results: Collection[str] | None = None
    layouts: Sequence["Layout"] = ()  # With which it reads the input's columns.
    needs_every_row = False
    filters_input = (
        False  # Whether it leaves rows out, and stops at those of the rest that are bad.
    )
    depends_on_layouts = True  # False if it only reports them.

    def survey(self, table: Input) -> Aggregate:
        raise NotImplementedError

    def surveyed(self, table: Input) -> Aggregate:
        table.allow_second_pass()
        return self.survey(table)

    def run(self, table: Input) -> Batches:
        raise NotImplementedError


class Scope(NamedTuple):
    """Which rows must reach the same output. By default each row stands alone."""

    ids: tuple[str, ...] = ()  # Those that agree in these columns,
    only_adjacent: bool = False  # or only a run of them;
    is_whole: bool = False  # or all of them.


class Scoring(NamedTuple):
    """The columns that a transform compares. A join must not lose any of the references."""

    reference: str
    hypothesis: str | None  # None if the transform computes it.
    # Counts references that get no row as deleted. It is given them, and where the first one is.
    as_deleted: Callable[[pa.Array, str], Tally]


@dataclass(frozen=True, kw_only=True)
class Transform:
    """It is small and can be pickled, so that threads and Ray run the same one."""

    keep: Names | None = None
    drop: Names = ()
    join: Any = None  # A path, or a table in memory.
    on: str | None = None
    match: str = "path"
    values: str | os.PathLike[str] | None = None
    where: str | None = None
    csv_separator: str | None = None
    csv_header: int | str | None = None  # The number of its line, or "none".
    csv_quotes: str | None = None
    csv_escapes: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type in (Names, Names | None) and value is not None:
                names = filter(None, value.split(",")) if isinstance(value, str) else value
                object.__setattr__(self, field.name, tuple(dict.fromkeys(names)))
            elif field.type is bool and value not in (True, False):
                raise UsageError(f"{field.name} must be True or False, not {value!r}")
            elif field.type == str | None and not isinstance(value, str | None):
                raise UsageError(f"{field.name} must be a str, not {value!r}")
        if not isinstance(self.values, str | os.PathLike | None):
            raise UsageError(f"values must be a path, not a {type(self.values).__name__}")
        check_choice("match", self.match, MATCH_MODES)
        self.csv_options()
        if self.join is None:
            if self.on is not None or self.match != "path":
                option = "on" if self.on is not None else "match"
                raise UsageError("there is nothing to join", f"`{option}=` needs `join=`")
        elif not (
            isinstance(self.join, str | os.PathLike) or hasattr(self.join, "__arrow_c_stream__")
        ):
            raise UsageError(f"join must be a path or a table, not a {type(self.join).__name__}")

    @property
    def stops_at_bad_rows(self) -> bool:
        return True

    @property
    def scope(self) -> Scope:
        return Scope()

    @property
    def format_options(self) -> Mapping[str, Any]:
        """The options that are meant for a file's reader or writer."""
        options: dict[str, Any] = {"csv": self.csv_options(), "text_columns": self.scored_texts}
        if hasattr(self, "width"):  # It has options for a layout.
            options["companions"] = {kind: getattr(self, kind) for kind in ("offsets", "lengths")}
        return options

    def csv_options(self) -> CsvOptions:
        separator = "\t" if self.csv_separator in ("tab", "\\t") else self.csv_separator
        if separator is not None and not re.fullmatch(r"[\x01-\t\x0e-!#-~]", separator):
            reason = (
                f"the separator must be tab, or one ASCII character but a quote, not {separator!r}"
            )
            raise UsageError(reason)
        header = None if self.csv_header is None else str(self.csv_header)
        if header is not None and not re.fullmatch("none|[1-9][0-9]{0,8}", header):
            raise UsageError(f"the header must be a line's number from 1, or none, not {header!r}")
        if self.csv_quotes is not None:
            check_choice("csv_quotes", self.csv_quotes, ("yes", "no"))
        return CsvOptions(
            separator,
            None if header is None else 0 if header == "none" else int(header),
            None if self.csv_quotes is None else self.csv_quotes == "yes",
            self.csv_escapes,
        )

    @property
    def scored_texts(self) -> tuple[str, ...]:
        """The names that its references and hypotheses may have, if it compares any."""
        return ()

    def scoring(self, schema: pa.Schema) -> Scoring | None:
        return None

    def side_inputs(self) -> Mapping[str, SideInput]:
        """The files that it needs besides the table, by the options that name them."""
        return {}

    def side_tables(self) -> Mapping[str, SideTables]:
        """As `side_inputs`, for tables in any format. The run opens them."""
        return {}

    def stamps_of_files_named_in(self, table: Input) -> list[object]:
        """If its rows name files that it reads: something that changes when any of those does."""
        return []

    def plan(self, context: Context) -> Plan:
        raise NotImplementedError

    def fit(self, context: Context) -> Plan:
        plan = self.plan(context)
        if not plan.schema.names:
            raise UsageError("no column is left to write")
        return plan

    def findings(self, surveys: list[Any]) -> list[Any]:
        """From the survey of each shard, what each is planned with. None of them may be None."""
        raise NotImplementedError

    def figures(self, tally: Tally) -> list[str]:
        """Its own part of the summary."""
        return []


@dataclass(frozen=True, kw_only=True)
class Tolerant(Transform):
    """A transform that can go on after a bad row, and write its cause in `error`."""

    on_error: str = "stop"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("on_error", self.on_error, ERROR_MODES)

    @property
    def stops_at_bad_rows(self) -> bool:
        return self.on_error == "stop"


class Placement(TypedDict):
    """The operations' arguments that say where they run."""

    device: str | None
    kernel: str | None
    threads: int


@dataclass(frozen=True, kw_only=True)
class Computation(Tolerant):
    """A transform that runs a kernel, to add or replace columns."""

    as_: str | None = None
    device: str | None = None
    kernel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.as_ == "":
            raise UsageError("the result's name is empty", "give `as_=` a column name")

    @property
    def placement(self) -> Placement:
        return Placement(device=self.device, kernel=self.kernel, threads=1)
