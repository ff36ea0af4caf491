from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.dense import AXIS_ORDERS, SIDES
from seqtool.transforms.pad import Unpad


@table_command(Unpad, without=["in_place"], hidden=["values"])
@options.choice(
    "--layout",
    among=AXIS_ORDERS,
    help="The order of the axes, if pad did not write the file and its shape fits both.",
)
@options.choice("--side", among=SIDES, help="Where the padding is, if pad did not write the file.")
@options.result_name
def command() -> None:
    """Read dense arrays `values` and `lengths` from an .npz file, as one sequence per row.

    \b
    Example:
      seqtool unpad logits.npz -o logits.parquet
    """
