"""float16 to float32. NumPy's cast takes three times as long as the CTC loss of subword logits."""

import numpy as np

from seqtool.arrays import Array
from seqtool.native import ffi_of, library_of

ffi, _library = ffi_of(__name__), library_of(__name__)


def widened(halves: Array) -> Array:
    halves = np.require(halves, np.float16, ["C_CONTIGUOUS", "ALIGNED"])
    out = np.empty(halves.shape, np.float32)
    _library.widen(
        ffi.from_buffer("uint32_t[]", out), ffi.from_buffer("uint16_t[]", halves), out.size
    )
    return out
