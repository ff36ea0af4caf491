"""Host code that meets CuPy arrays in ways that the emulator does not imitate.

These tests run on a GPU, and in `make test-cupy`.
"""

import numpy as np
import pytest

import seqtool
from seqtool import Ragged
from seqtool.kernels.contract import WILDCARD
from seqtool.ops.ctc.align import frame_losses
from seqtool.ops.ctc.greedy import blank_losses, greedy_loss
from seqtool.ops.ctc.script import ctc_align_script
from tests.cuda.operands import arrays_of, moved
from tests.helpers.scripts import even_script
from tests.support import ctc_rows

pytest.importorskip("cupy")


def probabilities(logits):
    return seqtool.activate(logits, "softmax")


def script_of(logits, labels):
    ids = Ragged.from_sequences(labels.to_list(), np.int32)
    ids.values[::3] = WILDCARD
    return ctc_align_script(logits, even_script(ids, 2))


CALLS = {
    "probabilities": lambda x, y: seqtool.ctc_loss(probabilities(x), y, scores="probs"),
    "norm_by_times": lambda x, y: seqtool.ctc_loss_and_grad(x, y, norm_by_times=True),
    "frame_losses": lambda x, y: frame_losses(x, y, seqtool.ctc_align(x, y)),
    "blank_losses": lambda x, y: blank_losses(x, np.arange(0, len(x.values), 3), 0, None),
    "blank_losses of probabilities": lambda x, y: blank_losses(
        probabilities(x), np.arange(0, len(x.values), 3), 0, "probs"
    ),
    "greedy_loss": lambda x, y: greedy_loss(x, None),
    "script": script_of,
    "pad": lambda x, y: seqtool.pad(x, "tnc", -1),
    "unpad": lambda x, y: seqtool.unpad(*seqtool.pad(x, "tnc"), "tnc"),
}


@pytest.mark.parametrize("shapes", [[(30, 6), (0, 0), (9, 0), (4, 8)], [(0, 0)]], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_resident_arrays_give_the_cpus_results(cupy, name, shapes):
    batch = ctc_rows(np.random.default_rng(0), shapes, 7, "float32")
    results = CALLS[name](*(moved(cupy, ragged) for ragged in batch))
    for got, wanted in zip(arrays_of(results), arrays_of(CALLS[name](*batch)), strict=True):
        np.testing.assert_allclose(cupy.asnumpy(got), wanted, 1e-5, 1e-5, strict=True)
