"""A table for people: the first rows, a line each, and a count."""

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


class TableWriter(Writer):
    draws_at_the_end = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        self._rows = 0
        self._values: dict[str, list[pa.Array]] = {name: [] for name in schema.names}

    def write(self, encoded: pa.Table) -> None:
        for batch in encoded.slice(0, max(0, SHOWN_ROWS - self._rows)).to_batches():
            for name, column in zip(self.schema.names, batch.columns, strict=True):
                self._values[name] += [column[row : row + 1] for row in range(len(column))]
        self._rows += encoded.num_rows

    def _cells(self, name: str, width: int) -> list[str]:
        if kind := coded_kind(self.schema.field(name)):
            return [printable(name), *(f"<{kind}>" for _ in self._values[name])]
        with as_text_of(name):
            return [printable(name), *(abbreviated(value, width) for value in self._values[name])]

    def finish(self) -> None:
        cells = {name: self._cells(name, _WIDEST) for name in self.schema.names}
        wanted = {name: max(map(cell_len, own)) for name, own in cells.items()}
        # A number that is cut short reads as another number.
        numbers = {field.name for field in self.schema if is_number(field.type)}
        least = {n: w if n in numbers else min(w, _NARROWEST) for n, w in wanted.items()}
        widths = _widths(wanted, least, _console(self.sink).width)

        table, columns = new_table(), []
        for name, width in widths.items():
            heading, *column = cells[name] if width == wanted[name] else self._cells(name, width)
            table.add_column(
                Text(heading),
                justify="right" if name in numbers else "left",
                no_wrap=True,
                max_width=width,
            )
            columns.append(map(Text, column))
        for row in zip(*columns, strict=True):
            table.add_row(*row)
        count = plural(self._rows, "row")
        if self._rows > SHOWN_ROWS:
            count = f"the first {SHOWN_ROWS} of {count}; -o FILE or --format tsv gives them all"
        if hidden := [name for name in wanted if name not in widths]:
            count += f"; no room for {', '.join(hidden)}"
        render(self.sink, table, as_text(count, "dim"))
