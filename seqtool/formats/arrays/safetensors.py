"""Reads a .safetensors file, through the safetensors library."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open

from seqtool.arrays import Array
from seqtool.errors import DataError, damaged
from seqtool.formats.arrays.one_row import MOST_PARTS
from seqtool.formats.arrays.stored import StoredArray, check_shape, path_of

_TYPES = {
    "BOOL": "?",
    "BF16": "f4",
    **{f"F{bits}": f"f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}


def _open_tensors(file: pa.NativeFile) -> Any:
    try:
        with path_of(file) as path:
            # The default maps the file, and every page that was read then stays in memory.
            return safe_open(path, "numpy", backend="pread")
    except SafetensorError as error:
        raise DataError(f"it is damaged or cut short, or is not safetensors: {error}") from None


def _read(tensors: Any, key: str, file: pa.NativeFile) -> Array:
    tensors = tensors or _open_tensors(file)
    if is_bfloat16 := tensors.get_slice(key).get_dtype() == "BF16":
        import ml_dtypes  # noqa: F401  # This gives NumPy the type.
    try:
        values: Array = tensors.get_tensor(key)
    except SafetensorError as error:
        raise damaged(str(error)) from None
    return values.astype(np.float32) if is_bfloat16 else values


def list_safetensors(file: pa.NativeFile) -> list[StoredArray]:
    tensors, arrays = _open_tensors(file), []
    keys = sorted(tensors.keys())
    # A folder may have more one-row files than can stay open, so those are opened again.
    kept = tensors if len(keys) > MOST_PARTS else None
    for key in keys:
        header = tensors.get_slice(key)
        if (type_ := header.get_dtype()) not in _TYPES:
            raise DataError(f"its array {key!r} holds {type_}", "save it as float32")
        check_shape(shape := tuple(header.get_shape()))
        arrays.append(StoredArray(key, np.dtype(_TYPES[type_]), shape, partial(_read, kept, key)))
    return arrays
