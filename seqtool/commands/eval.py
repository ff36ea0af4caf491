import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.expressions.eval import Eval


@table_command(Eval)
@click.argument("expression")
@options.switch("--explain", help="Say which kernels are chosen.")
@options.layout
def command() -> None:
    """Assign columns from an EXPRESSION over sequences and plain columns.

    Statements are separated by `;`, and col("a name") reads any column.

    \b
    Of each value:     + - * /, relu, sigmoid, tanh, exp, log, abs, sqrt, identity
    Of each sequence:  sum, mean, max, min, len, first, last
    True or false:     == != < <= > >=, in [...], is None, and, or, not

    \b
    Examples:
      seqtool eval 'ppl = exp(-mean(logprobs))' in.parquet --where 'ppl < 100' -o out.parquet
      seqtool eval 'y = relu(a + b) * 0.5; z = y / weight' in.parquet -o out.parquet
    """
