"""Compiles the native code, and writes its cffi bindings.

A package's `src/abi.h` declares what its `src/*.cpp` define. The vector kernels are built once for
each instruction set, and any other package's code once, as `_native`.
"""

import copy
import os
import subprocess
import sysconfig
from pathlib import Path

import cffi
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = sorted(header.parent for header in Path("seqtool").rglob("src/abi.h"))
VECTOR_SOURCE = Path("seqtool/kernels/cpu/src")
# Contraction is off so that only the fused multiply-adds in the source are fused.
FLAGS = "-std=c++17 -ffp-contract=off -fno-exceptions -fno-rtti -fvisibility=hidden -Wall"
# Scheduling interleaves independent polynomials, and GCC leaves it off on x86. GCC 12 finds
# uninitialised values in its own AVX-512 headers.
GCC_FLAGS = "-fschedule-insns -fsched-pressure -Wno-uninitialized -Wno-maybe-uninitialized"
BUILDS = {"baseline": ""}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    BUILDS["avx2"] = "-mavx2 -mfma -mf16c"
    BUILDS["avx512"] = "-mavx2 -mfma -mf16c -mavx512f -mavx512dq -mavx512bw -mavx512vl"


def package_of(source):
    return ".".join(source.parent.parts)


class BuildKernels(build_ext):
    """The results are plain C libraries for cffi to open, so they need no Python headers."""

    def build_extensions(self):
        self.parallel = self.parallel or os.cpu_count()
        flags = ["-O1", "-g"] if self.debug else ["-O3", "-g0"]
        if b"clang" not in subprocess.check_output([*self.compiler.compiler_cxx, "--version"]):
            flags += GCC_FLAGS.split()
        for extension in self.extensions:
            extension.extra_compile_args += flags
        super().build_extensions()
        self.bindings = []
        for source in SOURCES:
            preprocess = [*self.compiler.compiler, "-E", "-P", "-x", "c", str(source / "abi.h")]
            self.bindings.append(binding := cffi.FFI())
            binding.cdef(subprocess.check_output(preprocess, text=True))
            binding.set_source(f"{package_of(source)}._abi", None)

    def build_extension(self, ext):
        # Builds of one source would otherwise write the same object file.
        own = copy.copy(self)
        own.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(own, ext)

    def run(self):
        super().run()
        for binding in self.bindings:
            binding.compile(tmpdir="." if self.inplace else self.build_lib)

    def get_export_symbols(self, ext):
        return []


setup(
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
    ext_modules=[
        Extension(
            f"{package_of(source)}._{name}",
            sorted(map(str, source.glob("*.cpp"))),
            depends=sorted(map(str, source.glob("*.h"))),
            extra_compile_args=f"{FLAGS} {flags}".split(),
            libraries=["m"],
            py_limited_api=True,
        )
        for source in SOURCES
        for name, flags in (BUILDS if source == VECTOR_SOURCE else {"native": ""}).items()
    ],
)
