"""Opens the libraries that setup.py compiles. cffi releases the GIL during each call."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from seqtool.errors import SeqtoolError


def ffi_of(package: str) -> Any:
    """The cffi bindings of the declarations in that package's `src/abi.h`."""
    try:
        return import_module(f"{package}._abi").ffi
    except ModuleNotFoundError as error:
        raise SeqtoolError(
            "this is seqtool's source, whose kernels are not compiled",
            "start Python in another folder, or run `pip install --editable .` in this one",
        ) from error


@cache
def library_of(package: str, build: str = "native") -> Any:
    """The package's compiled code, or None if this installation lacks that build of it."""
    ffi, spec = ffi_of(package), find_spec(f"{package}._{build}")
    return ffi.dlopen(spec.origin, os.RTLD_LOCAL | os.RTLD_NOW) if spec else None
