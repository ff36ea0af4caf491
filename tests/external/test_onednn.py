"""oneDNN's version, handles, statuses and limits."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from seqtool.errors import SeqtoolError
from seqtool.kernels import pool
from seqtool.kernels.external.onednn_api import engine
from tests.external.providers import reason_given

pytestmark = pytest.mark.external

ONEDNN = pool.Target(provider="onednn")


def quantized(x, scale, integers="int8", round_down=False):
    kernel = pool.load("quantize", "float32", ONEDNN, integers=integers, round_down=round_down)
    q = np.empty((len(x), 1), integers)
    kernel(q, np.float32(x)[:, None], np.array([0, len(x)]), np.array([[scale]]), round_down)
    return q.ravel().tolist()


def test_version_three_is_refused_by_name():
    beside_warpctc = Path(os.environ["SEQTOOL_WARPCTC_LIB"]).with_name("libdnnl.so.3")
    reason = reason_given("onednn", SEQTOOL_ONEDNN_LIB=str(beside_warpctc))
    assert "is oneDNN 3." in reason
    assert "only version 2" in reason


def test_every_handle_is_released_even_after_a_failure(monkeypatch):
    calls, real_call = Counter(), engine()._call

    def counted(name, *arguments):
        real_call(name, *arguments)
        calls[name.removeprefix("reorder_")] += 1

    monkeypatch.setattr(engine(), "_call", counted)
    x = np.ones(5, np.float32)
    engine().eltwise("exp", x, x)
    engine().binary("add", x, x, x)
    engine().reorder(np.empty(5, np.int8), x, x)
    with pytest.raises(SeqtoolError, match="primitive_desc_create failed: invalid_arguments"):
        engine().reorder(np.empty(4, np.int8), x, x)
    assert calls["primitive_create"] == 3
    for kind in ("primitive", "primitive_desc", "primitive_attr", "memory"):
        assert calls[f"{kind}_create"] == calls[f"{kind}_destroy"] > 0
    assert calls["engine_create"] == calls["stream_create"] == 0


def test_saturation_where_the_product_overflows():
    assert quantized([3e38, -3e38], 1e30) == [127, -128]
    largest_float32_in_int32 = 2**31 - 2**7
    assert quantized([3e38, -3e38], 1e30, "int32") == [largest_float32_in_int32, -(2**31)]


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_a_scale_beyond_float32_is_an_error(scale):
    with pytest.raises(SeqtoolError, match=r"oneDNN takes scales from.*leave out `kernel=`"):
        quantized([0, 1], scale)


def test_rounding_down_is_refused():
    with pytest.raises(SeqtoolError, match="onednn cannot serve: it cannot round down"):
        quantized([1.5], 1, round_down=True)
