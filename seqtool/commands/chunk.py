from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.chunk.transform import Chunk


@table_command(Chunk)
@options.count("--size", "The number of steps in each piece.", required=True)
@options.count(
    "--stride", "The number of steps from the start of one piece to the next. Default: --size."
)
@options.switch("--concat", help="Join all the sequences first, and cut that into blocks.")
@options.switch(
    "--whole",
    help="Pack whole sequences into blocks of at most N steps. Adds `seq_lengths` and "
    "`position_ids`.",
)
@options.option(
    "--eos",
    type=int,
    metavar="ID",
    help="With --concat or --whole, put this id after each sequence that does not end in it.",
)
@options.columns(
    "-c", "--column", help="The columns to cut. Default: all that have an entry for each step."
)
@options.layout
def command() -> None:
    """Cut sequences into pieces of N steps. Each piece gets a row, with its `chunk_start`.

    Labels, masks and any other column with an entry for each step are cut in the same places. The
    other columns are repeated.

    \b
    Examples:
      seqtool chunk --size 512 --stride 384 documents.parquet -o pieces.parquet
      seqtool chunk --size 1024 --concat --eos 50256 train/ -o blocks/
      seqtool chunk --size 2048 --whole examples.parquet -o packed.parquet
    """
