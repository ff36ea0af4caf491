from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.quantize import ROUNDINGS, SCALE_AXES, TYPES
from seqtool.transforms.quantize import Quantize


@table_command(Quantize)
@options.choice("--type", among=TYPES, help="The integer type. Default: s8.")
@options.choice("--per", among=SCALE_AXES, help="What gets a scale of its own. Default: sequence.")
@options.choice("--round", among=ROUNDINGS, help="How values are rounded. Default: nearest.")
@options.option(
    "--scale",
    type=float,
    metavar="X",
    help="Use this scale for everything. Values that are too large saturate.",
)
@options.sequences()
def command() -> None:
    """Replace a column of floats by scaled integers, and add `<column>_scale`.

    Each value becomes saturate(round(x * scale)), where the scale takes the largest magnitude to
    the type's maximum. Other commands read such a column as the floats that it stands for.

    \b
    Example:
      seqtool activate log-softmax speech.parquet | seqtool quantize -o small.parquet
    """
