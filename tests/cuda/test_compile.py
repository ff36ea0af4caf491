"""NVRTC compiles the kernels, without a warning, for the oldest architecture and for Hopper."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest

from seqtool.kernels import contract, cuda
from seqtool.kernels.cuda import ctc_piece, ctc_shape, scaled
from seqtool.kernels.cuda.source import OPTIONS, source
from seqtool.parallel import usable_cores
from tests.cuda import nvrtc
from tests.cuda.graphs import EVERY_OP, long_chain
from tests.cuda.nvrtc import CUPY_OPTIONS

# No kernel uses every constant of the headers it includes.
ALLOW_UNUSED = "--diag-suppress=177"
KEEP_SUBNORMALS = ("extremes", "reduce", "rescale", "ctc_align", "ctc_argmax", "ctc_statuses")
LATTICES = ("ctc", "ctc_align")


def is_for_small_rows(text):
    is_lean = "using Real = float;" in text and "#define SHARED_TABLE 1" in text
    return is_lean or f"#define MAX_THREADS {ctc_shape.FEW_THREADS}" in text


@pytest.fixture
def kernels(emulator):
    """(source, name) of what loading asks CuPy for, and of what is asked for only at a launch."""
    [provider] = cuda.PROVIDERS
    assert provider.why_unusable() is None
    found = [(source("probe.cu"), "probe")]
    emulator.RawKernel = lambda text, name, options: found.append((text, name))
    for kernel, dtypes in provider.kernels.items():
        for dtype in dtypes:
            provider.load(kernel, dtype, 0, graph=EVERY_OP)
    provider.load("graph", "float32", 0, graph=long_chain(100, 12))
    for types in product(contract.FLOATS, contract.SCALED_INTEGERS):
        found += [(scaled.rescale_source(*each), "rescale") for each in (types, types[::-1])]
    for types in [("float32", "float32"), ("float32", "float64"), ("float64", "float64")]:
        found.append((ctc_piece.frames_source(*types), "ctc_frames"))
        # Every variant takes too long for both types of logits, which the lattice hardly sees.
        shapes = product((20, 150, 5000), (32, 5000)) if types[0] == "float32" else [(150, 32)]
        for gradient, (labels, classes) in product((False, True), shapes):
            variant, _ = ctc_shape.loss_shape(1, 9000, labels, classes, types[1], gradient)
            found.append((ctc_shape.lattice_source(*types, gradient, variant), "ctc"))
    return list(dict.fromkeys(found))


def test_no_kernel_is_left_out(kernels):
    files = (Path(cuda.__file__).parent / "src").glob("*.cu")
    written = {name for f in files for name in re.findall(r"KERNEL\(\w+\) (\w+)", f.read_text())}
    assert written <= {name for _, name in kernels}
    assert "ctc" in written


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_nvrtc_compiles_every_kernel(kernels, architecture):
    if nvrtc.library() is None:
        pytest.skip("nvidia-cuda-nvrtc is not installed")
    options = (*OPTIONS, *CUPY_OPTIONS, ALLOW_UNUSED, f"-arch={architecture}", "--ptxas-options=-v")
    # The lattices are slow to compile, so each of their variants gets one architecture.
    kernels = [
        (text, name)
        for text, name in kernels
        if name not in LATTICES or (architecture == "sm_90") == is_for_small_rows(text)
    ]
    with ThreadPoolExecutor(usable_cores()) as threads:
        results = threads.map(lambda kernel: nvrtc.compile_source(kernel[0], options), kernels)
        for (text, name), (code, ptx, log) in zip(kernels, results, strict=True):
            assert "warning" not in log and "error" not in log, log
            if f"#define MAX_THREADS {ctc_shape.FEW_THREADS}" in text:
                assert " 0 bytes spill stores" in log, name
            assert f".text.{name}\0".encode() in code
            assert not re.search(r"\b(atom|red)\.\S*\.f(32|64)", ptx)
            assert not re.search(r"\.local\b", ptx) or name == "ctc"
            if name in LATTICES:
                assert not re.search(r"\s(ld|st|atom)\.(?!global|shared|local|param|const)", ptx)
            if name in ("elementwise", "enumerate"):
                assert re.search(r"st\.global\S*\.v4\.", ptx)
            if name == "elementwise":
                assert re.search(r"ld\.global\S*\.(v4\.\w32|v2\.\w64)", ptx)
            if name in KEEP_SUBNORMALS:
                assert not re.search(r"\.ftz\S*\.f32", ptx), name
            if name == "ctc_frames" and "using In = float;" in text:
                assert "max.f32" in ptx  # The peaks, which alignment subtracts.


def ptx_of(emulator, kernel, dtype, **settings):
    if nvrtc.library() is None:
        pytest.skip("nvidia-cuda-nvrtc is not installed")
    [provider], texts = cuda.PROVIDERS, []
    assert provider.why_unusable() is None
    emulator.RawKernel = lambda text, name, options: texts.append(text)
    provider.load(kernel, dtype, 0, **settings)
    return nvrtc.compile_source(*texts, (*OPTIONS, *CUPY_OPTIONS, "-arch=sm_90"))[1]


@pytest.mark.parametrize("dtype", contract.FLOATS)
def test_no_nodes_are_contracted(emulator, dtype):
    ptx = ptx_of(emulator, "graph", dtype, graph=long_chain(3, 2))
    # The assembler may still fuse a product that has no rounding mode of its own.
    arithmetic = set(re.findall(r"\b(?:add|mul|mad|fma)(?:\.rn)?(?=(?:\.ftz)?\.f\d\d)", ptx))
    assert arithmetic == {"add.rn", "mul.rn"}


@pytest.mark.parametrize("kernel", ["vrelu", "vabs"])
def test_a_subnormal_keeps_its_sign_and_size(emulator, kernel):
    assert ".ftz" not in ptx_of(emulator, kernel, "float32")
