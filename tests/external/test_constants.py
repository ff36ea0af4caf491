import pytest

from tests.helpers.constants import assert_edge_constants


@pytest.mark.external
@pytest.mark.parametrize("kernel", ["onednn", "openvino"])
def test_zeros_infinities_and_nan_as_constants(kernel):
    assert_edge_constants("float32", kernel=kernel)
