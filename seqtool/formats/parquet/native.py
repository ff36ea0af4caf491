"""Loads the compiled inner loops, whose source is in `src/`."""

from typing import Any

from seqtool.arrays import Array
from seqtool.native import ffi_of, library_of

ffi, library = ffi_of(__package__), library_of(__package__)


def address(array: Array, c_type: str = "uint8_t") -> Any:
    """Return a C pointer to the array. A struct that stores it does not keep the array alive."""
    return ffi.from_buffer(f"{c_type}[]", array)
