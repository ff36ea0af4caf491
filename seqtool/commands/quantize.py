import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.quantize import ROUNDINGS, SCALE_AXES, TYPES
from seqtool.transforms.quantize import Quantize


@table_command(Quantize)
@options.choice("--type", among=TYPES, help="Of the integers; default s8.")
@options.choice("--per", among=SCALE_AXES, help="What has a scale; default sequence.")
@options.choice("--round", among=ROUNDINGS, help="Default nearest.")
@click.option("--scale", type=float, metavar="X", help="One given scale; larger values saturate.")
@options.sequences()
def command() -> None:
    """Replace a column by scaled integers, and add `<column>_scale`.

    q = saturate(round(x * scale)), where the scale takes the largest magnitude to the type's
    maximum. Other commands read such a column as the floats that it stands for.

    \b
    Example:
      seqtool activate log-softmax speech.parquet | seqtool quantize -o small.parquet
    """
