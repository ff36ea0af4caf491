"""Runs shards on this machine, several at a time."""

import fcntl
import os
import resource
from contextlib import ExitStack, suppress

from seqtool.errors import SeqtoolError
from seqtool.parallel import Workers
from seqtool.run.progress import Progress
from seqtool.run.signals import interruptibly, uninterrupted
from seqtool.run.task import Task, TaskResult, run_task
from seqtool.sources.source import Source, refuse_changed
from seqtool.storage.outputs import Output

_SHARDS_AHEAD = 4096  # Each waiting shard takes memory, and a folder may have 100,000 arrays.


def _replace_all(sources: list[Source], outputs: list[Output]) -> None:
    """Replaces the inputs with their outputs, unless an input has changed. Locks keep another run
    from replacing a file between the check and the renaming."""
    with suppress(ValueError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + len(sources), hard), hard))
    locked = set()
    with ExitStack() as locks:
        # Locks are taken in a fixed order, so that one of two competing runs gets them all.
        for source in sorted(sources, key=lambda source: source.location.identity()):
            try:
                file = locks.enter_context(source.location.open_stream(buffering=0))
                # Two hard links are one file, which cannot be locked twice.
                status = os.fstat(file.fileno())
                if (key := (status.st_dev, status.st_ino)) not in locked:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    locked.add(key)
            except BlockingIOError:
                raise SeqtoolError(
                    f"{source.name} is locked by another run or program", "run it again after that"
                ) from None
            except OSError:
                continue  # Some file systems have no locks. The check still holds.
        refuse_changed(sources)
        with uninterrupted():
            for output in outputs:
                output.publish()


def run_shard(task: Task, output: Output, progress: Progress) -> TaskResult | SeqtoolError:
    """Runs and publishes one shard. A failure is returned, so that the other shards go on."""
    try:
        task_result = run_task(task, output, progress)
        if task_result.tally is not None:
            output.publish()
        return task_result
    except SeqtoolError as error:
        error.source = error.source or task.job.sources[0].name
        return error.with_traceback(None)
    except MemoryError as error:
        return SeqtoolError(f"out of memory ({error})", source=task.job.sources[0].name)
    finally:
        output.discard()


def run_locally(tasks: list[Task], progress: Progress) -> list[TaskResult | SeqtoolError]:
    """Runs the shards with the threads, and so the memory, that one file would have. Each takes one
    thread, or more if it is a large part of the input.

    With --in-place, the first failure stops all, and nothing is replaced until all have succeeded.
    """
    threads, in_place = tasks[0].threads, tasks[0].destination.in_place
    total = sum(task.job.size for task in tasks) or 1
    outputs = [task.job.open_output() for task in tasks]

    def run(shard: tuple[Task, Output]) -> TaskResult | SeqtoolError:
        task, output = shard
        task = task._replace(threads=max(1, round(threads * task.job.size / total)))
        return (run_task if in_place else run_shard)(task, output, progress)

    lanes = Workers(threads, ahead=_SHARDS_AHEAD)
    try:
        results: list[TaskResult | SeqtoolError] = interruptibly(
            list, lanes.map(run, zip(tasks, outputs, strict=True))
        )
        if in_place and all(isinstance(each, TaskResult) and each.tally for each in results):
            _replace_all([task.job.sources[0] for task in tasks], outputs)
        return results
    finally:
        lanes.close()
        for output in outputs:
            output.discard()
