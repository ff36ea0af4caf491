import numpy as np
import pytest

import seqtool
from seqtool import Ragged

X = Ragged(np.arange(6, dtype=np.int16).reshape(3, 2), [0, 2, 2, 3])
NTC = [[[0, 1], [2, 3]], [[-1, -1], [-1, -1]], [[4, 5], [-1, -1]]]


@pytest.mark.parametrize("layout", ["ntc", "tnc"])
def test_there_and_back(layout):
    values, lengths = seqtool.pad(X, layout, -1)
    expected = np.array(NTC, np.int16)
    np.testing.assert_array_equal(
        values, expected if layout == "ntc" else expected.swapaxes(0, 1), strict=True
    )
    assert values.flags.c_contiguous
    assert (lengths.tolist(), lengths.dtype) == ([2, 0, 1], np.int64)
    assert seqtool.unpad(values, lengths, layout).to_list() == X.to_list()


def test_refusals():
    with pytest.raises(seqtool.UsageError, match="does not fit int16"):
        seqtool.pad(X, fill=0.5)
    with pytest.raises(seqtool.BadRowsError, match="row 1: the length 3 does not fit 2 steps"):
        seqtool.unpad(NTC, [2, 3, 1])
    with pytest.raises(seqtool.DataError, match="need 2 integer lengths"):
        seqtool.unpad(NTC, [2, 0, 1], "tnc")
    one_long_row = Ragged(np.zeros(3_000_000), [0] * 3_000_000 + [3_000_000])
    with pytest.raises(seqtool.DataError, match="needs 72 TB"):
        seqtool.pad(one_long_row)
