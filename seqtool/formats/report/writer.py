"""Writes the report's one-row table as a self-contained HTML page."""

import base64
import hashlib
import os
from importlib.resources import files
from string import Template
from urllib.parse import quote

import pyarrow as pa

from seqtool.errors import UsageError, plural
from seqtool.formats.base import Sink, Writer
from seqtool.formats.options import WriteOptions
from seqtool.formats.report.histogram import histogram_html
from seqtool.formats.report.rows import SHADES, RowHtml
from seqtool.formats.report.schema import REPORT_SCHEMA


def _page_file(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def _digest(code: str) -> str:
    """The hash by which the page's Content Security Policy allows this code, and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()


def _audio_urls(path: str | None, page: str | None) -> list[str]:
    """A relative URL for the audio, if the page's path is known, and then an absolute one.

    The first works if both files are moved or served, and the second if only the page is moved.
    Special characters are percent-encoded, so that no file name can form a scheme or a host.
    """
    if not path:
        return []
    path = "/" + os.path.abspath(path).lstrip("/")
    relative = [os.path.relpath(path, os.path.dirname(os.path.abspath(page)))] if page else []
    return [*(quote(os.fsencode(each)) for each in relative), "file://" + quote(os.fsencode(path))]


class ReportWriter(Writer):
    draws_at_the_end = takes_one_packed_row = True

    def __init__(self, sink: Sink, schema: pa.Schema, options: WriteOptions) -> None:
        super().__init__(sink, schema, options)
        if not schema.equals(REPORT_SCHEMA):
            raise UsageError(
                "only a report can be written as HTML", "pipe an alignment to `Report()`"
            )

    def _articles(self, rows: pa.ListScalar, are_ranked: bool) -> str:
        articles = []
        for rank, scalar in enumerate(rows, 1):
            row = scalar.as_py()  # One at a time, since a row may hold a whole book.
            urls = _audio_urls(row["audio"], self.options.local_path)
            articles.append(RowHtml(row, urls).article(rank if are_ranked else None))
        return "".join(articles)

    def encode(self, table: pa.Table) -> bytes:
        bins, worst, unaligned, first_unaligned = (table[name][0] for name in REPORT_SCHEMA.names)
        bins, unaligned = bins.as_py(), unaligned.as_py()
        aligned = sum(each["rows"] for each in bins)
        summary = f"The worst {len(worst):,} of " if len(worst) < aligned else ""
        summary += f"{plural(aligned, 'aligned row')}."
        rest = ""
        if unaligned:
            summary += f' <a href="#unaligned">{plural(unaligned, "row")} could not be aligned.</a>'
            which = f": the first {len(first_unaligned):,}" * (unaligned > len(first_unaligned))
            rest = f'<h2 id="unaligned">Not aligned{which}</h2>\n'
            rest += self._articles(first_unaligned, are_ranked=False)
        style, script = _page_file("style.css"), _page_file("player.js")
        return (
            Template(_page_file("frame.html"))
            .substitute(
                {f"shade{number}": gap for number, gap in enumerate(SHADES, 1)},
                style=style,
                style_digest=_digest(style),
                script=script,
                script_digest=_digest(script),
                summary=summary,
                histogram=histogram_html(bins, len(worst)),
                worst=self._articles(worst, are_ranked=True),
                unaligned=rest,
            )
            .encode()
        )
