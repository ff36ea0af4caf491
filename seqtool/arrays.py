"""Helpers for NumPy and CuPy arrays, and for offsets into them."""

import math
import sys
from contextlib import nullcontext, suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from seqtool.errors import SeqtoolError, UsageError

# A NumPy array, or a CuPy array, which has the same interface.
Array: TypeAlias = NDArray[Any]
Offsets: TypeAlias = NDArray[np.int64]
_DLPACK_CUDA_DEVICES = (2, 13)  # A GPU's own memory, and managed memory.


def on_device(array: object) -> bool:
    return not isinstance(array, np.ndarray) and hasattr(array, "__cuda_array_interface__")


def to_host(array: Any) -> Array:
    return np.asarray(array.get() if on_device(array) else array)


def device_of(array: Any) -> Any:
    """A context in which the array's GPU is current, since CuPy allocates on the current one."""
    return array.device if on_device(array) else nullcontext()


def as_array(values: Any, dtype: DTypeLike | None = None) -> Array:
    """Converts a list or any library's tensor to a NumPy or CuPy array, copying only if needed."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        if dtype is None and values.is_cpu and values.dtype != torch.bfloat16:
            return values.numpy(force=True)  # type: ignore[no-any-return]
        # DLPack cannot represent PyTorch's autograd graph, or its lazy negation.
        values = values.detach().resolve_neg()
        values = values.float() if values.dtype == torch.bfloat16 else values
    array: Array
    if _in_cuda_memory(values):
        try:
            import cupy
        except ImportError as error:
            raise SeqtoolError(
                "a CUDA tensor needs CuPy",
                "in seqtool's folder, pip install '.[cuda12]' or "
                "'.[cuda13]', for the CUDA version that nvidia-smi shows",
            ) from error
        array = values if isinstance(values, cupy.ndarray) else cupy.from_dlpack(values)
    elif on_device(values):
        array = values
    elif hasattr(values, "__dlpack__") and not hasattr(values, "__array__"):
        array = np.from_dlpack(values)
    else:
        array = np.asarray(values, dtype)
    # JAX's bfloat16 arrives as a type that is not built into NumPy.
    if dtype is None and array.dtype.isbuiltin == 2 and np.can_cast(array.dtype, np.float32):
        dtype = np.float32
    if dtype is None:
        return array
    with device_of(array):
        return array.astype(dtype, copy=False)


def _in_cuda_memory(values: Any) -> bool:
    # Arrow and JAX raise for what DLPack cannot describe, such as packed booleans.
    with suppress(TypeError, BufferError):
        if hasattr(values, "__dlpack_device__"):
            return values.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    return False


def empty_on_device_of(neighbour: Array, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array on the device that holds `neighbour`."""
    shape = shape if isinstance(shape, tuple) else (shape,)  # CuPy takes 0 for no shape given.
    return np.empty_like(neighbour, dtype, order="C", shape=shape)


def check_fill(fill: float, dtype: np.dtype[Any], name: str = "padding value") -> None:
    if dtype.kind == "f":
        fits = not math.isfinite(fill) or abs(fill) <= float(np.finfo(dtype).max)
    else:
        fits = np.iinfo(dtype).min <= fill <= np.iinfo(dtype).max and fill == int(fill)
    if not fits:
        raise UsageError(f"the {name} {fill} does not fit {dtype}")


def has_wrapped(result: Array, in_float64: Array) -> Array:
    """Where a 64-bit integer result overflowed, given the same computation done in float64. It is
    then a multiple of 2**64 from the truth, far beyond any rounding."""
    return np.asarray(abs(in_float64 - result) > 2.0**63)


def offsets_of(lengths: ArrayLike) -> Offsets:
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ranges(starts: Offsets, lengths: Offsets) -> Offsets:
    """Every position in those ranges, one range after another.

    >>> ranges(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def owners(offsets: Offsets, positions: ArrayLike) -> Offsets:
    """The index of the sequence that holds each position."""
    return np.asarray(np.searchsorted(offsets, positions, side="right") - 1, np.int64)


def offsets_fault(offsets: Array, steps: int) -> str | None:
    """Why these offsets are invalid for that many steps, or None if they are valid."""
    if len(offsets) == 0:
        return "offsets are empty; N sequences need N+1 offsets, starting at 0"
    if offsets[0] != 0:
        return f"offsets start at {offsets[0]}, not at 0"
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        at = int(falls.argmax())
        return f"offsets fall from {offsets[at]} to {offsets[at + 1]} at position {at + 1}"
    if offsets[-1] != steps:
        return f"offsets end at {offsets[-1]}, but the number of steps is {steps}"
    return None
