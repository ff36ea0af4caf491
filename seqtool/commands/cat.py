import sys
from collections.abc import Iterator, Mapping
from functools import partial

import click
import pyarrow as pa

from seqtool.commands.options import Shared, table_command
from seqtool.errors import UsageError
from seqtool.formats.metadata import carry_metadata, with_first_rows
from seqtool.run.inputs import Inputs
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.selection import carried_columns
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers


class Cat(Plan):
    def __init__(
        self, head: int | None, schema: pa.Schema, carry: Carry, renamed: Mapping[str, str] = {}
    ) -> None:
        self._head = sys.maxsize if head is None else head
        self._kept = carried_columns(schema, carry, {}, {})
        fields = [schema.field(name).with_name(renamed.get(name, name)) for name in self._kept]
        self.schema = carry_metadata(schema, fields)
        if head is not None:
            self.schema = with_first_rows(self.schema, head)

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        left = self._head
        for chunk in inputs.chunks(self._kept, workers) if left else ():
            count = min(left, chunk.batch.num_rows)
            columns = chunk.batch.slice(0, count).columns
            yield pa.RecordBatch.from_arrays(columns, schema=self.schema), Tally(rows_read=count)
            left -= count
            if not left:
                return


@table_command("cat", computes=False)
@click.option("--head", type=click.IntRange(0), metavar="N", help="Only the first N rows.")
def command(shared: Shared, head: int | None) -> Planner:
    """Show tables, convert them, or concatenate them.

    \b
    Examples:
      seqtool cat speech.parquet --head 3 --keep id,text
      seqtool cat a.parquet b.jsonl -o both.arrow
    """
    if shared.in_place and head is not None:
        raise UsageError("--in-place with --head would erase the other rows; write another file")
    return partial(Cat, head)
