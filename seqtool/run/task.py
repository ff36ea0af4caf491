"""One job from start to end. Threads and Ray run the same function."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from seqtool.errors import StoreError, UsageError, naming
from seqtool.formats import FORMATS
from seqtool.formats.files import name_of_all, refuse_changed
from seqtool.formats.remote import parse_uri
from seqtool.formats.side_inputs import SideInput
from seqtool.formats.sinks import Compressed, Output, is_stream
from seqtool.layouts.notes import TOTALS_KEY
from seqtool.run import resume
from seqtool.run.fitting import Fitting
from seqtool.run.inputs import Inputs
from seqtool.run.jobs import Destination, Job, codec_of
from seqtool.run.loop import write_all
from seqtool.run.progress import Progress
from seqtool.run.workers import Workers
from seqtool.transforms.aggregate import Tally
from seqtool.transforms.base import Batches, Context, Transform


class Task(NamedTuple):
    job: Job
    transform: Transform
    side_inputs: Mapping[str, SideInput]
    destination: Destination
    threads: int
    resume: bool
    is_one_of_several: bool
    finding: Any = None  # What a first pass over all the shards has found for this one.


class Report(NamedTuple):
    """All that comes back from a task."""

    notices: Sequence[str]
    tally: Tally | None = None  # None if nothing was written.
    survey: Any = None  # Of a shard that was only surveyed, and waits for the others' surveys.
    totals: Tally | None = None  # Of a shard that was skipped as done, if its output has them.


def _watched(results: Batches, table: Inputs, output: Output) -> Batches:
    """What fails here does so before the output is marked as whole."""
    rows = 0
    for batch, tally in results:
        rows += tally.rows_read
        if table.rows:
            output.foresee(rows / table.rows)
        yield batch, tally
    refuse_changed(table.sources)


def run_task(task: Task, output: Output, progress: Progress) -> Report:
    """Leaves the output complete, for the caller to publish."""
    options = {"in_place": task.destination.in_place, **task.transform.format_options}
    try:
        with closing(Workers(task.threads)) as workers, naming(name_of_all(task.job.sources)):
            return _run(task, Inputs(task.job.sources, workers, options), output, progress)
    except (BrokenPipeError, StoreError):
        raise
    except Exception:
        # A file that changes while it is read can fail in any way.
        refuse_changed(task.job.sources)
        raise


def _run(task: Task, table: Inputs, output: Output, progress: Progress) -> Report:
    job, transform = task.job, task.transform
    context = Context(
        table.schema,
        table.format,
        task.side_inputs,
        output_format=job.format or table.format,
        in_place=task.destination.in_place,
        in_path=tuple(table.partition_columns) if job.is_shard else (),
        is_one_of_several=task.is_one_of_several,
        finding=task.finding,
        threads=task.threads,
    )
    fitting = Fitting(transform, table, context, job.is_shard)
    plan = fitting.plan
    progress.say(*fitting.notices)
    if transform.scope.ids and task.is_one_of_several and task.finding is None:
        from seqtool.transforms.ids import runs_of_shard  # Its imports are slow.

        return Report(fitting.notices, survey=runs_of_shard(fitting.table, transform.scope))
    if plan.needs_survey and task.is_one_of_several:
        return Report(fitting.notices, survey=plan.surveyed(fitting.table))
    fitting.survey_alone()
    progress.say(*fitting.notices)
    tally = _write(task, fitting, table, output, progress)
    is_skipped = tally is None
    return Report(
        fitting.notices, tally, totals=resume.totals_of(job.output) if is_skipped else None
    )


def _write(
    task: Task, fitting: Fitting, table: Inputs, output: Output, progress: Progress
) -> Tally | None:
    job, destination, plan = task.job, task.destination, fitting.plan
    schema = plan.schema
    format_ = FORMATS[job.format or table.format]
    codec = codec_of(job, format_)
    if destination.compact and format_.name != "parquet":
        raise UsageError(f"--compact is for Parquet, and the output is {format_.name}")
    if job.is_shard and not destination.in_place:
        if task.resume and not format_.keeps_metadata:
            raise UsageError("--resume needs Parquet or Arrow output, to record its origin in")
        stamps = task.transform.stamps_of_files_named_in(fitting.table)
        settings = format_.name, destination.compact, fitting.context.finding, *stamps
        origin = resume.origin(job.sources[0], task.transform, task.side_inputs, settings)
        if task.resume and resume.origin_of(job.output) == origin:
            return None
        schema = resume.with_origin(schema, origin)
    progress.expect(table.rows, job.size)
    output.open()
    compressed = Compressed(output, codec) if codec else None
    options = {
        "compact": destination.compact,
        "results": plan.results,
        "map": table.map,
        **task.transform.format_options,
    }
    options["path"] = None if is_stream(job.output) or parse_uri(job.output) else job.output
    writer = format_.load(format_.writer)(compressed or output, schema, options)
    progress.say(*writer.notices)
    results = _watched(plan.run(fitting.table), table, output)
    tally = write_all(results, writer, output, table.workers, progress)
    if job.is_shard and not destination.in_place:
        writer.record(TOTALS_KEY, resume.stored_totals(tally))
    writer.finish()
    tally.merge(fitting.closing_tally())
    for counted in writer.counted:
        tally.remark(*counted)
    if compressed:
        compressed.finish()
    output.complete()
    return tally
