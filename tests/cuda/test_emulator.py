"""The emulator notices the mistakes that it is there to catch."""

import numpy as np
import pytest

from seqtool.kernels.cuda.source import with_includes


def run(cupy, body, *arguments):
    """The 64 integers that 64 threads leave in `out`."""
    out = cupy.asarray(np.zeros(64, np.int64))
    text = with_includes(f'#include "base.cuh"\nKERNEL(64) test(i64* out) {{\n{body}\n}}')
    cupy.RawKernel(text, "test", ())((1,), (64,), (out.data.ptr, *arguments))
    return out.get().tolist()


def test_a_missing_barrier_gives_a_wrong_result(emulator):
    reverse = "__shared__ i64 s[64]; s[threadIdx.x] = 1; %s out[threadIdx.x] = s[63 - threadIdx.x];"
    assert run(emulator, reverse % "__syncthreads();") == [1] * 64
    assert run(emulator, reverse % "") != [1] * 64


def test_shuffles_stay_inside_a_warp(emulator):
    got = run(emulator, "out[threadIdx.x] = __shfl_up_sync(ALL_LANES, threadIdx.x, 1);")
    assert got == [0, *range(31), 32, *range(32, 63)]


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        ("if (lane()) __shfl_up_sync(ALL_LANES, 1, 1);", (), "the lanes of a warp"),
        ("if (threadIdx.x < 32) __syncthreads();", (), "the warps of a block"),
        ("", (1,), "the arguments do not match"),
    ],
)
def test_faults(emulator, body, arguments, message):
    with pytest.raises(AssertionError, match=message):
        run(emulator, body, *arguments)


def test_a_write_past_the_end_is_caught(emulator):
    run(emulator, "out[threadIdx.x + 1] = 0;")
    with pytest.raises(AssertionError, match="outside its memory"):
        emulator.get_current_stream().synchronize()
