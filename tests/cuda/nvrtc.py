"""NVIDIA's run-time compiler, from its wheel. It needs no GPU and no driver."""

import ctypes
from functools import cache
from importlib.util import find_spec
from pathlib import Path

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")


@cache
def library():
    """None if the wheel is not installed."""
    spec = find_spec("nvidia")
    for folder in spec.submodule_search_locations if spec else []:
        for path in sorted(Path(folder).glob("*/lib/libnvrtc.so.*")):
            for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
                ctypes.CDLL(str(builtins), ctypes.RTLD_GLOBAL)
            return ctypes.CDLL(str(path))
    return None


def _fetch(program, what):
    size = ctypes.c_size_t()
    getattr(library(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(library(), f"nvrtcGet{what}")(program, buffer)
    return buffer.raw


def compile_source(source, options):
    """(machine code, PTX, the compiler's log). The first two are empty if compiling failed."""
    nvrtc, program = library(), ctypes.c_void_p()
    failed = nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    assert not failed
    flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    failed = nvrtc.nvrtcCompileProgram(program, len(options), flags)
    code, ptx = (b"" if failed else _fetch(program, what) for what in ("CUBIN", "PTX"))
    log = _fetch(program, "ProgramLog")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return code, ptx.decode(), log.rstrip(b"\0").decode()
