"""What warp-ctc gets wrong by itself, beyond what the conformance tests meet."""

import numpy as np
import pytest

import seqtool
from seqtool import Ragged
from seqtool.kernels import external
from seqtool.kernels.contract import CtcStatus
from seqtool.kernels.external import warpctc
from tests.helpers.conformance import check_ctc
from tests.support import ctc_rows

pytestmark = pytest.mark.external

[PROVIDER] = [provider for provider in external.PROVIDERS if provider.name == "warpctc"]


def one_row(frames, labels):
    return Ragged(np.array(frames, float), [0, len(frames)]), Ragged.from_sequences([labels])


def verdict(frames, labels):
    """The row's status. If that is OK, its loss and gradient were the reference's."""
    [status] = check_ctc(PROVIDER, *one_row(frames, labels), extreme=True)
    return status


def test_an_impossible_alignment_is_not_free():
    loss, gradient = seqtool.ctc_loss_and_grad(*one_row([[0, 3]] * 2, [1, 1]), kernel="warpctc")
    assert loss.tolist() == [np.inf]
    assert not gradient.values.any()


@pytest.mark.parametrize("cost", [90, 700])
def test_a_cost_above_the_floor_of_float32_is_whole(cost):
    loss = seqtool.ctc_loss(*one_row([[0, -cost]], [1]), kernel="warpctc")
    np.testing.assert_allclose(loss, [cost], rtol=1e-12)


@pytest.mark.parametrize("cost", [709, 1e4, 3e38, np.inf])
def test_a_capped_cost_is_out_of_range(cost):
    assert verdict([[0, -cost]], [1]) == CtcStatus.OUT_OF_RANGE


def test_a_mask_that_likely_paths_avoid_does_no_harm():
    assert verdict([[2, -np.inf, 1], [0, 3, -3e38], [1, 2, 0]], [1]) == CtcStatus.OK
    assert verdict([[0, -500, -np.inf]] * 3, [1, 1]) == CtcStatus.OK


def test_certain_frames_have_a_loss_but_no_gradient():
    frames = 50 * np.eye(3)[[1, 0, 2]]
    assert seqtool.ctc_loss(*one_row(frames, [1, 2]), kernel="warpctc").tolist() == [0]
    assert verdict(frames, [1, 2]) == CtcStatus.OUT_OF_RANGE


@pytest.mark.parametrize("spread", [1, 20, 300])
def test_a_row_is_right_or_out_of_range(spread):
    rng = np.random.default_rng(spread)
    shapes = [(frames, labels) for frames in range(12) for labels in range(6)] * 3
    logits, labels = ctc_rows(rng, shapes, 4, "float64", spread)
    logits.values[:, :3][rng.random((len(logits.values), 3)) < 0.05] = -np.inf
    statuses = check_ctc(PROVIDER, logits, labels, extreme=True)
    assert statuses.count(CtcStatus.OK) > len(shapes) / 2


def test_threads_do_not_change_the_result():
    rows = ctc_rows(np.random.default_rng(0), [(150, 40)] * 128, 32, "float32")
    one, four = (seqtool.ctc_loss_and_grad(*rows, kernel="warpctc", threads=n) for n in (1, 4))
    np.testing.assert_array_equal(one[0], four[0])
    np.testing.assert_array_equal(one[1].values, four[1].values)


def test_an_optional_last_label_is_refused():
    assert PROVIDER.why_unusable(optional_last=False) is None
    assert "last label" in PROVIDER.why_unusable(optional_last=True)


def test_a_status_is_raised_with_its_text():
    with pytest.raises(seqtool.SeqtoolError, match="get_workspace_size_double failed: invalid"):
        warpctc._compute(np.zeros((3, 0)), np.array([1]), 0, None)
