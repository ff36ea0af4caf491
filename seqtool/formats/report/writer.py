"""Writes the report's one-row table as a self-contained HTML page."""

import base64
import hashlib
import shlex
from collections import Counter
from importlib.resources import files
from string import Template

import pyarrow as pa

from seqtool.errors import UsageError, plural
from seqtool.formats.base import Remark, Sink, Writer
from seqtool.formats.options import WriteOptions
from seqtool.formats.report.histogram import histogram_html
from seqtool.formats.report.passages import ListedRow
from seqtool.formats.report.rows import SHADES, RowHtml, as_attribute, escaped
from seqtool.formats.report.schema import LARGEST_THRESHOLD, REPORT_SCHEMA
from seqtool.formats.report.sound import PageSound


def _page_file(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _why_no_review(id_: str | None, counts: Counter[str | None]) -> str:
    if not id_:
        return "It has no id, so a decision on it could not be applied."
    return "Another row has its id, so a decision would change both." * (counts[id_] > 1)


class ReportWriter(Writer):
    draws_at_the_end = takes_one_packed_row = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        if not schema.equals(REPORT_SCHEMA):
            raise UsageError(
                "only a report can be written as HTML", "pipe an alignment to `Report()`"
            )

    def _articles(self, worst: pa.ListScalar, unaligned: pa.ListScalar) -> list[str]:
        rows = [ListedRow(scalar.as_py()) for scalar in (*worst, *unaligned)]
        sound, ids = PageSound(rows, self.options.map), Counter(row.fields["id"] for row in rows)
        self.facts = [summary] if (summary := sound.summary()) else []
        if problems := [each.problem for each in sound.of_rows if each.problem]:
            self.count(Remark("of the report without audio", len(problems), problems[0]))
        if shared := [id_ for id_ in ids.elements() if id_ and ids[id_] > 1]:
            self.count(Remark("not for review, for a shared id", len(shared), repr(shared[0])))
        return [
            RowHtml(row, own, _why_no_review(row.fields["id"], ids)).article(
                rank if rank <= len(worst) else None
            )
            for rank, (row, own) in enumerate(zip(rows, sound.of_rows, strict=True), 1)
        ]

    def write(self, encoded: pa.Table) -> None:
        worst, first_unaligned = encoded["worst"][0], encoded["first_unaligned"][0]
        [totals] = encoded.drop_columns(["worst", "first_unaligned"]).to_pylist()
        articles, unaligned = self._articles(worst, first_unaligned), totals["unaligned"]
        aligned = sum(each["rows"] for each in totals["histogram"])
        summary = f"The worst {len(worst):,} of " if len(worst) < aligned else ""
        summary += f"{plural(aligned, 'aligned row')}."
        if unaligned:
            summary += f' <a href="#unaligned">{plural(unaligned, "row")} could not be aligned.</a>'
            which = f": the first {len(first_unaligned):,}" * (unaligned > len(first_unaligned))
            articles.insert(len(worst), f'<h2 id="unaligned">Not aligned{which}</h2>\n')
        summary += "".join(f" {fact[0].upper()}{fact[1:]}." for fact in self.facts)
        rows, style = "".join(articles), _page_file("style.css")
        script = "".join(map(_page_file, ("player.js", "storage.js", "review.js", "controls.js")))
        key = totals["id_column"]
        page = Template(_page_file("frame.html")).substitute(
            {f"shade{number}": gap for number, gap in enumerate(SHADES, 1)},
            style=style,
            script=script,
            # The Content Security Policy allows this code by its hash, and no other.
            style_digest=_digest(style),
            script_digest=_digest(script),
            report=_digest(summary + rows),  # The browser keeps the decisions under this name.
            summary=summary,
            histogram=histogram_html(totals["histogram"], len(worst)),
            rows_from_gap=as_attribute(totals["rows_from_gap"]),
            largest_threshold=LARGEST_THRESHOLD,
            gap_column=totals["gap_column"],
            on=f" --on {escaped(shlex.quote(key))}" if key else "",
            rows=rows,
        )
        self.sink.write(page.encode())
