"""Runs every job of one command."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any, NamedTuple, TypeAlias

from seqtool.errors import SeqtoolError, UsageError, plural
from seqtool.formats import FORMATS
from seqtool.parallel import usable_cores
from seqtool.run.inputs import count_unread_files
from seqtool.run.jobs import Destination, Job, format_named, plan_jobs, refuse_overwriting
from seqtool.run.preparing import prepare
from seqtool.run.progress import Progress
from seqtool.run.shards import run_locally
from seqtool.run.side_tables import files_used, side_locations
from seqtool.run.signals import interruptibly, uninterrupted
from seqtool.run.task import Task, TaskResult, run_task
from seqtool.sources.discovery import find_sources
from seqtool.storage import locate
from seqtool.storage.location import STANDARD_STREAM, Location
from seqtool.storage.outputs import Output
from seqtool.storage.recording_folder import ClipFolder, RecordingFolder
from seqtool.transforms.base.tally import Tally, merged
from seqtool.transforms.base.transform import KernelTransform, Transform

Execute: TypeAlias = Callable[[list[Task], Progress], list[TaskResult | SeqtoolError]]


class Request(NamedTuple):
    """What a command reads, where it writes, and how it runs."""

    inputs: tuple[str, ...]
    destination: Destination
    threads: int | None = None
    resume: bool = False
    ray: str | None = None
    quiet: bool = False


def _recording_folder(job: Job, given: list[Location]) -> RecordingFolder:
    def check(paths: list[Location]) -> None:
        refuse_overwriting([job._replace(output=path) for path in paths], list(job.sources), given)

    format_ = FORMATS[str(job.format)]
    kind, extension = (
        (ClipFolder, "") if format_.is_folder else (RecordingFolder, format_.extensions[0])
    )
    check([job.output.child(f"ID{extension}")])  # Fails early if every name would fail.
    return kind(job.output, extension, check)


def _run_one(task: Task, output: Output, progress: Progress, run_tally: Tally) -> None:
    try:
        tally = interruptibly(run_task, task, output, progress).tally or Tally()
        tally.merge(run_tally)
        # A stop must not leave half of a folder's files. An upload may take long, so it can stop.
        with nullcontext() if task.job.output.is_remote else uninterrupted():
            output.publish()
    finally:
        output.discard()
    progress.summarise(tally, output.name, task.transform.summary_figures(tally))


def _combine_first_passes(transform: Transform, first_passes: list[Any]) -> list[Any]:
    if not transform.scope.ids:
        return transform.combine_first_passes(first_passes)
    from seqtool.transforms.pack.ids import refuse_split_sequences  # Its imports are slow.

    refuse_split_sequences(first_passes, transform.scope)
    return [True] * len(first_passes)


def _in_two_passes(
    tasks: list[Task], execute: Execute, progress: Progress
) -> list[TaskResult | SeqtoolError]:
    """Runs the tasks. Those that return a first pass run again, with the combined result."""
    results = execute(tasks, progress)
    first_passes = {
        i: r.first_pass
        for i, r in enumerate(results)
        if isinstance(r, TaskResult) and r.first_pass is not None
    }
    if first_passes:
        combined = _combine_first_passes(tasks[0].transform, list(first_passes.values()))
        second_tasks = [
            tasks[i]._replace(first_pass_result=f)
            for i, f in zip(first_passes, combined, strict=True)
        ]
        for index, result in zip(first_passes, execute(second_tasks, progress), strict=True):
            results[index] = result
    return results


def _run_shards(tasks: list[Task], execute: Execute, progress: Progress, run_tally: Tally) -> None:
    """Runs the shards and reports on them. `run_tally` has the counts that belong to no shard."""
    results = _in_two_passes(tasks, execute, progress)
    progress.hide_bar()
    task_results = [result for result in results if isinstance(result, TaskResult)]
    failures = [result for result in results if isinstance(result, SeqtoolError)]
    # The same failure on every shard means a wrong call or a missing device, so it is shown once.
    if not task_results and all(failure.is_like(failures[0]) for failure in failures):
        failures[0].remark = f"the same for all {len(tasks):,} shards" if len(tasks) > 1 else ""
        raise failures[0]
    progress.say(*failures)
    if task_results:
        written = [
            task_result.tally for task_result in task_results if task_result.tally is not None
        ]
        total = merged(Tally(), [*written, run_tally])
        earlier = [task_result.totals for task_result in task_results if task_result.tally is None]
        figures = tasks[0].transform.summary_figures(merged(total, filter(None, earlier)))
        # A rate over only some shards would be mistaken for that of the whole corpus.
        if figures and (failures or not all(earlier)):
            cause = "some shards failed" if failures else "only Parquet records a shard's totals"
            figures = [f"no totals, since {cause}"]
        skipped = [f"{plural(len(earlier), 'shard')} skipped as done"] if earlier else []
        progress.summarise(total, plural(len(written), "file"), [*skipped, *figures])
    if failures:
        formats = {
            task.job.format or format_named(task.job.output.name) or "parquet" for task in tasks
        }
        resumable = all(FORMATS[name].keeps_metadata for name in formats)
        raise SeqtoolError(
            f"{len(failures):,} of {plural(len(tasks), 'shard')} failed",
            f"once they are fixed, {'--resume does only those' if resumable else 'run it again'}",
        )


def _check_request(transform: Transform, request: Request) -> None:
    destination = request.destination
    if destination.in_place and transform.keep is not None:
        raise UsageError(
            "--in-place with --keep would erase the other columns",
            "name those with --drop, or give -o instead of --in-place",
        )
    if destination.in_place and transform.where is not None:
        raise UsageError("--in-place with --where would erase the other rows", "give -o instead")
    if (request.resume or request.ray) and (destination.in_place or not destination.is_sharded):
        remedy = (
            "give -o FOLDER/ instead of --in-place" if destination.in_place else "give -o FOLDER/"
        )
        if destination.is_by_recording:
            remedy = "write a table to the folder, and then give that to `Cat()`"
        raise UsageError(f"{'--ray' if request.ray else '--resume'} works on shards", remedy)


def run(
    transform: Transform, request: Request, command: str, format_options: Callable[[str], str]
) -> None:
    """Runs a command. `format_options` rewrites Python option names as flags in its messages."""
    _check_request(transform, request)
    destination = request.destination
    inputs = list(map(locate, request.inputs or [STANDARD_STREAM]))
    files = interruptibly(transform.side_inputs)
    sources = interruptibly(find_sources, inputs, transform.read_options().wants_audio)
    given = [
        *inputs,
        *side_locations(transform),
        *filter(None, (x.location for x in files.values())),
    ]
    jobs = plan_jobs(sources, destination, given)
    if transform.scope.needs_all_rows and len(jobs) > 1:
        raise UsageError(
            "this result is for the whole input, not for each file", "write one file with -o FILE"
        )
    cores = request.threads or usable_cores()
    threads = request.threads or (1 if request.ray else cores)

    size, is_piped = sum(job.size for job in jobs), any(each.is_stream for each in inputs)
    with closing(Progress(command, format_options, request.quiet, size, is_piped)) as progress:
        used = list(files_used(transform))
        run_tally = count_unread_files(sources, used, stops=transform.scope.needs_all_rows)
        if destination.is_sharded and destination.output:
            from seqtool.run.stale import check_folder

            run_tally.merge(
                interruptibly(check_folder, destination.location, jobs, used, request.resume)
            )
        if len(jobs) > 1 and any(source.format for source in sources):
            from seqtool.sources.array_files import check_ids_of_shards

            interruptibly(check_ids_of_shards, sources)
        sources, side_inputs, join, locations = interruptibly(
            prepare, transform, sources, files, cores, destination.is_sharded
        )
        if locations:
            # The outputs were checked before the slow join, but not against the files that it read.
            given += locations
            jobs = plan_jobs(sources, destination, given)
        if join and destination.is_sharded:
            run_tally.merge(interruptibly(join.check_shards))
        tasks = [
            Task(job, transform, side_inputs, destination, threads, request.resume, len(jobs) > 1)
            for job in jobs
        ]
        if request.ray:
            from seqtool.run.cluster import on_cluster

            device = transform.device if isinstance(transform, KernelTransform) else None
            with on_cluster(request.ray, device or "cpu", threads) as execute:
                _run_shards(tasks, execute, progress, run_tally)
        elif destination.is_sharded:
            _run_shards(tasks, run_locally, progress, run_tally)
        elif destination.is_by_recording:
            _run_one(tasks[0], _recording_folder(jobs[0], given), progress, run_tally)
        else:
            _run_one(tasks[0], jobs[0].open_output(), progress, run_tally)
