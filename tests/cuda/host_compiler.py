"""Compiles any CUDA source for this processor, on top of `threads.h`."""

import ctypes
import hashlib
import os
import struct
import subprocess
from functools import cache
from pathlib import Path

from seqtool.kernels import pool

THREADS = Path(__file__).with_name("threads.h")
BUILT = Path(__file__).with_name("__pycache__") / "kernels"
# A misaligned access ends a kernel on a GPU, so it must not pass here.
FLAGS = (
    "-std=c++17 -O2 -shared -fPIC -w -ffp-contract=off -fno-strict-aliasing -fcf-protection=none "
    "-fno-gnu-unique -fno-semantic-interposition -fsanitize=alignment "
    "-fsanitize-undefined-trap-on-error"
)
FAULTS = {
    1: "the arguments do not match the kernel's parameters",
    2: "the lanes of a warp did not all reach the same shuffle or barrier",
    3: "the warps of a block did not all reach the same barrier",
}
ENTRY = """
extern "C" int emulate(unsigned blocks, unsigned threads, const char* kinds, void** all) {
  return emulator::launch(%s, blocks, threads, kinds, all);
}
"""


class CompileException(Exception):
    pass


def _has_fma():
    return any(p.name == "avx2" and not p.why_unusable() for p in pool.providers("cpu"))


@cache
def _library(source, name, flags):
    text = THREADS.read_text() + source + ENTRY % name
    command = [os.environ.get("CXX", "g++"), *FLAGS.split(), *flags]
    command += ["-mfma"] if _has_fma() else []
    path = BUILT / f"{hashlib.sha256(repr((command, text)).encode()).hexdigest()}.so"
    if not path.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        command += ["-x", "c++", "-", "-o", partial]
        result = subprocess.run(command, input=text, text=True, capture_output=True)
        if result.returncode:
            raise CompileException(result.stderr)
        partial.rename(path)
    return ctypes.PyDLL(str(path))


def prepare_launch(source, name, blocks, threads, arguments):
    """A function that runs the kernel. As in CuPy, an int is an int64 and a float a double."""
    assert 0 < blocks < 1 << 31 and 0 < threads <= 1024
    _library(source, name, ())
    kinds = "".join({int: "q", float: "d"}[type(argument)] for argument in arguments)
    packed = ctypes.create_string_buffer(struct.pack(kinds, *arguments))

    def run():
        places = [ctypes.addressof(packed) + 8 * i for i in range(len(kinds))]
        addresses = (ctypes.c_void_p * len(places))(*places)
        launch(source, name, blocks, threads, addresses, kinds.encode())

    return run


def launch(source, name, blocks, threads, addresses, kinds=None, flags=()):
    fault = _library(source, name, flags).emulate(blocks, threads, kinds, addresses)
    assert not fault, f"{name}: {FAULTS[fault]}"
