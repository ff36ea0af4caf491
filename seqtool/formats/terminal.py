"""A table for people: the first rows, a line each, and a count."""

import sys

import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqtool.arrow.buffers import is_number
from seqtool.errors import plural, printable
from seqtool.formats.abbreviate import abbreviated
from seqtool.formats.base import Options, Sink, Writer, as_text_of
from seqtool.formats.metadata import coded_kind

SHOWN_ROWS = 20
_PIPE_WIDTH = 160
_WIDEST, _NARROWEST, _GAP = 100, 14, 3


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
    """Never markup, and never control codes."""
    return Text(printable(text), style)


def new_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _widths(wanted: dict[str, int], least: dict[str, int], room: int) -> dict[str, int]:
    """Shares out the room. Where even the least is too much, columns after the first are left out,
    since ids come first and results last."""
    widths = dict(least)
    while len(widths) > 1 and sum(widths.values()) + _GAP * (len(widths) - 1) > room:
        del widths[list(widths)[1 if len(widths) > 2 else 0]]
    for _ in range(room - sum(widths.values()) - _GAP * (len(widths) - 1)):
        if cramped := [name for name in widths if widths[name] < wanted[name]]:
            widths[min(cramped, key=widths.__getitem__)] += 1
    return widths


def _in_blocks(wanted: dict[str, int], room: int) -> list[dict[str, int]]:
    """Every column, in as many tables as that takes. Each starts with the first column."""
    first, *others = wanted
    blocks = [{first: min(wanted[first], room // 2)}]
    for name in others:
        width = min(wanted[name], room - blocks[0][first] - _GAP)
        if sum(blocks[-1].values()) + _GAP * len(blocks[-1]) + width > room:
            blocks.append({first: blocks[0][first]})
        blocks[-1][name] = width
    return blocks


class TableWriter(Writer):
    """With the option `shown_whole`, as for a few totals, no row or column is left out."""

    draws_at_the_end = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        self._rows = 0
        self._is_whole = options.get("shown_whole", False)
        self._most_rows = sys.maxsize if self._is_whole else SHOWN_ROWS
        self._values: dict[str, list[pa.Array]] = {name: [] for name in schema.names}

    def write(self, encoded: pa.Table) -> None:
        for batch in encoded[: max(0, self._most_rows - self._rows)].to_batches():
            for name, column in zip(self.schema.names, batch.columns, strict=True):
                self._values[name] += [column[row : row + 1] for row in range(len(column))]
        self._rows += encoded.num_rows

    def _cells(self, name: str, width: int) -> list[str]:
        if kind := coded_kind(self.schema.field(name)):
            return [printable(name), *(f"<{kind}>" for _ in self._values[name])]
        with as_text_of(name):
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
        wanted = {n: max(map(cell_len, self._cells(n, _WIDEST))) for n in self.schema.names}
        room = _console(self.sink).width
        if self._is_whole:
            for index, block in enumerate(_in_blocks(wanted, room)):
                self.sink.write(b"\n" if index else b"")
                render(self.sink, self._table(block, wanted))
            return
        # A number that is cut short reads as another number.
        numbers = {field.name for field in self.schema if is_number(field.type)}
        least = {n: w if n in numbers else min(w, _NARROWEST) for n, w in wanted.items()}
        widths = _widths(wanted, least, room)
        count = plural(self._rows, "row")
        if self._rows > SHOWN_ROWS:
            count = f"the first {SHOWN_ROWS} of {count}; -o FILE or --format tsv gives them all"
        if hidden := [name for name in wanted if name not in widths]:
            count += f"; no room for {', '.join(hidden)}"
        render(self.sink, self._table(widths, wanted), as_text(count, "dim"))
