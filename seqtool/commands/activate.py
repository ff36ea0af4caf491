import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.activate import ELEMENTWISE, NORMALISING
from seqtool.transforms.activate import Activate


@table_command(Activate)
@click.argument("function", type=click.Choice([*ELEMENTWISE, *NORMALISING]), metavar="FUNCTION")
@options.sequences()
def command() -> None:
    """Replace a column by a FUNCTION of it; with --as, add the result instead.

    FUNCTION is relu, sigmoid, tanh, exp or identity, or softmax or log-softmax over the innermost
    axis. Float types are kept; integers give float64.

    \b
    Example:
      seqtool activate log-softmax speech.parquet --as log_probs -o both.parquet
    """
