import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.overlap.transform import Overlap


@table_command(Overlap)
@click.option("--win", type=click.IntRange(1), required=True, metavar="N", help="Steps a window.")
@click.option(
    "--against",
    type=click.Path(readable=False),
    metavar="PATH",
    multiple=True,
    help="The table to look in, which is held in memory. It may be given again.",
)
@options.column("--against-column", help="Its sequences. Default: as for the input.")
@options.switch("--repeats", help="Look earlier in the same sequence instead.")
@options.sequences("The integer sequences.")
def command() -> None:
    """Find the windows of N steps that occur in another table, or earlier in their sequence.

    Adds `matches`, the number of such windows, and `overlap`, the share of the steps in one.

    \b
    Examples:
      seqtool overlap --win 13 --against benchmark.parquet train/ --where 'overlap == 0' -o clean/
      seqtool overlap --win 10 --repeats train.parquet -o scored.parquet
    """
