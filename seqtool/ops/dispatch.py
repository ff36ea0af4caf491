"""Resolves a call's `device`, `kernel` and `threads`, and splits the work between threads."""

import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, wraps
from itertools import pairwise
from operator import index
from typing import Any, ParamSpec, TypeVar

import numpy as np

from seqtool.arrays import Array, Offsets, device_of, on_device
from seqtool.errors import UsageError
from seqtool.kernels.contract import Kernel
from seqtool.kernels.pool import Target, parse_device
from seqtool.parallel import usable_cores
from seqtool.ragged import Ragged

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
RangeRunner = Callable[[int, int], None]

# Work is counted in values touched. Less than this does not repay waking another thread.
_LEAST_SHARE = 1 << 18
# Several shares per thread even out errors in the estimate of the work.
_SHARES_PER_THREAD = 4

# NumPy builds a dtype's name again each time, which takes as long as a small kernel.
dtype_name: Callable[[np.dtype[Any]], str] = cache(lambda dtype: dtype.name)


def whole_number(value: object, name: str) -> int:
    try:
        return index(value)  # type: ignore[arg-type]
    except TypeError:
        raise UsageError(f"{name} must be a whole number, not {value!r}") from None


def target_for(
    device: str | None, kernel: str | None, threads: int | None, *operands: Ragged
) -> Target:
    """Decides where to run: on the operands' GPU, else on `device`, SEQTOOL_DEVICE or the CPU."""
    device = None if device is None else str(device)  # It may be a torch.device.
    for operand in operands:
        if not isinstance(operand, Ragged):
            raise UsageError(f"expected a seqtool.Ragged, not {type(operand).__name__}")
        if on_device(operand.values):
            home = f"cuda:{operand.values.device.id}"  # type: ignore[attr-defined]
            if device not in (None, "cuda", home):
                raise UsageError(f"the values are on {home}, but the device is {device}")
            device = home
    device = device or os.environ.get("SEQTOOL_DEVICE") or "cpu"
    return _target(device, kernel, usable_cores() if threads is None else threads)


@cache
def _target(device: str, kernel: str | None, threads: int) -> Target:
    kind, number = parse_device(device)
    if whole_number(threads, "threads") < 1:
        raise UsageError(f"threads must be at least 1, not {threads}")
    return Target(kind, number, kernel, threads if kind == "cpu" else 1)


def on_operands_gpu(operation: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Decorates an operation so that its operands' GPU is the current device while it runs."""

    @wraps(operation)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        if "cupy" in sys.modules:
            for given in (*arguments, *options.values()):
                for operand in given.values() if isinstance(given, Mapping) else (given,):
                    if isinstance(operand, Ragged) and on_device(operand.values):
                        with device_of(operand.values):
                            return operation(*arguments, **options)
        return operation(*arguments, **options)

    return run


def as_float(values: Array) -> Array:
    """Converts to a type that kernels compute in: float16 to float32, and integers to float64."""
    if values.dtype.kind != "f":
        return values.astype(np.float64)
    if values.itemsize != 2:
        return values
    if on_device(values):
        return values.astype(np.float32)
    from seqtool.kernels.halves import widened  # Only float16 needs that library.

    return widened(values)


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "seqtool-kernel")


# A forked child inherits the executors without their threads.
os.register_at_fork(after_in_child=_helpers.cache_clear)


def _share_count(threads: int, work: int) -> int:
    return 1 if threads == 1 else min(threads * _SHARES_PER_THREAD, work // _LEAST_SHARE)


def _run_shares(threads: int, bounds: list[int], run_range: RangeRunner) -> None:
    shares = iter([(start, end) for start, end in pairwise(bounds) if start < end])

    def work() -> None:
        for share in shares:
            run_range(*share)

    helpers = [_helpers(threads - 1).submit(work) for _ in range(min(threads, len(bounds) - 1) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def split_values(target: Target, kernel: Kernel, *arrays: Array) -> None:
    """Runs an elementwise kernel over flat arrays of one length."""
    count = len(arrays[0])
    if count < 2 * _LEAST_SHARE or (shares := _share_count(target.threads, count)) <= 1:
        kernel(*arrays)
    else:
        bounds = [count * i // shares for i in range(shares + 1)]
        _run_shares(target.threads, bounds, lambda a, b: kernel(*(array[a:b] for array in arrays)))


def split_sequences(
    target: Target, count: int, work_before: Callable[[], Offsets], run_range: RangeRunner
) -> None:
    """Calls `run_range(start, end)` on ranges of the `count` sequences, in parallel if that pays.
    `work_before()` returns the cumulative work of the sequences, as offsets."""
    if target.threads > 1 and count > 1:
        work = work_before()
        shares = _share_count(target.threads, int(work[-1]))
        if shares > 1:
            cuts = np.searchsorted(work, np.arange(1, shares) * (work[-1] // shares))
            _run_shares(target.threads, [0, *cuts.tolist(), count], run_range)
            return
    run_range(0, count)
