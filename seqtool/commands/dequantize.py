from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.dequantize import Dequantize


@table_command(Dequantize, hidden=["values"])
@options.column("-c", "--column", help="The quantized column, if there are several.")
def command() -> None:
    """Restore a quantized column as q / scale, in its original type, and drop the scale.

    \b
    Example:
      seqtool dequantize small.parquet -o restored.parquet
    """
