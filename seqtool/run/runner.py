"""A whole run: every job of one command."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from seqtool.errors import UsageError, plural
from seqtool.run.jobs import plan_jobs
from seqtool.run.loop import prepare, survey_all, write_job
from seqtool.run.plan import Carry, Planner
from seqtool.run.progress import Progress
from seqtool.tables.sinks import is_stream, output_for


class Request(NamedTuple):
    """The options that every command shares."""

    command: str
    inputs: tuple[str, ...]
    output: str | None
    format: str | None
    carry: Carry
    threads: int
    quiet: bool
    dense_layout: str | None = None


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Signals wait, so that a stop cannot leave some files replaced and others not."""
    caught: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    handlers = [signal.signal(number, lambda n, _: caught.append(n)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


def run(request: Request, planner: Planner) -> None:
    carry = request.carry
    if carry.in_place and carry.keep is not None:
        raise UsageError("--in-place with --keep would erase the other columns; use --drop or -o")
    jobs = plan_jobs(
        request.inputs, request.output, request.format, carry.in_place, request.dense_layout
    )
    progress = Progress(request.command, request.quiet)
    prepared = [prepare(job, planner, carry) for job in jobs]
    for _, plan in prepared:
        for note in plan.notes:
            progress.say(note)
    survey_all(prepared, request.threads)
    counts = [inputs.rows for inputs, _ in prepared]

    with ExitStack() as cleanup:
        outputs = [output_for(job.output) for job in jobs]
        cleanup.callback(progress.hide_bar)
        # Rows that scroll by on the terminal would tear the bar.
        if not (jobs[0].format in ("tsv", "jsonl") and is_stream(jobs[0].output) and os.isatty(1)):
            progress.show_bar(None if None in counts else sum(filter(None, counts)))
        for job, (inputs, plan), output in zip(jobs, prepared, outputs, strict=True):
            cleanup.callback(output.discard)
            finish = write_job(job, inputs, plan, output, request.threads, progress.advance)
            if output.is_terminal:
                progress.hide_bar()
            finish()
            output.complete()
            if not carry.in_place:
                output.publish()
        if carry.in_place:
            with _uninterrupted():
                for output in outputs:
                    output.publish()
    destination = outputs[0].name if len(outputs) == 1 else plural(len(outputs), "file")
    progress.summarise(destination, prepared[0][1].figures(progress.tally))
