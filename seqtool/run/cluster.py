"""Runs shards as Ray tasks. Ray schedules them, and retries those whose worker or store fails."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

from seqtool import __version__
from seqtool.errors import SeqtoolError, StoreError, UsageError, first_line
from seqtool.run.progress import Progress
from seqtool.run.shards import run_shard
from seqtool.run.signals import exit_if_stopped
from seqtool.run.task import Task, TaskResult
from seqtool.storage import remote

# Enough waiting tasks for an autoscaler to see the demand, and few enough to wait on cheaply.
_TASKS_AT_ONCE = 2000
_RETRIES = 3
_RETRY_PAUSE_SECONDS = 2  # Without a pause, Ray would retry at once.


def _run_on_worker(
    task: Task, side_inputs: Any, run_id: str, version: str
) -> TaskResult | SeqtoolError:
    if version != __version__:
        return SeqtoolError(
            f"a worker has seqtool {__version__}, not {version}",
            "install the same version on every node",
        )
    output = task.job.open_output(run_id)
    remote.watch_reads = True
    result = run_shard(task._replace(side_inputs=side_inputs), output, Progress())
    if isinstance(result, StoreError):
        time.sleep(_RETRY_PAUSE_SECONDS)
        raise result
    return result


def _portable_task(task: Task) -> Task:
    sources = tuple(
        source._replace(location=source.location.absolute()) for source in task.job.sources
    )
    job = task.job._replace(sources=sources, output=task.job.output.absolute())
    return task._replace(job=job, side_inputs={})


def _check_output_visible(
    task: Task, result: TaskResult | SeqtoolError
) -> TaskResult | SeqtoolError:
    """Returns the result, or an error if the worker's output is not visible from this machine."""
    output = task.job.output
    written = isinstance(result, TaskResult) and result.tally is not None
    if not written or output.is_remote or output.look():
        return result
    # Listing the folder makes a network file system refresh its cache.
    if output.base_name not in (output.parent.names_inside() or ()):
        return SeqtoolError(f"{output} was written on a node's own disk", "use shared storage")
    return result


def _result(ray: Any, reference: Any, task: Task) -> TaskResult | SeqtoolError:
    try:
        return _check_output_visible(task, ray.get(reference))
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        if isinstance(cause, StoreError):
            return cause
        return SeqtoolError(first_line(str(cause)) or repr(error), source=task.job.sources[0].name)


def _run(
    ray: Any, resources: dict[str, int], tasks: list[Task], progress: Progress
) -> list[TaskResult | SeqtoolError]:
    run_id = os.urandom(4).hex()
    retries = {"max_retries": _RETRIES, "retry_exceptions": [StoreError]}
    # Without `max_calls`, each task with a GPU would start a new process and CUDA context.
    shard = ray.remote(**resources, **retries, max_calls=0)(_run_on_worker)
    side_inputs = ray.put(tasks[0].side_inputs)  # Sent once to each node, not with each task.
    results: dict[int, TaskResult | SeqtoolError] = {}
    running: dict[Any, int] = {}
    waiting = iter(enumerate(tasks))
    try:
        while len(results) < len(tasks):
            for index, task in islice(waiting, _TASKS_AT_ONCE - len(running)):
                running[shard.remote(_portable_task(task), side_inputs, run_id, __version__)] = (
                    index
                )
            exit_if_stopped()
            # With a timeout, signals are handled while it waits.
            for done in ray.wait(list(running), timeout=0.2)[0]:
                index = running.pop(done)
                results[index] = result = _result(ray, done, tasks[index])
                if isinstance(result, TaskResult):
                    progress.say(*result.notices)
                    if result.tally is not None:
                        progress.expect(result.tally.rows_read, tasks[index].job.size)
                        progress.advance(result.tally.rows_read)
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
        # A killed worker cannot remove its own temporary file.
        for folder in {task.job.output.parent.name for task in tasks}:
            for path in Path(folder).glob(f".*{run_id}.tmp"):
                path.unlink(missing_ok=True)
    return [results[index] for index in range(len(tasks))]


def _connect(ray: Any, address: str) -> None:
    quietly = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    if address == "local":
        # The dashboard's process asks cloud metadata services where it is, even with usage
        # statistics off. Nothing here needs that process.
        with patch.object(ray._private.node.Node, "start_api_server"):
            ray.init("local", include_dashboard=False, **quietly)
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdigit():
        # Ray itself would keep trying for many minutes.
        socket.create_connection((host.strip("[]"), int(port)), timeout=20).close()
    ray.init(address, **quietly)


@contextmanager
def on_cluster(
    address: str, device: str, threads: int
) -> Iterator[Callable[[list[Task], Progress], list[TaskResult | SeqtoolError]]]:
    """Connects to Ray, and yields a function that runs a list of tasks there."""
    if device not in ("cpu", "cuda"):
        raise UsageError("with --ray, Ray chooses each task's GPU", "give --device cpu or cuda")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Listen on loopback, on any system.
    try:
        import ray
    except ImportError:
        raise SeqtoolError("--ray needs Ray", "install seqtool with its extra `ray`") from None
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        try:
            _connect(ray, address)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise SeqtoolError(f"cannot reach Ray at {address}: {error}") from None
        signal.signal(signal.SIGTERM, on_terminate)
        needs = {"CPU": threads, "GPU": int(device == "cuda")}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(all(node.get(kind, 0) >= n for kind, n in needs.items()) for node in nodes):
            raise SeqtoolError(
                f"no node of the Ray cluster has the {threads} CPU and {needs['GPU']} GPU that a "
                "task needs",
                "start one, or change --threads or --device",
            )
        yield partial(_run, ray, {"num_cpus": threads, "num_gpus": needs["GPU"]})
    finally:
        with suppress(Exception):
            ray.shutdown()
