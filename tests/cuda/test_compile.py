"""NVRTC compiles every kernel, without a warning, for the oldest architecture and for Hopper."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest

from seqtool.kernels import cuda, pool
from seqtool.kernels.cuda import ctc, ctc_plan
from seqtool.kernels.cuda.source import OPTIONS, source
from tests.cuda import nvrtc

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
# No kernel uses every constant of the headers it includes.
ALLOW_UNUSED = "--diag-suppress=177"


@pytest.fixture
def kernels(emulator):
    """(source, name) of what loading asks CuPy for, and of what is asked for only at a launch."""
    [provider] = cuda.PROVIDERS
    assert provider.use_me() is None
    found = [(source("probe.cu"), "probe")]
    emulator.RawKernel = lambda text, name, options: found.append((text, name))
    for kernel, dtypes in provider.kernels.items():
        for dtype in dtypes:
            provider.load(kernel, dtype, 0)
    for types in [("float32", "float32"), ("float32", "float64"), ("float64", "float64")]:
        found.append((ctc.frames_source(*types), "ctc_frames"))
        for variant in product((False, True), (ctc_plan.FEW_CELLS, ctc_plan.CELLS)):
            found.append((ctc.lattice_source(*types, *variant), "ctc"))
    return found


def test_no_kernel_is_left_out(kernels):
    files = (Path(cuda.__file__).parent / "src").glob("*.cu")
    written = {name for f in files for name in re.findall(r"KERNEL\(\w+\) (\w+)", f.read_text())}
    assert written <= {name for _, name in kernels}
    assert "ctc" in written


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_nvrtc_compiles_every_kernel(kernels, architecture):
    if nvrtc.library() is None:
        pytest.skip("nvidia-cuda-nvrtc is not installed")
    options = (*OPTIONS, *CUPY_OPTIONS, ALLOW_UNUSED, f"-arch={architecture}")
    with ThreadPoolExecutor(pool.usable_cores()) as threads:
        results = threads.map(lambda kernel: nvrtc.compile_source(kernel[0], options), kernels)
        for (_, name), (code, ptx, log) in zip(kernels, results, strict=True):
            assert log == "", log
            assert f".text.{name}\0".encode() in code
            assert not re.search(r"\b(atom|red)\.\S*\.f(32|64)", ptx)
            assert not re.search(r"\.local\b", ptx) or name == "ctc"
            if name in ("elementwise", "enumerate"):
                assert re.search(r"st\.global\S*\.v4\.", ptx)
            if name == "elementwise":
                assert re.search(r"ld\.global\S*\.(v4\.\w32|v2\.\w64)", ptx)
