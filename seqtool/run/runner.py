"""A whole run: every job of one command."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from seqtool.errors import SeqtoolError, UsageError, plural
from seqtool.formats.files import find_sources
from seqtool.formats.sinks import output_for
from seqtool.kernels.pool import usable_cores
from seqtool.run.jobs import Destination, format_named, plan_jobs
from seqtool.run.plan import Carry, Planner
from seqtool.run.progress import Progress
from seqtool.run.shards import run_here
from seqtool.run.tally import Tally
from seqtool.run.task import Report, Task, run_task
from seqtool.run.workers import interruptibly


class Request(NamedTuple):
    """The options that every command shares."""

    command: str
    inputs: tuple[str, ...]
    side_inputs: tuple[str, ...]  # Files that are read besides the tables.
    dense_layout: str | None
    destination: Destination
    carry: Carry
    device: str
    threads: int | None
    recipe: str
    resume: bool
    ray: str | None
    quiet: bool


def _run_one(task: Task, progress: Progress) -> None:
    output = output_for(task.job.output)
    try:
        plan, tally, _ = interruptibly(run_task, task, output, progress)
        output.publish()
    finally:
        output.discard()
    if tally is not None:
        progress.summarise(tally, output.name, plan.figures(tally))


def _run_shards(
    tasks: list[Task],
    execute: Callable[[list[Task], Progress], list[Report | SeqtoolError]],
    progress: Progress,
) -> None:
    results = execute(tasks, progress)
    surveyed = {
        i: r for i, r in enumerate(results) if isinstance(r, Report) and r.survey is not None
    }
    if surveyed:
        plan = next(iter(surveyed.values())).plan
        findings = plan.findings([report.survey for report in surveyed.values()])
        informed = [tasks[i]._replace(survey=f) for i, f in zip(surveyed, findings, strict=True)]
        for index, result in zip(surveyed, execute(informed, progress), strict=True):
            results[index] = result
    progress.hide_bar()

    reports = [result for result in results if isinstance(result, Report)]
    failures = [result for result in results if isinstance(result, SeqtoolError)]
    # What fails alike on every shard is a wrong call, or a missing device, and is said once.
    named = zip(results, tasks, strict=True)
    if not reports and len({str(e).replace(t.job.sources[0].relative, "") for e, t in named}) == 1:
        others = f" (and so for all {len(failures):,} shards)" if len(failures) > 1 else ""
        raise type(failures[0])(f"{failures[0]}{others}")
    for failure in failures:
        progress.say(str(failure))
    if reports:
        total = Tally()
        written = [report.tally for report in reports if report.tally is not None]
        for tally in written:
            total.add(tally)
        figures = reports[0].plan.figures(total) if written else []
        if skipped := len(reports) - len(written):
            figures.insert(0, f"{plural(skipped, 'shard')} skipped as done, and not counted here")
        progress.summarise(total, plural(len(written), "file"), figures)
    if failures:
        from seqtool.run.resume import RESUMABLE_FORMATS

        formats = {task.job.format or format_named(task.job.output) or "parquet" for task in tasks}
        resumable = formats.issubset(RESUMABLE_FORMATS)
        raise SeqtoolError(
            f"{len(failures):,} of {plural(len(tasks), 'shard')} failed; once they are mended, "
            + ("--resume does only those" if resumable else "run it again")
        )


def run(request: Request, planner: Planner) -> None:
    carry = request.carry
    if carry.in_place and carry.keep is not None:
        raise UsageError(
            "--in-place with --keep would erase the other columns; "
            "name those with --drop, or give -o instead of --in-place"
        )
    sources = interruptibly(find_sources, request.inputs, request.dense_layout)
    jobs = plan_jobs(sources, request.destination, (*request.inputs, *request.side_inputs))
    if (request.resume or request.ray) and (carry.in_place or not jobs[0].is_shard):
        raise UsageError(
            f"{'--ray' if request.ray else '--resume'} works on shards; give -o FOLDER/"
            + (" instead of --in-place" if carry.in_place else "")
        )
    threads = request.threads or (1 if request.ray else usable_cores())
    carry = carry._replace(is_one_of_several=len(jobs) > 1)
    tasks = [Task(job, planner, carry, threads, request.recipe, request.resume) for job in jobs]

    size = sum(job.size for job in jobs)
    with closing(Progress(request.command, request.quiet, size)) as progress:
        if request.ray:
            from seqtool.run.cluster import on_cluster

            with on_cluster(request.ray, request.device, threads) as execute:
                _run_shards(tasks, execute, progress)
        elif jobs[0].is_shard:
            _run_shards(tasks, run_here, progress)
        else:
            _run_one(tasks[0], progress)
