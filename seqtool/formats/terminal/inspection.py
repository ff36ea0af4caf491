"""Shows what `Inspect` has found, to people or as JSON."""

import json
from typing import Any

import pyarrow as pa

from seqtool.errors import plural
from seqtool.storage import locate
from seqtool.storage.location import STANDARD_STREAM
from seqtool.storage.outputs import Output, output_for

_BAR_WIDTH = 40


def _range(entry: dict[str, Any]) -> str:
    ends = [entry[end] for end in ("min", "max") if entry.get(end) is not None]
    texts = [str(end) if isinstance(end, int) else f"{float(end):.4g}" for end in ends]
    nans = plural(entry["nans"], "NaN") if entry.get("nans") else ""
    return ", ".join(filter(None, [" to ".join(texts), nans]))


def _draw(report: dict[str, Any], output: Output) -> None:
    from rich.table import Table

    from seqtool.formats.terminal.table import as_text, new_table, render

    columns = new_table()
    for heading in ("column", "type", "layout", "values", "nulls"):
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
            _range(entry),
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
            marks = {"min": entry["shortest"], **entry["percentiles"], "max": entry["longest"]}
            drawings.append(
                as_text("lengths: " + ", ".join(f"{k} {n:,}" for k, n in marks.items()))
            )
            bars = Table.grid(padding=(0, 1))
            for _ in range(2):
                bars.add_column(justify="right")
            tallest = max(bin_["sequences"] for bin_ in entry["histogram"])
            for bin_ in entry["histogram"]:
                span = "-".join(dict.fromkeys(f"{bin_[end]:,}" for end in ("from", "to")))
                bar = "█" * -(-bin_["sequences"] * _BAR_WIDTH // tallest)
                bars.add_row(span, f"{bin_['sequences']:,}", as_text(bar, "cyan"))
            drawings.append(bars)
        if entry.get("top_class") is not None:
            winner = f"class {entry['top_class']} wins the most frames"
            drawings.append(as_text(f"{winner} ({entry['top_class_share']:.0%}), as a blank would"))
        if entry.get("bad_rows"):
            count = plural(entry["bad_rows"], "bad row")
            drawings.append(as_text(f"{count} (first: {entry['first_bad_row']})", "red"))
    head = f"{plural(report['rows'], 'row')} in {plural(report['files'], 'file')}"
    render(output, as_text(head, "bold"), as_text(""), columns, *drawings)


def _number(text: str | None) -> object:
    """Parses a number. An infinity stays text, since JSON has no such number."""
    return text if text is None or "inf" in text else json.loads(text)


def _entry(row: dict[str, Any]) -> dict[str, Any]:
    row = row | {end: _number(row[end]) for end in ("min", "max")}
    if row["layout"] is None:
        ranged = ("min", "max", "nans") if row["min"] is not None or row["nans"] else ()
        return {key: row[key] for key in ("name", "type", "nulls", *ranged)}
    return row | {"companions": {kind: name for kind, name in row["companions"].items() if name}}


def show_inspection(columns: pa.Table, rows: int, files: int, as_json: bool) -> None:
    report = {"files": files, "rows": rows, "columns": list(map(_entry, columns.to_pylist()))}
    output = output_for(locate(STANDARD_STREAM))
    output.open()
    if as_json:
        output.write(f"{json.dumps(report, indent=2)}\n".encode())
    else:
        _draw(report, output)
    output.complete()
