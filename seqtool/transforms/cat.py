import sys
from dataclasses import dataclass

import pyarrow as pa

from seqtool.errors import UsageError, check_count
from seqtool.formats.metadata import carry_metadata, with_first_rows
from seqtool.transforms.aggregate import Tally
from seqtool.transforms.base import Batches, Context, Input, Plan, Transform
from seqtool.transforms.carried import carried_columns


@dataclass(frozen=True, kw_only=True)
class Cat(Transform):
    """The input as it is, or its first `head` rows."""

    head: int | None = None

    def plan(self, context: Context) -> Plan:
        check_count("head", self.head, least=0)
        if context.in_place and self.head is not None:
            raise UsageError(
                "in place, the first rows would erase the other rows", "write another file"
            )
        kept = carried_columns(self, context)
        schema = carry_metadata(context.schema, [context.schema.field(name) for name in kept])
        if self.head is None:
            return Copying(kept, schema)
        return Copying(kept, with_first_rows(schema, self.head), self.head)


class Copying(Plan):
    def __init__(self, reads: list[str], schema: pa.Schema, most_rows: int = sys.maxsize) -> None:
        self._reads, self.schema, self._most_rows = reads, schema, most_rows

    def run(self, table: Input) -> Batches:
        left = self._most_rows
        excerpts = table.excerpts(self._reads)
        while left and (excerpt := next(excerpts, None)):
            columns = excerpt.batch.slice(0, min(left, excerpt.batch.num_rows)).columns
            batch = pa.RecordBatch.from_arrays(columns, schema=self.schema)
            yield batch, Tally(rows_read=batch.num_rows)
            left -= batch.num_rows
