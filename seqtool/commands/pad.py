from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.ops.dense import AXIS_ORDERS, SIDES
from seqtool.transforms.pad import Pad


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


@table_command(Pad, formats=["npz"], without=["compact", "resume"], hidden=["in_place"])
@options.choice(
    "--layout",
    among=AXIS_ORDERS,
    help="The order of the axes: batch first (ntc, the default) or time first.",
)
@options.option("--pad", type=_number, metavar="V", help="The padding value. Default: 0.")
@options.choice("--side", among=SIDES, help="Where the padding goes. Default: right.")
@options.count("--max-len", "Pad to N steps, and cut longer sequences on the side of the padding.")
@options.sequences()
def command() -> None:
    """Write a column as dense NumPy arrays `values` and `lengths`, ready for PyTorch.

    Other columns are written only if --keep names them.

    \b
    Examples:
      seqtool pad histories.parquet --side left --max-len 50 -o histories.npz
      seqtool pad speech.parquet --layout tnc --keep id -o logits.npz
    """
