import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.chunk.transform import Chunk


@table_command(Chunk)
@click.option("--size", type=click.IntRange(1), required=True, metavar="N", help="Steps a piece.")
@options.count("--stride", "Steps from one piece to the next; default --size.")
@options.switch("--concat", help="Join all sequences first, and cut them into blocks.")
@click.option("--eos", type=int, metavar="ID", help="With --concat: what follows each sequence.")
@options.columns("-c", "--column", help="The columns to cut; default all with an entry a step.")
@options.layout
def command() -> None:
    """Cut sequences into pieces of N steps, with a row for each piece, and add `chunk_start`.

    Labels, masks and any other column with an entry a step are cut alike. The rest is repeated.

    \b
    Examples:
      seqtool chunk --size 512 --stride 384 documents.parquet -o pieces.parquet
      seqtool chunk --size 1024 --concat --eos 50256 train/ -o blocks/
    """
