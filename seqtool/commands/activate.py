import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.activate import ELEMENTWISE, NORMALISING
from seqtool.transforms.activate import Activate


@table_command(Activate)
@click.argument("function", type=click.Choice([*ELEMENTWISE, *NORMALISING]), metavar="FUNCTION")
@options.option(
    "--alpha",
    type=float,
    metavar="A",
    help="The slope of leaky-relu below 0 (default 0.01), or the scale of elu there (default 1).",
)
@options.option("--min", type=float, metavar="V", help="The lower bound of clip.")
@options.option("--max", type=float, metavar="V", help="The upper bound of clip.")
@options.sequences()
def command() -> None:
    """Replace a column by a FUNCTION of its values. With --as, add the result instead.

    FUNCTION is softmax or log-softmax, which work over each innermost list; or relu, leaky-relu,
    elu, gelu, gelu-tanh, silu, softplus, sigmoid, log-sigmoid, tanh, exp, clip or identity, which
    work on each value. Floats keep their type, and integers become float64.

    \b
    Example:
      seqtool activate log-softmax speech.parquet --as log_probs -o both.parquet
    """
