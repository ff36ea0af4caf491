"""Finds and opens an outside library, once."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from seqtool.errors import SeqtoolError

Loaded = TypeVar("Loaded")


def once(load: Callable[[], Loaded]) -> Callable[[], Loaded]:
    """Runs `load` only once. Every call, on any thread, gets that result or that SeqtoolError."""
    lock = Lock()

    @cache
    def attempt() -> Loaded | SeqtoolError:
        try:
            return load()
        except SeqtoolError as error:
            return error

    def loaded() -> Loaded:
        with lock:
            outcome = attempt()
        if isinstance(outcome, SeqtoolError):
            raise SeqtoolError(str(outcome))
        return outcome

    return loaded


class Library(NamedTuple):
    ffi: Any
    functions: Any
    path: str

    def require(self, *names: str, title: str) -> None:
        for name in names:
            if not hasattr(self.functions, name):
                raise SeqtoolError(f"{self.path} is not a usable {title}: it has no {name}")


def open_library(title: str, variable: str, names: Sequence[str], declarations: str) -> Library:
    """The file that the environment variable gives or, if that is unset, the first of `names` on
    the system's search path. A variable that is set is never passed over for some other copy."""
    chosen = os.environ.get(variable)
    failures = []
    for path in [chosen] if chosen else names:
        try:
            # Where cffi fails to open a file, it goes on to search by running a compiler.
            ctypes.CDLL(path)
        except OSError as error:
            failures.append(str(error))
            continue
        from cffi import FFI

        ffi = FFI()
        ffi.cdef(declarations)
        return Library(ffi, ffi.dlopen(path), path)
    if chosen:
        raise SeqtoolError(f"cannot load {title} from {variable}={chosen} ({failures[0]})")
    # A file that is simply absent needs no explanation, but one that lacks a dependency does.
    causes = [
        f" ({failure})"
        for name, failure in zip(names, failures, strict=True)
        if not failure.startswith((f"{name}: cannot open", f"dlopen({name}"))
    ]
    raise SeqtoolError(
        f"cannot load {title}: tried {', '.join(names)} on the system's search path"
        f"{''.join(causes)}",
        f"set {variable} to the library's file",
    )
