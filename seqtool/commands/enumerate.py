import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.enumerate import Enumerate


@table_command(Enumerate)
@click.option("--win", type=click.IntRange(1), required=True, metavar="N", help="Steps a window.")
@click.option("--pad", type=int, metavar="V", help="What fills a window past the end; default 0.")
@options.switch("--no-pad", help="Make only full windows.")
@options.sequences("The integer sequences.")
def command() -> None:
    """Add `windows`: the window of N steps that starts at each step of a sequence.

    A window never crosses its sequence's end. In nested lists the innermost are the sequences.

    \b
    Examples:
      seqtool enumerate --win 3 tokens.parquet -o windows.parquet
      echo '{"tokens": [1, 2, 3]}' | seqtool enumerate --win 2 --no-pad --format jsonl
    """
