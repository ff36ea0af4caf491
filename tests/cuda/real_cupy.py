"""A pytest plugin that runs the real CuPy package with no GPU: `make test-cupy`.

CuPy's compiled modules call CUDA through two tables of C functions, and some are replaced here.
Arrays, streams, memory pools, NVRTC and the packing of arguments are then CuPy's own. Device memory
is the host's, and each kernel, CuPy's too, runs at once on `threads.h`.
"""

import ctypes
import os
import threading
from ctypes import c_int, c_size_t, c_ssize_t, c_uint, c_void_p, py_object
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from cupy_backends.cuda.api import driver, runtime

from tests.cuda import host_compiler

POISON = 0xFF
ALIGNMENT = 512
COMPUTE_CAPABILITY = {75: 9, 76: 0}  # By the numbers of the device's attributes.
ADDRESS = c_ssize_t
BUILT_INS = Path(__file__).with_name("cupy_builtins.h").read_text()

_new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_void_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_name = ctypes.PYFUNCTYPE(c_void_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_kept, _faults, _blocks, _sources, _functions = [], [], {}, {}, {}
_handles, _launching = count(16), threading.Lock()


def replace(module, names, function, result=py_object, parameters=()):
    """Arguments beyond `parameters` are dropped, which C's calling convention allows."""
    callback = ctypes.PYFUNCTYPE(result, *parameters)(function)
    for name in names.split():
        before = module.__pyx_capi__[name]
        _kept.append((callback, before))
        module.__pyx_capi__[name] = _new_capsule(
            ctypes.cast(callback, c_void_p), _capsule_name(before), None
        )
        setattr(module, name, lambda *arguments: function(*arguments[: len(parameters)]))


def allocate(size):
    block = np.full(size + ALIGNMENT, POISON, np.uint8)
    address = block.ctypes.data + -block.ctypes.data % ALIGNMENT
    _blocks[address] = block
    return address


def find_function(module, name):
    _functions[handle := next(_handles)] = module, name
    return handle


def launch(function, blocks, _y, _z, threads, _ty, _tz, _shared, _stream, addresses):
    module, name = _functions[function]
    source, flags = _sources[module], ()
    if "#include <cupy/" in source:
        source, flags = BUILT_INS + source, INCLUDES
    try:
        with _launching:
            host_compiler.launch(source, name, blocks, threads, c_void_p(addresses), flags=flags)
    except Exception as error:  # It cannot pass through C.
        _faults.append(error)


replace(runtime, "malloc hostAlloc", allocate, ADDRESS, [c_size_t])
replace(runtime, "free freeHost", lambda at: _blocks.pop(at, None), parameters=[ADDRESS])
replace(runtime, "memcpy memcpyAsync", ctypes.memmove.__call__, parameters=[ADDRESS] * 3)
replace(runtime, "memset memsetAsync", ctypes.memset.__call__, parameters=[ADDRESS, c_int, ADDRESS])
replace(runtime, "streamCreate streamCreateWithFlags", _handles.__next__, ADDRESS)
replace(runtime, "streamCreateWithPriority eventCreateWithFlags", _handles.__next__, ADDRESS)
replace(runtime, "_ensure_context setDevice deviceSynchronize", lambda: None)
replace(runtime, "streamSynchronize streamWaitEvent streamDestroy", lambda: None)
replace(runtime, "eventRecord eventSynchronize eventDestroy", lambda: None)
replace(runtime, "eventQuery", lambda: 0)
replace(runtime, "getDevice streamIsCapturing pointerGetMemoryType", lambda: 0, c_int)
replace(runtime, "getDeviceCount", lambda: 1, c_int)
replace(runtime, "getDeviceProperties", lambda: {"warpSize": 32})
replace(runtime, "driverGetVersion", lambda: 13000, c_int)
replace(runtime, "deviceGetAttribute", lambda n: COMPUTE_CAPABILITY.get(n, 1024), c_int, [c_int])
replace(driver, "moduleLoadData", _handles.__next__, ADDRESS)
replace(driver, "moduleUnload", lambda: None)
replace(driver, "moduleGetFunction", find_function, ADDRESS, [ADDRESS, py_object])
replace(driver, "launchKernel", launch, parameters=[ADDRESS, *[c_uint] * 7, ADDRESS, ADDRESS])

os.environ["CUPY_ACCELERATORS"] = ""  # CUB's kernels are not compiled at run time.
import cupy  # noqa: E402  It copies the tables.

HEADERS = Path(cupy.__file__).parent / "_core/include"
INCLUDES = tuple(
    f"-I{HEADERS / part}" for part in ("", "cupy/_cccl/thrust", "cupy/_cccl/libcudacxx")
)
_compile = cupy.cuda.compiler._compile_with_cache_cuda


def compile_and_remember(source, *arguments, **options):
    module = _compile(source, *arguments, **options)
    _sources[module.ptr] = source
    return module


cupy.cuda.compiler._compile_with_cache_cuda = compile_and_remember


@pytest.fixture(autouse=True)
def every_kernel_ran():
    yield
    faults, _faults[:] = _faults[:], []
    assert not faults
