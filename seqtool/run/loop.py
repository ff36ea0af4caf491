"""The batch loop: decoding, computing, encoding and writing overlap."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import reduce

import pyarrow as pa

from seqtool.errors import DataError, SeqtoolError, UsageError
from seqtool.run.inputs import Inputs
from seqtool.run.jobs import Job
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers
from seqtool.tables.readers.base import batch_bytes
from seqtool.tables.sinks import Output
from seqtool.tables.writers import open_writer

# A small slice can keep a large buffer alive, so a group is also bounded in batches.
_GROUP_BATCHES = 4096
_COMMANDS_OF_FORMATS = {"ctm": "ctc-align", "npz": "pad"}


def prepare(job: Job, planner: Planner, carry: Carry) -> tuple[Inputs, Plan]:
    inputs = Inputs(job.sources)
    if job.is_shard:
        carry = carry._replace(in_path=tuple(inputs.partition_columns))
    format_ = job.format or inputs.format
    try:
        plan = planner(inputs.schema, carry._replace(format=format_))
        if format_ in _COMMANDS_OF_FORMATS and format_ != plan.own_format:
            raise UsageError(
                f"only {_COMMANDS_OF_FORMATS[format_]} writes {format_}; give --format"
            )
        if not plan.schema.names:
            raise UsageError("no column is left to write")
    except (DataError, UsageError) as error:
        error.args = (f"{inputs.name}: {error}",)
        raise
    return inputs, plan


def survey_all(prepared: list[tuple[Inputs, Plan]], threads: int) -> None:
    """The first pass, if the command has one. It covers every job, so that all learn the same."""
    first = prepared[0][1]
    if not first.needs_survey:
        return
    with closing(Workers(threads)) as workers:
        parts = (part for inputs, plan in prepared for part in plan.survey(inputs, workers))
        survey = reduce(first.merged, parts)
    for _, plan in prepared:
        plan.inform(survey)


def _grouped(batches: Iterator[pa.RecordBatch], least_bytes: int) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        if batch.num_rows:
            group.append(batch)
            size += batch_bytes(batch)
        if group and (size >= least_bytes or len(group) >= _GROUP_BATCHES):
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def write_job(
    job: Job,
    inputs: Inputs,
    plan: Plan,
    output: Output,
    threads: int,
    count: Callable[[Tally], None],
) -> Callable[[], None]:
    """Writes all but the output's end, and returns the function that writes that."""
    if job.is_shard:
        os.makedirs(os.path.dirname(job.output) or ".", exist_ok=True)
    output.open()
    writer = open_writer(job.format or inputs.format, output, plan.schema)

    def batches(workers: Workers) -> Iterator[pa.RecordBatch]:
        for batch, tally in plan.run(inputs, workers):
            tally.rows_written = batch.num_rows
            count(tally)
            yield batch

    def encode(table: pa.Table) -> object:
        try:
            return writer.encode(table)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
            raise SeqtoolError(f"cannot write {output.name}: {error}") from None

    with closing(Workers(threads)) as workers:
        for encoded in workers.map(encode, _grouped(batches(workers), writer.group_bytes)):
            writer.write(encoded)
    return writer.finish
