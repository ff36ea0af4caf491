"""A table for people: the first rows, with long values abbreviated, and a count."""

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqtool.errors import plural, printable
from seqtool.tables.buffers import is_number
from seqtool.tables.nest import is_list, list_level
from seqtool.tables.plain import plain
from seqtool.tables.writers.base import Sink, Writer

SHOWN_ROWS = 20
_TEXT_LENGTH = 100
_PIPE_WIDTH = 160


def _abbreviated(value: pa.Array, room: int = 12) -> str:
    """One value, given as an array of length 1, with about `room` numbers of a list."""
    value = plain(value)
    type_ = value.type
    if value.null_count:
        return "null"
    if pa.types.is_floating(type_):
        return f"{float(value[0].as_py()):.{7 if room >= 12 else 4}g}"
    if pa.types.is_struct(type_):
        fields = zip(type_.names, value.flatten(), strict=True)
        return "{" + ", ".join(f"{name}: {_abbreviated(part, 3)}" for name, part in fields) + "}"
    if is_list(type_):
        entries = plain(list_level(value)[1])
        nested = pa.types.is_nested(entries.type)
        shown = max(1, room // 3) if nested or pa.types.is_floating(entries.type) else room
        if is_list(entries.type) and len(entries) and len(list_level(entries[:1])[1]) > 4:
            shown = 1
        shown = len(entries) if len(entries) <= shown + 1 and room > 3 else shown
        inner_room = 3 if pa.types.is_struct(entries.type) else 9
        parts = [_abbreviated(entries[i : i + 1], inner_room) for i in range(len(entries))[:shown]]
        more = [f"… {len(entries):,} in all"] if len(entries) > shown else []
        return "[" + ", ".join(parts + more) + "]"
    if pa.types.is_temporal(type_) or "binary" in str(type_):
        from seqtool.tables.json_text import scalar_texts  # Its imports are slow.

        value = scalar_texts(value)
    text = str(value[0].as_py())
    return text if len(text) <= _TEXT_LENGTH else text[: _TEXT_LENGTH - 1] + "…"


def render(sink: Sink, *renderables: Table | Text) -> None:
    width = None if sink.is_terminal else _PIPE_WIDTH
    console = Console(force_terminal=sink.is_terminal, width=width, highlight=False)
    with console.capture() as captured:
        for renderable in renderables:
            console.print(renderable)
    sink.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()).encode())


def as_text(text: str, style: str = "") -> Text:
    """Never markup, and never control codes."""
    return Text(printable(text), style)


def new_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


class TableWriter(Writer):
    def __init__(self, sink: Sink, schema: pa.Schema) -> None:
        super().__init__(sink, schema)
        self._rows = 0
        self._table = new_table()
        for field in schema:
            # A number that is cut short or folded reads as another number.
            number = is_number(field.type)

            self._table.add_column(
                as_text(field.name), justify="right" if number else "left", no_wrap=number
            )

    def write(self, encoded: pa.Table) -> None:
        for batch in encoded.slice(0, max(0, SHOWN_ROWS - self._rows)).to_batches():
            for row in range(batch.num_rows):
                cells = (_abbreviated(column[row : row + 1]) for column in batch.columns)
                self._table.add_row(*map(as_text, cells))
        self._rows += encoded.num_rows

    def finish(self) -> None:
        count = plural(self._rows, "row")
        if self._rows > SHOWN_ROWS:
            count = f"the first {SHOWN_ROWS} of {count}; -o FILE or --format tsv gives them all"
        render(self.sink, self._table, as_text(count, "dim"))
