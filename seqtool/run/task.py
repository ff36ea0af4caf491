"""Runs one job from start to end. Threads and Ray run the same function."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from seqtool.errors import StoreError, UsageError, errors_from
from seqtool.formats import FORMATS
from seqtool.layouts.metadata import TOTALS_KEY
from seqtool.parallel import Workers
from seqtool.run import resume
from seqtool.run.inputs import Inputs
from seqtool.run.jobs import Destination, Job, output_codec
from seqtool.run.loop import write_all
from seqtool.run.planning import Planner
from seqtool.run.progress import Progress
from seqtool.sources.source import name_of_all, refuse_changed
from seqtool.storage.outputs import Compressed, Output
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.plan import Batches, OutputKind
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import Transform


class Task(NamedTuple):
    """A job, with everything that a thread or a Ray worker needs to run it."""

    job: Job
    transform: Transform
    side_inputs: Mapping[str, SideInput]
    destination: Destination
    threads: int
    resume: bool
    is_one_of_several: bool
    first_pass_result: Any = None  # This shard's result from the first pass over all the shards.


class TaskResult(NamedTuple):
    """All that comes back from a task."""

    notices: Sequence[str]
    tally: Tally | None = None  # None if nothing was written.
    first_pass: Any = None  # Set if the shard ran only its first pass, and waits for the others.
    totals: Tally | None = None  # The totals stored in the output of a shard that was skipped.


def _watch_results(results: Batches, table: Inputs, output: Output) -> Batches:
    """Yields the results, and reports progress to the output. At the end it refuses inputs that
    have changed, before the output is marked as complete."""
    rows = 0
    for batch, tally in results:
        rows += tally.rows_read
        if table.rows:
            output.check_projected_size(rows / table.rows)
        yield batch, tally
    refuse_changed(table.sources)


def run_task(task: Task, output: Output, progress: Progress) -> TaskResult:
    """Runs the task and completes its output, which the caller then publishes."""
    options = task.transform.read_options()._replace(in_place=task.destination.in_place)
    try:
        with closing(Workers(task.threads)) as workers, errors_from(name_of_all(task.job.sources)):
            return _run(task, Inputs(task.job.sources, workers, options), output, progress)
    except (BrokenPipeError, StoreError):
        raise
    except Exception:
        # A file that changes while it is read can fail in any way.
        refuse_changed(task.job.sources)
        raise


def _run(task: Task, table: Inputs, output: Output, progress: Progress) -> TaskResult:
    job, transform = task.job, task.transform
    format_, in_place = FORMATS[job.format or table.format], task.destination.in_place
    if in_place and format_.is_untyped:
        raise UsageError(
            "--in-place is not for CSV or TSV, since their cells may be written differently",
            "give -o with a new file or folder, and then move that over the old one",
        )
    in_path = tuple(table.partition_columns) if job.is_shard and format_.takes_any_table else ()
    kind = OutputKind(format_, in_place, task.is_one_of_several, in_path)
    planner = Planner(
        transform, table, task.side_inputs, kind, task.first_pass_result, job.is_shard, progress
    )
    plan = planner.plan
    progress.say(*planner.notices)
    if transform.scope.ids and task.is_one_of_several and task.first_pass_result is None:
        from seqtool.transforms.pack.ids import runs_of_shard  # Its imports are slow.

        return TaskResult(planner.notices, first_pass=runs_of_shard(planner.table, transform.scope))
    if plan.needs_first_pass and task.is_one_of_several:
        return TaskResult(planner.notices, first_pass=planner.first_pass())
    planner.run_only_first_pass()
    progress.say(*planner.notices)
    tally = _write(task, planner, table, output, progress)
    is_skipped = tally is None
    return TaskResult(
        planner.notices, tally, totals=resume.totals_of(job.output) if is_skipped else None
    )


def _write(
    task: Task, planner: Planner, table: Inputs, output: Output, progress: Progress
) -> Tally | None:
    """Writes the output and returns its tally, or None if --resume finds it already done."""
    job, destination, plan = task.job, task.destination, planner.plan
    schema = plan.schema
    format_ = FORMATS[job.format or table.format]
    codec = output_codec(job, format_)
    if destination.compact and not format_.compresses_itself:
        raise UsageError(f"--compact is for Parquet, and the output is {format_.name}")
    if job.is_shard and not destination.in_place:
        if task.resume and not format_.keeps_metadata:
            reason = "--resume needs Parquet or Arrow output, to record its origin in"
            raise UsageError(reason, "give --format parquet")
        stamps = task.transform.stamps_of_files_named_in(planner.table, planner.context)
        settings = format_.name, destination.compact, planner.context.first_pass_result, *stamps
        origin = resume.origin(job.sources[0], task.transform, task.side_inputs, settings)
        if task.resume and resume.origin_of(job.output) == origin:
            return None
        schema = resume.with_origin(schema, origin)
    progress.expect(table.rows, job.size)
    output.open()
    compressed = Compressed(output, codec) if codec else None
    options = task.transform.write_options()._replace(
        compact=destination.compact,
        result_columns=plan.results or (),
        map=table.map,
    )
    writer = format_.load(format_.writer)(compressed or output, schema, options)
    progress.say(*writer.notices)
    results = _watch_results(plan.run(planner.table), table, output)
    tally = write_all(results, writer, output, table.workers, progress)
    if job.is_shard and not destination.in_place:
        writer.record(TOTALS_KEY, resume.stored_totals(tally))
    writer.finish()
    tally.merge(planner.closing_tally())
    tally.facts.update(writer.facts)
    for counted in writer.counted:
        tally.remark(*counted)
    if compressed:
        compressed.finish()
    output.complete()
    return tally
