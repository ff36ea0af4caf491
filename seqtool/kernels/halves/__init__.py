"""float16 to float32. NumPy's cast takes three times as long as the CTC loss of subword logits."""

import os
from importlib.util import find_spec
from typing import Any

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import not_compiled

try:
    from seqtool.kernels.halves._abi import ffi
except ModuleNotFoundError as error:
    raise not_compiled() from error

_spec: Any = find_spec(f"{__name__}._native")
_library: Any = ffi.dlopen(_spec.origin, os.RTLD_LOCAL | os.RTLD_NOW)


def widened(halves: Array) -> Array:
    halves = np.require(halves, np.float16, ["C_CONTIGUOUS", "ALIGNED"])
    out = np.empty(halves.shape, np.float32)
    _library.widen(
        ffi.from_buffer("uint32_t[]", out), ffi.from_buffer("uint16_t[]", halves), out.size
    )
    return out
