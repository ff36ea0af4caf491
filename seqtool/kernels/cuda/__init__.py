"""The CUDA kernels: the files in `src/`, which CuPy compiles at first use, and their launchers.

CuPy is not imported until a kernel is asked for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from seqtool.kernels.contract import KERNELS, Kernel, Provider
from seqtool.kernels.cuda import (
    ctc,
    ctc_align,
    ctc_argmax,
    elementwise,
    fusion,
    probe,
    reduce,
    scaled,
    softmax,
    windows,
)
from seqtool.kernels.cuda.runtime import Gpu

# What makes each kernel from (the GPU, the dtype). `graph` needs its setting as well.
_LAUNCHERS: dict[str, Callable[[Gpu, str], Kernel]] = {
    **{name: partial(elementwise.load, name) for name in elementwise.GRAPHS},
    **{name: partial(reduce.load, name) for name in reduce.KINDS},
    "softmax": partial(softmax.load, take_log=False),
    "log_softmax": partial(softmax.load, take_log=True),
    "log_sum_exp": partial(softmax.load_sums, take_entropy=False),
    "entropy": partial(softmax.load_sums, take_entropy=True),
    "enumerate": windows.load,
    "hash_windows": windows.load_hashes,
    "extremes": scaled.load_extremes,
    "quantize": scaled.load_rescale,
    "dequantize": scaled.load_rescale,
    "ctc_loss": ctc.load_loss,
    "ctc_grad": ctc.load_grad,
    "ctc_align": ctc_align.load,
    "ctc_argmax": ctc_argmax.load,
}


def _load(kernel: str, dtype: str, index: int, **settings: Any) -> Kernel:
    gpu = probe.working_gpu(index)
    if kernel == "graph":
        return elementwise.load_graph(settings["graph"], gpu, dtype)
    return _LAUNCHERS[kernel](gpu, dtype)


def _why_unusable(**settings: Any) -> str | None:
    return probe.obstacle() or fusion.obstacle(**settings)


_KERNELS = {name: KERNELS[name] for name in ("graph", *_LAUNCHERS)}

PROVIDERS = [Provider("cuda", "cuda", _KERNELS, _load, _why_unusable, explain=fusion.explain)]
