import os

import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.run.jobs import format_named
from seqtool.transforms.report import Report


def _page(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path is None and os.isatty(1):
        raise click.UsageError("Give -o FILE.html for the page.")
    if path and format_named(path) not in ("html", None):
        raise click.UsageError("A report is a web page. Give -o FILE.html.")
    return path


@table_command(
    Report, without=["output", "format", "compact", "in_place", "resume", "ray"], hidden=["values"]
)
@options.path("-o", "--output", callback=_page, help="The .html file to write.")
@options.option("--format", type=click.Choice(["html"]), default="html", hidden=True)
@options.count("--top", "Show the N worst rows. Default: 100.")
@options.column(
    "--audio", help="The column of recordings. Default: the one that infer read, or audio."
)
@options.column("--id", help="The column that names each row. Default: id, or a similar name.")
def command() -> None:
    """Make a web page of an alignment's worst rows, to listen to and correct.

    The page contains the rows' audio. It exports your decisions as review.tsv, for --update.

    \b
    Example:
      seqtool ctc-align corpus.parquet | seqtool report -o suspects.html
    """
