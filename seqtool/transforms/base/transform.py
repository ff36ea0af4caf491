"""The base classes of transforms. A transform holds a command's options, and makes its plan."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeAlias, TypedDict

import pyarrow as pa

from seqtool.errors import UsageError, check_choice, without_secrets
from seqtool.formats.options import CsvOptions, NamedCompanions, ReadOptions, WriteOptions
from seqtool.layouts.detection import LayoutOptions
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally

Names: TypeAlias = str | Sequence[str]  # In a str, commas separate them.
ERROR_MODES = ("stop", "null")
MATCH_MODES = ("path", "name")
FIELD_ENTRY = re.compile(r"^(?P<name>[a-z_]+): .*(\n +.*)*", re.MULTILINE)  # In a docstring.


class OpenSideTable(NamedTuple):
    """A table that a transform needs besides its input, opened for reading."""

    name: str
    schema: pa.Schema
    table: Input
    value_counts: Callable[[str], Iterator[tuple[int, int]]]  # See `OpenTable.value_counts`.


class SideTables(NamedTuple):
    given: Sequence[Any]  # Paths, or tables in memory.
    gather: Callable[
        [Sequence[OpenSideTable]], SideInput
    ]  # Extracts what is needed from the tables.


class OutputScope(NamedTuple):
    """Which rows must reach the same output. By default each row stands alone."""

    ids: tuple[str, ...] = ()  # Rows that agree in these columns must stay together.
    only_adjacent: bool = False  # If set, that holds only for consecutive rows.
    needs_all_rows: bool = False  # If set, all rows must stay together.


class ScoredColumns(NamedTuple):
    """The columns that a transform compares. A join must not lose any of the references."""

    reference: str
    hypothesis: str | None  # None if the transform computes it.
    # Counts references that match no row as deleted. It takes them and the first one's location.
    as_deleted: Callable[[pa.Array, str], Tally]


def _short_repr(value: object) -> str:
    """A repr that leaves out the rows of a table and the password in a URI."""
    if isinstance(value, list):
        return f"[{', '.join(map(_short_repr, value))}]"
    if hasattr(value, "__arrow_c_stream__"):
        return f"<{type(value).__name__}>"
    return without_secrets(repr(value))


def _with_inherited_fields(transform: type) -> str:
    """A class's docstring, followed by what its bases say of their fields, so `help` has all."""
    docstring = inspect.cleandoc(transform.__doc__ or "")
    for base in transform.__mro__[1:]:
        for entry in FIELD_ENTRY.finditer(inspect.cleandoc(base.__doc__ or "")):
            name = entry["name"]
            if name not in vars(transform) and f"\n{name}: " not in docstring:
                docstring += f"\n{entry[0]}"
    return docstring


# A transform is small and can be pickled, so that threads and Ray workers run the same one.
@dataclass(frozen=True, kw_only=True)
class Transform:
    """A command with its options. `seqtool.apply` runs it on a table.

    keep: The input columns to carry through, as a list or as names separated by commas. Without it,
        all are carried. A column's companions, such as its mask, come with it.
    drop: The input columns to leave out, in the same form as `keep`.
    join: A table, in memory or at a path, whose columns are added to the rows with the same id. A
        path may also name text files, which are added as `text`.
    update: A table like `join`, whose values replace those of the rows with the same id. Other rows
        stay as they are, and an empty cell changes nothing.
    on: The key column of `join`, or else of `update`. Without it, the key is `id` or a similar
        name, such as `utt_id`.
    match: How an id that equals no key of `join` or `update` is matched: "path" by the end of its
        path, or "name" by its file name alone. Default "path".
    values: The path of a flat .npy or Parquet file. Adds the column `values`, which holds that
        file's steps from each row's `start` to its `end`.
    where: A condition, such as "gap < 20 and len(text) > 0". Only the rows for which it holds are
        kept. It may name input columns and results.
    csv_separator: The character between the cells of CSV or TSV input, or "tab". Without it, the
        separator is detected.
    csv_header: The line of CSV or TSV input that holds the header, counted from 1, or "none" if
        there is no header. Without it, the header is the first line after any obvious title.
    csv_quotes: Whether quotes enclose the cells of CSV or TSV input: "yes" or "no". Without it,
        they do in CSV, and for TSV it is detected.
    csv_escapes: Whether to read and write TSV with backslash escapes, as PostgreSQL does.
    """

    keep: Names | None = None
    drop: Names = ()
    join: Any = None  # A path, or a table in memory.
    update: Any = None
    on: str | None = None
    match: str = "path"
    values: str | os.PathLike[str] | None = None
    where: str | None = None
    csv_separator: str | None = None
    csv_header: int | str | None = None  # The number of its line, or "none".
    csv_quotes: str | None = None
    csv_escapes: bool = False

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Transform.__repr__  # type: ignore[method-assign]  # Or dataclass writes one.
        cls.__doc__ = _with_inherited_fields(cls)

    def __repr__(self) -> str:
        """Only the fields that differ from their defaults, with the transform's own first.

        >>> import seqtool
        >>> seqtool.Enumerate(3, keep="id,text", no_pad=True)
        Enumerate(win=3, no_pad=True, keep=('id', 'text'))
        """
        shown = []
        for field in sorted(fields(self), key=lambda x: x.name not in type(self).__annotations__):
            value = getattr(self, field.name)
            if type(value) is not type(field.default) or value != field.default:
                shown.append(f"{field.name}={_short_repr(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is field.default:
                continue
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
        sides = {x: given for x in ("join", "update") if (given := getattr(self, x)) is not None}
        if not sides and (self.on is not None or self.match != "path"):
            option = "on" if self.on is not None else "match"
            raise UsageError("there is nothing to join", f"`{option}=` needs `join=` or `update=`")
        for option, given in sides.items():
            if not (isinstance(given, str | os.PathLike) or hasattr(given, "__arrow_c_stream__")):
                reason = f"{option} must be a path or a table, not a {type(given).__name__}"
                raise UsageError(reason)

    @property
    def stops_at_bad_rows(self) -> bool:
        return True

    @property
    def scope(self) -> OutputScope:
        return OutputScope()

    def read_options(self) -> ReadOptions:
        companions = None
        if isinstance(self, LayoutOptions):
            companions = NamedCompanions(self.offsets, self.lengths)
        return ReadOptions(
            csv=self.csv_options(), text_columns=self.scored_column_names, companions=companions
        )

    def write_options(self) -> WriteOptions:
        return WriteOptions(csv_escapes=self.csv_escapes)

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
    def scored_column_names(self) -> tuple[str, ...]:
        """The names that the columns of references and hypotheses may have, if it compares any."""
        return ()

    def scoring(self, schema: pa.Schema) -> ScoredColumns | None:
        return None

    def side_inputs(self) -> Mapping[str, SideInput]:
        """The files that the transform needs besides the table, keyed by option name."""
        return {}

    def side_tables(self) -> Mapping[str, SideTables]:
        """Like `side_inputs`, but for tables in any format, which the runner opens."""
        return {}

    def stamps_of_files_named_in(self, table: Input, context: Context) -> list[object]:
        """Values that change whenever a file changes that the rows name and the transform reads."""
        return []

    def plan(self, context: Context) -> Plan:
        raise NotImplementedError

    def checked_plan(self, context: Context) -> Plan:
        plan = self.plan(context)
        if not plan.schema.names:
            raise UsageError("no column is left to write")
        return plan

    def combine_first_passes(self, first_passes: list[Any]) -> list[Any]:
        """Turns the shards' first passes into a `first_pass_result` for each, never None."""
        raise NotImplementedError

    def summary_figures(self, tally: Tally) -> list[str]:
        """The figures that this transform adds to the closing summary."""
        return []


@dataclass(frozen=True, kw_only=True)
class TolerantTransform(Transform):
    """A transform that can go on after a bad row.

    on_error: What a bad row does: "stop" raises an error, and "null" gives the row null results and
        puts the cause in the column `error`. Default "stop".
    """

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
class KernelTransform(TolerantTransform):
    """A transform that runs a kernel, to add or replace columns.

    as_: The name of the result column. It may be the name of an input column, which is replaced.
    device: Where to compute: "cpu", "cuda" or "cuda:N". Without it, the environment variable
        SEQTOOL_DEVICE decides, and otherwise it is the CPU.
    kernel: The name of the provider that must run the kernels. `seqtool kernels` lists them.
    """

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
