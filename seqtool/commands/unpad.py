from functools import partial

import click
import pyarrow as pa

from seqtool.commands.cat import Cat
from seqtool.commands.options import Shared, table_command
from seqtool.errors import UsageError
from seqtool.ops.dense import LAYOUTS
from seqtool.run.plan import Carry, Plan, Planner


def _plan(name: str | None, schema: pa.Schema, carry: Carry) -> Plan:
    if carry.input_format != "npz":
        raise UsageError("unpad reads NumPy's .npz; seqtool pack takes the padding off a table")
    # The reader has done the work; the sequences are its last column.
    *others, values = schema.names
    if carry.keep is not None:
        carry = carry._replace(keep=(*carry.keep, values))
    if name in others:
        raise UsageError(f"the name {name!r} is needed for another column")
    return Cat(None, schema, carry, {values: name or values})


@table_command("unpad", computes=False, names_result=True)
@click.option(
    "--layout",
    "dense_layout",
    type=click.Choice(LAYOUTS),
    help="Needed only if pad did not write the file, and its shape fits both.",
)
def command(shared: Shared) -> Planner:
    """Read dense arrays `values` and `lengths` from an .npz file, as one sequence a row.

    \b
    Example:
      seqtool unpad logits.npz -o logits.parquet
    """
    if shared.in_place:
        raise UsageError("unpad changes a file's format, so it cannot work in place; give -o")
    return partial(_plan, shared.name)
