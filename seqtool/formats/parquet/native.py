"""Opens the library that is built from `src/`. cffi releases the GIL for each call."""

import os
from importlib.util import find_spec
from typing import Any

from seqtool.arrays import Array
from seqtool.errors import not_compiled

try:
    from seqtool.formats.parquet._abi import ffi
except ModuleNotFoundError as error:
    raise not_compiled() from error

__all__ = ["address", "ffi", "library"]

_spec: Any = find_spec(f"{__package__}._native")
library: Any = ffi.dlopen(_spec.origin, os.RTLD_LOCAL | os.RTLD_NOW)


def address(array: Array, c_type: str = "uint8_t") -> Any:
    """A struct that stores it does not keep the array alive."""
    return ffi.from_buffer(f"{c_type}[]", array)
