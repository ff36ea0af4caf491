"""Prints a table for people: the first rows, one per line, and the row count."""

import sys
from collections.abc import Sequence
from itertools import repeat

import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqtool.arrow.buffers import is_number, is_string
from seqtool.errors import plural, printable
from seqtool.formats.base import Sink, Writer, naming_text_errors
from seqtool.formats.options import WriteOptions
from seqtool.formats.schema.foreign_metadata import opaque_type_name
from seqtool.formats.terminal.abbreviate import abbreviated
from seqtool.layouts.metadata import get_metadata
from seqtool.text.scoring.diffs import LINE_LABELS, padded, pairs_of

SHOWN_ROWS = 20
_ERROR_STYLES = {"S": "yellow", "D": "red", "I": "green"}
_PIPE_WIDTH = 160
_WIDEST, _ROOMY, _NARROWEST, _GAP = 100, 26, 14, 3


def _console(sink: Sink) -> Console:
    width = None if sink.is_terminal else _PIPE_WIDTH
    return Console(force_terminal=sink.is_terminal, width=width, highlight=False)


def render(sink: Sink, *renderables: Table | Text) -> None:
    console = _console(sink)
    with console.capture() as captured:
        for renderable in renderables:
            console.print(renderable)
    sink.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()).encode())


def as_text(text: str, style: str = "") -> Text:
    """Text that rich will not read as markup, and that has no control codes."""
    return Text(printable(text), style)


def new_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _widths(
    wanted: dict[str, int], least: dict[str, int], room: int, results: Sequence[str]
) -> dict[str, int]:
    """Divides `room` among the columns, serving the result columns first.

    If even the `least` widths do not fit, it drops input columns, then results in their order, and
    finally the first column, which is the id.
    """
    widths = dict(least)

    def room_left() -> int:
        return room - sum(widths.values()) - _GAP * (len(widths) - 1)

    first, *others = widths
    inputs = [name for name in others if name not in results]
    for name in [*inputs[: None if results else -1], *results[:-1], first]:
        if room_left() < 0 and len(widths) > 1 and name in widths:
            del widths[name]
    for group in (results, widths):
        for _ in range(room_left()):
            if cramped := [
                name for name in widths if name in group and widths[name] < wanted[name]
            ]:
                widths[min(cramped, key=widths.__getitem__)] += 1
    return widths


def _in_blocks(wanted: dict[str, int], room: int) -> list[dict[str, int]]:
    """Spreads the columns over as many tables as they need. Each starts with the first column."""
    first, *others = wanted
    blocks = [{first: min(wanted[first], room // 2)}]
    for name in others:
        width = min(wanted[name], room - blocks[0][first] - _GAP)
        if sum(blocks[-1].values()) + _GAP * len(blocks[-1]) + width > room:
            blocks.append({first: blocks[0][first]})
        blocks[-1][name] = width
    return blocks


def _diff_lines(diff: str, room: int) -> list[Text]:
    """Colours a diff, and wraps it so that the two texts stay aligned above each other."""
    lines: list[Text] = []
    for pair in pairs_of(diff):
        words = padded(tuple(map(printable, pair)))
        if not lines or lines[-1].cell_len + 1 + cell_len(words[0]) > room:
            lines += map(Text, LINE_LABELS)
        for line, word in zip(lines[-len(LINE_LABELS) :], words, strict=False):
            line.append(" ").append(word, _ERROR_STYLES.get(pair[-1]))
    return lines


class TableWriter(Writer):
    draws_at_the_end = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        self._rows = 0
        self._shows_everything = options.shows_everything
        self._most_rows = sys.maxsize if self._shows_everything else SHOWN_ROWS
        self._values: dict[str, list[pa.Array]] = {name: [] for name in schema.names}
        self._diffs = [f.name for f in schema if get_metadata(f, "diff") and is_string(f.type)]

    def write(self, encoded: pa.Table) -> None:
        for batch in encoded[: max(0, self._most_rows - self._rows)].to_batches():
            for name, column in zip(self.schema.names, batch.columns, strict=True):
                self._values[name] += [column[row : row + 1] for row in range(len(column))]
        self._rows += encoded.num_rows

    def _cells(self, name: str, width: int) -> list[str]:
        if kind := opaque_type_name(self.schema.field(name)):
            return [printable(name), *(f"<{kind}>" for _ in self._values[name])]
        with naming_text_errors(name):
            return [printable(name), *(abbreviated(value, width) for value in self._values[name])]

    def _table(self, widths: dict[str, int], wanted: dict[str, int]) -> Table:
        table, columns = new_table(), []
        for name, width in widths.items():
            heading, *column = self._cells(name, _WIDEST if width == wanted[name] else width)
            table.add_column(
                Text(heading),
                justify="right" if is_number(self.schema.field(name).type) else "left",
                no_wrap=True,
                max_width=width,
            )
            columns.append(map(Text, column))
        for row in zip(*columns, strict=True):
            table.add_row(*row)
        return table

    def finish(self) -> None:
        room = _console(self.sink).width
        others = [name for name in self.schema.names if name not in self._diffs]
        for name in self._diffs:
            titles = self._cells(others[0], room)[1:] if others else repeat("")
            for title, diff in zip(titles, self._values[name], strict=False):
                lines = _diff_lines(diff[0].as_py() or "", room)
                render(self.sink, Text(title, "bold"), *lines, Text())
        if others:
            self._draw_table(others, room)

    def _draw_table(self, names: list[str], room: int) -> None:
        wanted = {name: max(map(cell_len, self._cells(name, _WIDEST))) for name in names}
        if self._shows_everything:
            for index, block in enumerate(_in_blocks(wanted, room)):
                self.sink.write(b"\n" if index else b"")
                render(self.sink, self._table(block, wanted))
            return
        # A number that is cut short reads as another number.
        numbers = {field.name for field in self.schema if is_number(field.type)}
        least = {n: w if n in numbers else min(w, _NARROWEST) for n, w in wanted.items()}
        # Numbers are narrow and informative, so they are the last results to be dropped.
        computed = self.options.result_columns
        results = sorted((name for name in wanted if name in computed), key=numbers.__contains__)
        first, lists = names[0], [name for name in results if name not in numbers]
        least[first] = max(least[first], min(wanted[first], _ROOMY))
        least |= {n: min(wanted[n], max(_ROOMY, room // 2 // len(lists))) for n in lists}
        widths = _widths(wanted, least, room, results)
        count = plural(self._rows, "row")
        if self._rows > SHOWN_ROWS:
            count = f"the first {SHOWN_ROWS} of {count}; -o FILE or --format tsv gives them all"
        if hidden := [name for name in wanted if name not in widths]:
            count += f"; no room for {', '.join(hidden)}"
        render(self.sink, self._table(widths, wanted), as_text(count, "dim"))
