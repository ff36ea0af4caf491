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


def _part(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def _digest(code: str) -> str:
    """By which the page's security policy allows that code, and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()


def _audio_urls(path: str | None, page: str | None) -> list[str]:
    """The first holds if both files move or are served, and the last if only the page moves.

    Every character but a slash is escaped, so that no name can make a scheme or a host.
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
            raise UsageError("only a report is HTML", "pipe an alignment to `Report()`")

    def _articles(self, rows: pa.ListScalar, are_ranked: bool) -> str:
        articles = []
        for rank, scalar in enumerate(rows, 1):
            row = scalar.as_py()  # One at a time, since each may be a book.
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
        style, script = _part("style.css"), _part("player.js")
        return (
            Template(_part("frame.html"))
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
