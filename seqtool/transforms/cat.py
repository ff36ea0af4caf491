"""`Cat`: copies the input, its first rows, or its top-ranked rows."""

import sys
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from seqtool.errors import UsageError, check_count
from seqtool.formats import FORMATS
from seqtool.formats.schema.foreign_metadata import carry_metadata, with_first_rows
from seqtool.layouts.unused import UnusedCompanionError
from seqtool.transforms.base.bad_rows import add_error_field, record_row_errors
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.timed_text import TimedTextOptions
from seqtool.transforms.base.transform import OutputScope, TolerantTransform


@dataclass(frozen=True, kw_only=True)
class Cat(TolerantTransform, TimedTextOptions):
    """Gives the input as it is, or only its first rows or its top-ranked rows.

    head: Keep only this many rows from the start.
    top: Keep only this many rows with the largest `by`, largest first. Rows in which `by` is null
        or NaN are left out.
    by: What `top` ranks by: a column, or an expression such as "-loss" or "len(text)".
    """

    head: int | None = None
    top: int | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("head", self.head, least=0)
        check_count("top", self.top, least=0)
        if (self.top is None) != (self.by is None):
            raise UsageError("ranking takes a count and a column", "give both `top=` and `by=`")
        if self.top is not None and self.head is not None:
            raise UsageError("two options limit the rows", "give `head=` or `top=`, not both")

    @property
    def scope(self) -> OutputScope:
        return OutputScope(needs_all_rows=self.top is not None)

    def _kept(self, context: Context) -> list[str]:
        if not context.output.timed_columns:
            if self.id is not None:
                raise UsageError("only timed text names its recordings", "drop `id=`")
            return kept_columns(self, context)
        reads = self.timed_inputs(context)
        named = filter(None, [self.id, self.audio])
        kept = kept_columns(self, context, also_keep=named)
        if "id" not in kept:
            reads += kept[:1]  # CTM falls back on the first column.
        return [name for name in kept if name in reads]

    def plan(self, context: Context) -> Plan:
        if context.output.in_place and (self.head is not None or self.top is not None):
            raise UsageError(
                "in place, the first rows would erase the other rows", "write another file"
            )
        kept = self._kept(context)
        fields = {name: context.schema.field(name) for name in kept}
        if adds_errors := self.on_error == "null":
            add_error_field(fields)
        schema = carry_metadata(context.schema, list(fields.values()))
        if self.top is not None:
            from seqtool.transforms.expressions.top import TopRows  # Its imports are slow.

            schema = carry_metadata(schema, list(schema), same_rows=False)
            return TopRows(context.schema, kept, schema, self.top, str(self.by), not adds_errors)
        kind = _CopyingSequences if context.output.format is FORMATS["megatron"] else Copying
        if self.head is None:
            return kind(kept, schema, adds_errors=adds_errors)
        return kind(kept, with_first_rows(schema, self.head), self.head, adds_errors)


class Copying(Plan):
    """Copies up to `most_rows` rows of the columns `reads`, under the names in `schema`."""

    def __init__(
        self,
        reads: list[str],
        schema: pa.Schema,
        most_rows: int = sys.maxsize,
        adds_errors: bool = False,
    ) -> None:
        self._reads, self.schema, self._most_rows = reads, schema, most_rows
        self._adds_errors = adds_errors
        copied = set(reads)
        self.results = [name for name in schema.names if name not in copied]

    def run(self, table: Input) -> Batches:
        left = self._most_rows
        source_batches = table.read_batches(self._reads)
        while left and (source_batch := next(source_batches, None)):
            count = min(left, source_batch.batch.num_rows)
            batch, tally = source_batch.batch.slice(0, count), Tally(rows_read=count)
            columns = dict(zip(self._reads, batch.columns, strict=True))
            if self._adds_errors:
                row_errors = {
                    row: cause for row, cause in source_batch.row_errors.items() if row < count
                }
                record_row_errors(row_errors, source_batch._replace(batch=batch), columns, tally)
            yield pa.RecordBatch.from_arrays(list(columns.values()), schema=self.schema), tally
            left -= count


class _CopyingSequences(Copying):
    """Megatron's files record where sequences end, so an unused companion matters to them."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        from seqtool.formats.megatron import stored_layout

        super().__init__(*arguments, **options)
        self.layouts = [stored_layout(self.schema)]

    def run(self, table: Input) -> Batches:
        try:
            yield from super().run(table)
        except UnusedCompanionError as error:
            error.remedy = (
                f"if it is, write the output with `Pack({error.option}={error.companion!r})`; if "
                f"not, give `drop={error.companion!r}`"
            )
            raise
