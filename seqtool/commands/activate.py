import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.activate import ELEMENTWISE, NORMALISING
from seqtool.transforms.activate import Activate


@table_command(Activate)
@click.argument("function", type=click.Choice([*ELEMENTWISE, *NORMALISING]), metavar="FUNCTION")
@options.sequences()
def command() -> None:
    """Replace a column by a FUNCTION of its values. With --as, add the result instead.

    FUNCTION is relu, sigmoid, tanh, exp or identity, which work on each value; or softmax or
    log-softmax, which work over each innermost list. Floats keep their type, and integers become
    float64.

    \b
    Example:
      seqtool activate log-softmax speech.parquet --as log_probs -o both.parquet
    """
