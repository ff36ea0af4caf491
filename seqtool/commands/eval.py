import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.eval import Eval


@table_command(Eval)
@click.argument("expression")
@options.switch("--explain", help="Say which kernels are chosen.")
@options.layout
def command() -> None:
    """Assign columns from an EXPRESSION over ragged columns of equal shape.

    It may use + - * /, numbers, relu, sigmoid, tanh, exp and identity. A plain number column gives
    one value a row. Statements are separated by `;`, and col("a name") reads any column.

    \b
    Example:
      seqtool eval 'y = relu(a + b) * 0.5; z = y / weight' in.parquet -o out.parquet
    """
