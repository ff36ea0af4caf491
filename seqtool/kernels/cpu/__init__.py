"""The vector kernels: one C++ source (`src/`), built for each instruction set.

cffi releases the GIL for the length of each call.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from seqtool.kernels import contract
from seqtool.kernels.contract import CtcBatch, Kernel, Provider
from seqtool.kernels.cpu._abi import ffi
from seqtool.ragged import Array, Offsets

# In the order of `widest_build()`, with what each asks of the processor.
BUILDS = {"baseline": "", "avx2": "AVX2 and FMA", "avx512": "AVX-512 (F, DQ, BW and VL)"}

_C_TYPES = {"float32": "float", "float64": "double"} | {w: f"{w}_t" for w in contract.WIDTHS}
_Pointer = Callable[[Array], Any]
_int64s: _Pointer = partial(ffi.from_buffer, ffi.typeof("int64_t[]"))


@cache
def _library(build: str) -> Any:
    spec = find_spec(f"{__name__}._{build}")
    return ffi.dlopen(spec.origin, os.RTLD_LOCAL | os.RTLD_NOW) if spec else None


def _use_me(build: str, **settings: object) -> str | None:
    if list(BUILDS).index(build) > _library("baseline").widest_build():
        return f"this processor lacks {BUILDS[build]}"
    return None if _library(build) else "this installation was built without it"


def _unary(native: Kernel, at: _Pointer, out: Array, x: Array) -> None:
    native(at(out), at(x), len(out))


def _binary(native: Kernel, at: _Pointer, out: Array, x: Array, y: Array) -> None:
    native(at(out), at(x), at(y), len(out))


def _with_number(native: Kernel, at: _Pointer, out: Array, x: Array, number: float) -> None:
    native(at(out), at(x), number, len(out))


def _segmented(native: Kernel, at: _Pointer, out: Array, x: Array, offsets: Offsets) -> None:
    native(at(out), at(x), _int64s(offsets), len(offsets) - 1)


def _enumerate(
    native: Kernel,
    at: _Pointer,
    out: Array,
    values: Array,
    offsets: Offsets,
    out_offsets: Offsets,
    pad: int,
) -> None:
    sequences, win = len(offsets) - 1, out.shape[1]
    native(at(out), at(values), _int64s(offsets), _int64s(out_offsets), sequences, win, pad)


def _describe(batch: CtcBatch) -> Any:
    """The batch as a C struct, which is valid while the batch lives."""
    arrays = map(_int64s, (batch.frame_offsets, batch.labels, batch.label_offsets))
    sizes = len(batch.frame_offsets) - 1, batch.logits.shape[1], batch.blank
    flags = batch.refuse_probabilities, batch.optional_last
    return ffi.new("CtcBatch*", (ffi.from_buffer(batch.logits), *arrays, *sizes, *flags))


def _ctc(library: Any, dtype: str, at: _Pointer, with_gradient: bool) -> Kernel:
    native, measure = getattr(library, f"ctc_{dtype}"), getattr(library, f"ctc_scratch_{dtype}")

    def ctc_grad(loss: Array, status: Array, gradient: Array | None, batch: CtcBatch) -> None:
        described = _describe(batch)
        scratch = np.empty(measure(described, with_gradient), np.uint8)
        native(
            ffi.from_buffer("double[]", loss),
            ffi.from_buffer("int8_t[]", status),
            ffi.NULL if gradient is None else at(gradient),
            described,
            ffi.from_buffer(scratch),
        )

    def ctc_loss(loss: Array, status: Array, batch: CtcBatch) -> None:
        ctc_grad(loss, status, None, batch)

    return ctc_grad if with_gradient else ctc_loss


_FAMILIES: list[tuple[tuple[str, ...], Kernel]] = [
    (contract.UNARY, _unary),
    (contract.BINARY, _binary),
    (contract.WITH_NUMBER, _with_number),
    (contract.SEGMENTED, _segmented),
    (("enumerate",), _enumerate),
]
_CALLERS = {kernel: caller for kernels, caller in _FAMILIES for kernel in kernels}


def _load(build: str, kernel: str, dtype: str, index: int) -> Kernel:
    library = _library(build)
    at = partial(ffi.from_buffer, ffi.typeof(f"{_C_TYPES[dtype]}[]"))
    if kernel in ("ctc_loss", "ctc_grad"):
        return _ctc(library, dtype, at, kernel == "ctc_grad")
    return partial(_CALLERS[kernel], getattr(library, f"{kernel}_{dtype}"), at)


PROVIDERS = [
    Provider(build, "cpu", contract.KERNELS, partial(_load, build), partial(_use_me, build))
    for build in reversed(BUILDS)
]
