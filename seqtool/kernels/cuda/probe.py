"""Whether CUDA works here and, if it does not, what is missing."""

import threading
import warnings
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from seqtool.errors import SeqtoolError, plural
from seqtool.kernels.cuda.runtime import Gpu, summary
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces

_INSTALL = (
    "in seqtool's folder, pip install '.[cuda12]' or '.[cuda13]', "
    "for the CUDA version that nvidia-smi shows"
)
_CUDA_ERROR_NO_DEVICE = 100
_probing = threading.Lock()


def _import_cupy() -> Any:
    try:
        with warnings.catch_warnings():
            # CuPy warns at length about a toolkit it cannot find. The launch below decides that.
            warnings.filterwarnings("ignore", "CUDA path could not be detected")
            return import_module("cupy")
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise SeqtoolError("CuPy is not installed", _INSTALL) from error
        raise SeqtoolError(f"CuPy cannot be imported ({summary(error)})", _INSTALL) from error


def _device_count(cupy: Any) -> int:
    runtime = cupy.cuda.runtime
    try:
        count = int(runtime.getDeviceCount())
    except RuntimeError as error:
        if getattr(error, "status", None) != _CUDA_ERROR_NO_DEVICE:
            raise SeqtoolError(
                f"there is no NVIDIA driver that this CuPy can use ({summary(error)})",
                "install or update the driver, so that nvidia-smi works",
            ) from error
        count = 0
    if count == 0:
        raise SeqtoolError(
            "the NVIDIA driver finds no CUDA device", "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    return count


def _try_a_launch(gpu: Gpu) -> None:
    """A broken toolkit imports well, and fails only at the first kernel."""
    heard, sent = np.zeros(1, np.int64), 0x5E9_7001

    def work(stage: Stage, start: int, end: int) -> None:
        stage.launch(gpu.kernel(source("probe.cu"), "probe"), 1, 1, stage.write(heard, 0, 1), sent)

    try:
        run_in_pieces(gpu, [heard], 1, lambda start, end: heard.nbytes, work)
        fault = None if heard[0] == sent else "it gave a wrong result"
    except Exception as error:  # A library that is missing can surface as almost anything.
        fault = summary(error.__cause__ or error)
    if fault:
        raise SeqtoolError(
            f"a test kernel does not run on {gpu} ({fault})",
            "unless another program has filled or locked the device, "
            f"the CUDA toolkit is missing or broken: {_INSTALL}",
        )


def working_gpu(index: int) -> Gpu:
    # Threads that start together must get the same Gpu, or they would not share its turns.
    with _probing:
        return _probed_gpu(index)


@cache
def _probed_gpu(index: int) -> Gpu:
    cupy = _import_cupy()
    count = _device_count(cupy)
    if index >= count:
        raise SeqtoolError(
            f"there is no cuda:{index}",
            f"this machine has {plural(count, 'CUDA device')}, counted from cuda:0",
        )
    gpu = Gpu(cupy, index)
    _try_a_launch(gpu)
    return gpu


@cache
def obstacle() -> str | None:
    """Why no device can run kernels, if none can."""
    try:
        count = _device_count(_import_cupy())
    except SeqtoolError as error:
        return str(error)
    faults = []
    for index in range(count):
        try:
            working_gpu(index)
            return None
        except SeqtoolError as error:
            faults.append(str(error))
    return faults[0]
