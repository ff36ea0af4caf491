from contextlib import closing
from functools import partial
from typing import Any

import click

from seqtool.commands import help as sections, options
from seqtool.commands.flags import with_flags
from seqtool.commands.table_command import built, require_input
from seqtool.formats.terminal.inspection import show_inspection
from seqtool.run.apply import collect
from seqtool.run.progress import Progress
from seqtool.run.signals import interruptibly
from seqtool.sources.discovery import find_sources
from seqtool.storage import locate
from seqtool.storage.location import STANDARD_STREAM
from seqtool.transforms.base.tally import LEFT_OUT
from seqtool.transforms.inspect import Inspect


@click.command(cls=sections.Command)
@options.switch("--json", "as_json", help="Write JSON, for a program to read.")
@options.sequences("The column that the next options describe.")
@options.together(options.drop, options.where, section=sections.ROWS_AND_COLUMNS)
@options.reading
@options.threads
@click.option("-q", "--quiet", is_flag=True, hidden=True)
@options.inputs
def command(
    as_json: bool, inputs: tuple[str, ...], threads: int | None, quiet: bool, **given: Any
) -> None:
    """Show each column's type, layout and range, and the lengths of its sequences.

    \b
    Example:
      seqtool inspect speech.parquet
    """
    require_input(inputs)
    sources = find_sources(list(map(locate, inputs or [STANDARD_STREAM])))
    look = partial(collect, allows_unread_files=True)
    report, tally = interruptibly(look, built(Inspect, given), sources, threads)
    show_inspection(report, tally.rows_read - tally.sums[LEFT_OUT], len(sources), as_json)
    with closing(Progress("inspect", with_flags, quiet)) as progress:
        progress.say(*tally.summary_lines())
