import numpy as np
import pytest

from seqtool.ops.dispatch import as_float

EVERY = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize(
    "halves", [EVERY, EVERY.reshape(256, 256).T, EVERY[1::3], EVERY.astype(">f2"), EVERY[:0]]
)
def test_every_float16_widens_as_in_numpy(halves):
    ours, expected = as_float(halves), halves.astype(np.float32)
    np.testing.assert_array_equal(ours, expected, strict=True)
    assert np.array_equal(np.signbit(ours), np.signbit(expected))
