from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.enumerate import PAD_SIDES
from seqtool.transforms.enumerate import Enumerate


@table_command(Enumerate, hidden=options.FOR_FRAMES)
@options.count("--win", "The number of steps in each window.", required=True)
@options.count("--stride", "The number of steps from one window to the next. Default: 1.")
@options.option(
    "--pad",
    type=int,
    metavar="V",
    help="The value that fills a window beyond its sequence. Default: 0.",
)
@options.choice(
    "--pad-side",
    among=PAD_SIDES,
    help="With left, each window ends at its step, and holds that step's history.",
)
@options.switch("--no-pad", help="Make only the windows that need no filling.")
@options.switch("--hash", help="Add `hashes` instead: a uint64 for each full window.")
@options.count("--buckets", "With --hash, take each hash modulo N.")
@options.sequences("The column of integer or text sequences.")
def command() -> None:
    """Add `windows`: the window of N steps that starts at each step of a sequence.

    A window never crosses the end of its sequence. In nested lists, the innermost lists are the
    sequences.

    \b
    Examples:
      seqtool enumerate --win 3 tokens.parquet -o windows.parquet
      seqtool enumerate --win 50 --pad-side left clicks.parquet -o histories.parquet
      seqtool enumerate --win 13 --hash tokens.parquet -o hashes.parquet
      echo '{"tokens": [1, 2, 3]}' | seqtool enumerate --win 2 --no-pad --format jsonl
    """
