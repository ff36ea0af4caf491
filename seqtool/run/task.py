"""One job from start to end. Threads and Ray run the same function."""

from collections.abc import Iterator
from contextlib import closing
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.errors import DataError, StoreError, UsageError
from seqtool.formats import open_writer
from seqtool.formats.files import refuse_changed
from seqtool.formats.sinks import Compressed, Output
from seqtool.run.inputs import Inputs
from seqtool.run.jobs import Job, codec_of
from seqtool.run.loop import write_all
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.progress import Progress
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers

_COMMANDS_OF_FORMATS = {"ctm": "ctc-align", "npz": "pad"}


class Task(NamedTuple):
    job: Job
    planner: Planner
    carry: Carry
    threads: int
    recipe: str  # The command and its options, as far as they decide the output.
    resume: bool = False
    survey: Any = None  # What a first pass over all the shards found.


class Report(NamedTuple):
    plan: Plan
    tally: Tally | None = None  # None if nothing was written.
    survey: Any = None  # Of a shard that was only surveyed, and waits for the others' surveys.


def _plan(task: Task, inputs: Inputs, format_: str) -> Plan:
    in_path = tuple(inputs.partition_columns) if task.job.is_shard else ()
    try:
        carry = task.carry._replace(
            format=format_, in_path=in_path, input_format=inputs.format, finding=task.survey
        )
        plan = task.planner(inputs.schema, carry)
        if format_ in _COMMANDS_OF_FORMATS and format_ != plan.own_format:
            other = "FOLDER/ and --format parquet" if task.job.is_shard else "FILE.parquet"
            raise UsageError(
                f"only {_COMMANDS_OF_FORMATS[format_]} writes {format_}; give -o {other}"
            )
        if task.carry.compact and format_ != "parquet":
            raise UsageError(f"--compact is for Parquet, and the output is {format_}")
        if not plan.schema.names:
            raise UsageError("no column is left to write")
    except (DataError, UsageError) as error:
        error.args = (f"{inputs.name}: {error}",)
        raise
    return plan


def _watched(
    results: Iterator[tuple[pa.RecordBatch, Tally]], inputs: Inputs, output: Output
) -> Iterator[tuple[pa.RecordBatch, Tally]]:
    """What fails here does so before the output is marked as whole."""
    rows = 0
    for batch, tally in results:
        rows += tally.rows_read
        if inputs.rows:
            output.foresee(rows / inputs.rows)
        yield batch, tally
    refuse_changed(inputs.sources)


def run_task(task: Task, output: Output, progress: Progress) -> Report:
    """Leaves the output complete, for the caller to publish."""
    try:
        return _run(task, output, progress)
    except (BrokenPipeError, StoreError):
        raise
    except Exception:
        # A file that changes while it is read can fail in any way.
        refuse_changed(task.job.sources)
        raise


def _run(task: Task, output: Output, progress: Progress) -> Report:
    job = task.job
    inputs = Inputs(job.sources)
    format_ = job.format or inputs.format
    plan = _plan(task, inputs, format_)
    codec = codec_of(job, format_)
    with closing(Workers(task.threads)) as workers:
        for note in plan.notes:
            progress.say(note)
        if plan.needs_survey:
            survey = reduce(plan.merged, plan.survey(inputs, workers))
            if job.is_shard:
                return Report(plan, survey=survey)
            plan = _plan(task._replace(survey=plan.findings([survey])[0]), inputs, format_)
            for note in plan.notes:
                progress.say(note)
        schema = plan.schema
        if job.is_shard and not task.carry.in_place:
            from seqtool.run import resume

            if task.resume and format_ not in resume.RESUMABLE_FORMATS:
                raise UsageError("--resume needs Parquet or Arrow output, to record its origin in")
            origin = resume.origin(job.sources[0], task.recipe, task.survey)
            if task.resume and resume.was_made_from(job.output, origin):
                return Report(plan)
            schema = resume.with_origin(schema, origin)
        progress.expect(inputs.rows, job.size)
        output.open()
        compressed = Compressed(output, codec) if codec else None
        writer = open_writer(format_, compressed or output, schema, task.carry.compact)
        results = _watched(plan.run(inputs, workers), inputs, output)
        tally = write_all(results, writer, output, workers, progress)
    if compressed:
        compressed.finish()
    output.complete()
    return Report(plan, tally)
