import json
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import click
import numpy as np
import pyarrow as pa

from seqtool.commands.options import column_option, inputs_argument, layout_options, require_input
from seqtool.errors import DataError, UsageError, plural
from seqtool.formats.files import STANDARD_STREAM, find_sources, refuse_changed
from seqtool.formats.sinks import Output, Stream
from seqtool.kernels.pool import usable_cores
from seqtool.layouts.columns import NUMBERS, pick_column
from seqtool.layouts.layout import Layout, LayoutOptions, all_layouts
from seqtool.run.bad_rows import on_good_rows
from seqtool.run.inputs import Chunk, Inputs
from seqtool.run.workers import Workers, interruptibly

_BINS = 10
_BAR_WIDTH = 40
_LAYOUT_NAMES = {
    "shape": "flat matrix",
    "lengths": "padded",
    "offsets": "offsets",
    "scale": "quantized",
}


@dataclass
class Survey:
    """What is known of one column."""

    nulls: int = 0
    lengths: Counter[int] = field(default_factory=Counter)
    bad_rows: int = 0
    first_bad_row: str | None = None

    def add(self, later: "Survey") -> None:
        self.nulls += later.nulls
        self.lengths.update(later.lengths)
        self.bad_rows += later.bad_rows
        self.first_bad_row = self.first_bad_row or later.first_bad_row


def _survey(layouts: dict[str, Layout], chunk: Chunk) -> tuple[int, dict[str, Survey]]:
    batch = chunk.batch
    surveys = {name: Survey(batch.column(name).null_count) for name in batch.schema.names}
    for name, layout in layouts.items():
        column, _, causes = on_good_rows(layout.read, chunk, layout.columns, [name], stop=False)
        steps = column.nest.levels[layout.sequence_depth].lengths
        found = surveys[name]
        found.lengths.update(dict(zip(*(a.tolist() for a in np.unique_counts(steps)), strict=True)))
        if causes:
            first = min(causes)
            found.bad_rows, found.first_bad_row = (
                len(causes),
                f"{chunk.place(first)}: {causes[first]}",
            )
    return batch.num_rows, surveys


def _histogram(lengths: Counter[int]) -> list[dict[str, int]]:
    shortest, longest = min(lengths), max(lengths)
    width = -(-(longest - shortest + 1) // _BINS)
    counts: Counter[int] = Counter()
    for length, count in lengths.items():
        counts[(length - shortest) // width] += count
    return [
        {"from": start, "to": min(longest, start + width - 1), "sequences": counts[i]}
        for i, start in enumerate(range(shortest, longest + 1, width))
    ]


def _describe(column: pa.Field, layout: Layout | None, found: Survey) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": column.name, "type": str(column.type), "nulls": found.nulls}
    if layout is None:
        return entry
    kinds = ["shape"] * bool(layout.width) + [companion.kind for companion in layout.companions]
    lengths = found.lengths
    return entry | {
        "layout": ", ".join(_LAYOUT_NAMES[kind] for kind in kinds) or "list",
        "companions": {companion.kind: companion.name for companion in layout.companions},
        "sequences": lengths.total(),
        "steps": sum(length * count for length, count in lengths.items()),
        "shortest": min(lengths, default=None),
        "longest": max(lengths, default=None),
        "histogram": _histogram(lengths) if lengths else [],
        "bad_rows": found.bad_rows,
        "first_bad_row": found.first_bad_row,
    }


def _draw(report: dict[str, Any], output: Output) -> None:
    from rich.table import Table

    from seqtool.formats.terminal import as_text, new_table, render

    columns = new_table()
    for heading in ("column", "type", "layout", "nulls"):
        columns.add_column(
            heading, justify="right" if heading == "nulls" else "left", overflow="fold"
        )
    drawings: list[Any] = []
    for entry in report["columns"]:
        beside = "".join(f", beside {name}" for name in entry.get("companions", {}).values())
        cells = (
            entry["name"],
            entry["type"],
            entry.get("layout", "") + beside,
            f"{entry['nulls']:,}",
        )
        columns.add_row(*map(as_text, cells))
        if entry.get("sequences"):
            counts = f"{plural(entry['sequences'], 'sequence')}, {plural(entry['steps'], 'step')}"
            mean = entry["steps"] / entry["sequences"]
            drawings += [
                as_text(""),
                as_text(f"{entry['name']}: {counts}, {mean:,.1f} on average", "bold"),
            ]
            bars = Table.grid(padding=(0, 1))
            for _ in range(2):
                bars.add_column(justify="right")
            tallest = max(bin_["sequences"] for bin_ in entry["histogram"])
            for bin_ in entry["histogram"]:
                span = "-".join(dict.fromkeys(f"{bin_[end]:,}" for end in ("from", "to")))
                bar = "█" * -(-bin_["sequences"] * _BAR_WIDTH // tallest)
                bars.add_row(span, f"{bin_['sequences']:,}", as_text(bar, "cyan"))
            drawings.append(bars)
        if entry.get("bad_rows"):
            count = plural(entry["bad_rows"], "bad row")
            drawings.append(as_text(f"{count} (first: {entry['first_bad_row']})", "red"))
    head = f"{plural(report['rows'], 'row')} in {plural(report['files'], 'file')}"
    render(output, as_text(head, "bold"), as_text(""), columns, *drawings)


def _main_column(schema: pa.Schema, column: str | None, options: LayoutOptions) -> str | None:
    try:
        return pick_column(schema, column, NUMBERS)
    except (DataError, UsageError):
        # Looking at a table needs no main column, unless the options are about one.
        if column or any(options):
            raise
        return None


@click.command("inspect")
@click.option("--json", "as_json", is_flag=True, help="For programs.")
@column_option("-c", "--column", help="The sequences that the options below describe.")
@layout_options
@click.option("--threads", type=click.IntRange(1, 4096), metavar="N", help="Default: all cores.")
@click.option("-q", "--quiet", is_flag=True, expose_value=False, hidden=True)
@inputs_argument
def command(
    as_json: bool,
    column: str | None,
    layout: LayoutOptions,
    threads: int | None,
    inputs: tuple[str, ...],
) -> None:
    """Show the columns, their layouts and counts, and a histogram of the sequences' lengths.

    \b
    Example:
      seqtool inspect speech.parquet
    """
    require_input(inputs)
    tables = Inputs(find_sources(inputs))
    schema = tables.schema
    layouts = all_layouts(schema, _main_column(schema, column, layout), layout)
    rows, surveys = 0, {name: Survey() for name in schema.names}
    with closing(Workers(threads or usable_cores())) as workers:
        chunks = tables.chunks(schema.names, workers)
        parts = workers.map(partial(_survey, layouts), chunks)
        while part := interruptibly(next, parts, None):
            count, found = part
            rows += count
            for name, survey in found.items():
                surveys[name].add(survey)
    refuse_changed(tables.sources)
    columns = [_describe(each, layouts.get(each.name), surveys[each.name]) for each in schema]
    report = {"files": len(tables.sources), "rows": rows, "columns": columns}

    output = Stream(STANDARD_STREAM)
    output.open()
    if as_json:
        output.write(f"{json.dumps(report, indent=2)}\n".encode())
    else:
        _draw(report, output)
    output.complete()
