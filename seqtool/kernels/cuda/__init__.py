"""The CUDA kernels: the files in `src/`, which CuPy compiles at first use, and their launchers.

CuPy is not imported until a kernel is asked for.
"""

from collections.abc import Callable
from functools import partial

from seqtool.kernels.contract import FLOATS, WIDTHS, Kernel, Provider
from seqtool.kernels.cuda import ctc, elementwise, probe, softmax, windows
from seqtool.kernels.cuda.runtime import Gpu

# Kernel -> its dtypes, and what makes it from (the GPU, the dtype).
_LAUNCHERS: dict[str, tuple[tuple[str, ...], Callable[[Gpu, str], Kernel]]] = {
    **{name: (FLOATS, partial(elementwise.load, name)) for name in elementwise.EXPRESSIONS},
    "softmax": (FLOATS, partial(softmax.load, take_log=False)),
    "log_softmax": (FLOATS, partial(softmax.load, take_log=True)),
    "enumerate": (WIDTHS, windows.load),
    "ctc_loss": (FLOATS, ctc.load_loss),
    "ctc_grad": (FLOATS, ctc.load_grad),
}


def _load(kernel: str, dtype: str, index: int) -> Kernel:
    return _LAUNCHERS[kernel][1](probe.working_gpu(index), dtype)


def _use_me(**settings: object) -> str | None:
    return probe.obstacle()


PROVIDERS = [
    Provider("cuda", "cuda", {name: each[0] for name, each in _LAUNCHERS.items()}, _load, _use_me)
]
