"""Runs a transform, and puts its results among the carried columns."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.errors import UsageError
from seqtool.formats.metadata import carry_metadata
from seqtool.layouts.columns import noting, recorded
from seqtool.run.bad_rows import on_good_rows
from seqtool.run.inputs import Chunk, Inputs
from seqtool.run.plan import Carry, Plan
from seqtool.run.selection import carried_columns
from seqtool.run.tally import Tally
from seqtool.run.transform import Result, Transform
from seqtool.run.workers import Workers

ERROR_FIELD = pa.field("error", pa.string(), metadata={"seqtool.errors": "1"})
_COMPANION_KEYS = ("seqtool.shape", "seqtool.lengths", "seqtool.offsets", "seqtool.scale")


def _result_field(result: Result, type_: pa.DataType, nullable: bool) -> pa.Field:
    like = result.like
    same_type = like is not None and like.type == type_
    metadata = (noting(like).metadata or {}) if same_type else {}
    return pa.field(result.name, type_, nullable, metadata | dict(result.notes) or None)


class RowPlan(Plan):
    def __init__(self, transform: Transform, schema: pa.Schema, carry: Carry) -> None:
        self._transform, self._stop = transform, not carry.null_bad_rows
        self.notes = [note for layout in transform.layouts for note in layout.notes()]
        written = [result.name for result in transform.results]
        companions = {
            result.name: [
                name
                for key in _COMPANION_KEYS
                if (name := result.notes.get(key)) and name not in written
            ]
            for result in transform.results
        }
        described = {layout.name: layout.columns[1:] for layout in transform.layouts}
        # Integers that are replaced take their scale with them.
        stale = [
            scale
            for layout in transform.layouts
            if layout.name in written and (scale := layout.companion("scale"))
        ]
        described = {name: [c for c in own if c not in stale] for name, own in described.items()}
        kept = [n for n in carried_columns(schema, carry, described, companions) if n not in stale]
        self.needs_survey = transform.needs_survey and carry.finding is None
        if carry.finding is not None:
            self._transform = transform.informed(carry.finding)
        self._check_names(kept, schema, carry)

        fields = {name: schema.field(name) for name in kept}
        # A trial on no rows gives the results' types, and fails now if the kernel cannot be had.
        nothing = self._nothing = buffers.no_rows(schema)
        nullable = carry.null_bad_rows or any(schema.field(n).nullable for n in transform.reads)
        for result, column in zip(transform.results, transform.apply(nothing).columns, strict=True):
            replaced = result.like is not None and result.like.name == result.name
            fields[result.name] = _result_field(result, column.type, nullable or not replaced)
        self._earlier_errors = not self._stop and ERROR_FIELD.name in kept
        if not self._stop:
            fields[ERROR_FIELD.name] = ERROR_FIELD
        self.schema = carry_metadata(schema, list(fields.values()))
        needed = {*(set(kept) - set(written)), *transform.reads}
        self._reads = [name for name in schema.names if name in needed]

    def _check_names(self, kept: list[str], schema: pa.Schema, carry: Carry) -> None:
        results = self._transform.results
        names = [result.name for result in results] + [ERROR_FIELD.name] * carry.null_bad_rows
        describing = {name for layout in self._transform.layouts for name in layout.columns[1:]}
        for result in results:
            if names.count(result.name) > 1 or result.name in describing & set(kept):
                raise UsageError(f"the name {result.name!r} is needed for another column")
            if result.name in kept and not result.may_replace:
                rename = "name the result with --as, or " if result is results[0] else ""
                raise UsageError(
                    f"the input already has a column {result.name!r}; "
                    f"{rename}leave the old one out with --drop"
                )
            if result.name in kept and carry.in_place and carry.null_bad_rows:
                raise UsageError(
                    f"--in-place with --on-error null would erase the bad rows' {result.name!r}; "
                    "write to another file, or add the result with --as"
                )
        error = ERROR_FIELD.name
        if carry.null_bad_rows and error in kept and not recorded(schema.field(error), "errors"):
            raise UsageError(
                f"--on-error null adds a column {error!r}, which the input already has; "
                "leave the old one out with --drop"
            )

    def _with_transforms(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Transform, Chunk]]:
        transform = self._transform
        for chunk in chunks:
            if not transform.is_settled:
                transform = on_good_rows(
                    transform.settled_by, chunk, transform.reads, transform.required, stop=False
                ).value
            yield transform, chunk

    def _survey(self, work: tuple[Transform, Chunk]) -> Any:
        transform, chunk = work
        return on_good_rows(
            transform.survey, chunk, transform.reads, transform.required, self._stop
        ).value

    def survey(self, inputs: Inputs, workers: Workers) -> Iterator[Any]:
        inputs.allow_second_pass()
        yield self._transform.survey(self._nothing)
        chunks = inputs.chunks(list(dict.fromkeys(self._transform.reads)), workers)
        yield from workers.map(self._survey, self._with_transforms(chunks))

    def merged(self, survey: Any, later: Any) -> Any:
        return self._transform.merged(survey, later)

    def _process(self, work: tuple[Transform, Chunk]) -> tuple[pa.RecordBatch, Tally]:
        transform, chunk = work
        count = chunk.batch.num_rows
        outcome, rows, causes = on_good_rows(
            transform.apply, chunk, transform.reads, transform.required, self._stop
        )
        columns = dict(zip(chunk.batch.schema.names, chunk.batch.columns, strict=True))
        for result, column in zip(transform.results, outcome.columns, strict=True):
            columns[result.name] = buffers.spread(column, rows, count)

        tally = Tally(rows_read=count)
        tally.sums.update(outcome.sums)
        for remark in outcome.remarks:
            place = chunk.place(int(rows[remark.first_row]))
            tally.remark(remark.text, remark.rows, f"{place}: {remark.cause}")
        if causes:
            first = min(causes)
            tally.remark("failed", len(causes), f"{chunk.place(first)}: {causes[first]}")
        if not self._stop:
            errors = pa.array(map(causes.get, range(count)), pa.string(), size=count)
            # In a pipeline the first cause is the one that matters.
            earlier = columns[ERROR_FIELD.name] if self._earlier_errors else None
            columns[ERROR_FIELD.name] = errors if earlier is None else earlier.fill_null(errors)
        arrays = [columns[name] for name in self.schema.names]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema), tally

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        chunks = inputs.chunks(self._reads, workers, self._transform.growth)
        return workers.map(self._process, self._with_transforms(chunks))

    def figures(self, tally: Tally) -> list[str]:
        return self._transform.figures(tally)
