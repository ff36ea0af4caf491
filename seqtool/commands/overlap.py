from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.overlap.transform import Overlap


@table_command(Overlap, hidden=options.FOR_FRAMES)
@options.count("--win", "The number of steps in each window.", required=True)
@options.path(
    "--against",
    multiple=True,
    help="The table to look in, which is held in memory. This may be repeated.",
)
@options.column(
    "--against-column", help="That table's column to compare. Default: as for the input."
)
@options.column("--against-id", help="Add `matched`: this column of that table's matching rows.")
@options.switch("--repeats", help="Look earlier in the same sequence, instead of in another table.")
@options.sequences("The column of integer sequences, or of text.")
def command() -> None:
    """Find the windows of N steps that occur in another table, or earlier in their sequence.

    Adds `matches`, the number of such windows, and `overlap`, the fraction of the sequence's steps
    that they cover. In text, the steps are words, compared without case and punctuation. A row of
    the other table that is shorter than N is looked for whole.

    \b
    Examples:
      seqtool overlap --win 13 --against benchmark.parquet train/ --where 'overlap == 0' -o clean/
      seqtool overlap --win 10 --repeats train.parquet -o scored.parquet
    """
