"""Compiles the vector kernels, once for each instruction set, and writes their cffi binding."""

import subprocess
import sysconfig
from pathlib import Path

import cffi
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = "seqtool.kernels.cpu"
SOURCE = Path("seqtool/kernels/cpu/src")
# Contraction is off so that only the fused multiply-adds in the source are fused.
FLAGS = "-std=c++17 -ffp-contract=off -fno-exceptions -fno-rtti -fvisibility=hidden -Wall"
# Scheduling interleaves independent polynomials, and GCC leaves it off on x86. GCC 12 finds
# uninitialised values in its own AVX-512 headers.
GCC_FLAGS = "-fschedule-insns -fsched-pressure -Wno-uninitialized -Wno-maybe-uninitialized"
BUILDS = {"baseline": ""}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    BUILDS["avx2"] = "-mavx2 -mfma"
    BUILDS["avx512"] = "-mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl"


class BuildKernels(build_ext):
    """The results are plain C libraries for cffi to open, so they need no Python headers."""

    def build_extensions(self):
        self.parallel = None  # Every build writes the same object file.
        flags = ["-O1", "-g"] if self.debug else ["-O3", "-g0"]
        if b"clang" not in subprocess.check_output([*self.compiler.compiler_cxx, "--version"]):
            flags += GCC_FLAGS.split()
        for extension in self.extensions:
            extension.extra_compile_args += flags
        super().build_extensions()
        preprocess = [*self.compiler.compiler, "-E", "-P", "-x", "c", str(SOURCE / "abi.h")]
        self.binding = cffi.FFI()
        self.binding.cdef(subprocess.check_output(preprocess, text=True))
        self.binding.set_source(f"{PACKAGE}._abi", None)

    def run(self):
        super().run()
        self.binding.compile(tmpdir="." if self.inplace else self.build_lib)

    def get_export_symbols(self, ext):
        return []


setup(
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
    ext_modules=[
        Extension(
            f"{PACKAGE}._{name}",
            [str(SOURCE / "kernels.cpp")],
            depends=sorted(map(str, SOURCE.glob("*.h"))),
            extra_compile_args=f"{FLAGS} {flags}".split(),
            libraries=["m"],
            py_limited_api=True,
        )
        for name, flags in BUILDS.items()
    ],
)
