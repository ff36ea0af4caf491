import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.enumerate import PAD_SIDES
from seqtool.transforms.enumerate import Enumerate


@table_command(Enumerate)
@click.option("--win", type=click.IntRange(1), required=True, metavar="N", help="Steps a window.")
@options.count("--stride", "Steps from one window to the next; default 1.")
@click.option("--pad", type=int, metavar="V", help="What fills a window up; default 0.")
@options.choice("--pad-side", among=PAD_SIDES, help="left: the windows that end at each step.")
@options.switch("--no-pad", help="Make only full windows.")
@options.switch("--hash", help="Add `hashes` instead: a uint64 for each full window.")
@options.count("--buckets", "With --hash: each hash's remainder by N.")
@options.sequences("The integer sequences.")
def command() -> None:
    """Add `windows`: the window of N steps that starts at each step of a sequence.

    A window never crosses its sequence's end. In nested lists the innermost are the sequences.

    \b
    Examples:
      seqtool enumerate --win 3 tokens.parquet -o windows.parquet
      seqtool enumerate --win 50 --pad-side left clicks.parquet -o histories.parquet
      seqtool enumerate --win 13 --hash tokens.parquet -o hashes.parquet
      echo '{"tokens": [1, 2, 3]}' | seqtool enumerate --win 2 --no-pad --format jsonl
    """
