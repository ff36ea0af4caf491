"""The functions of frames on every provider, and on values that are on the GPU."""

import numpy as np

import seqtool
from seqtool import Ragged
from seqtool.arrays import to_host

OFFSETS = [0, 6, 8, 16]


def check(place, **options):
    rng = np.random.default_rng(0)
    logits, ids = rng.normal(0, 3, (16, 70)).astype(np.float32), rng.integers(0, 70, 16)
    operands = {"x": Ragged(place(logits), OFFSETS), "ids": Ragged(place(ids), OFFSETS)}
    logs = logits - np.logaddexp.reduce(logits.astype(float), 1, keepdims=True)
    picked = np.split(logs[np.arange(16), np.roll(ids, -1)], OFFSETS[1:-1])
    for expression, expected in {
        "-mean(gather(log_softmax(x)[:-1], ids[1:]))": [-row[:-1].mean() for row in picked],
        "entropy(x)": -(np.exp(logs) * logs).sum(1),
        "log_softmax(x)[1:]": np.delete(logs, OFFSETS[:-1], 0),
        "argmax(x, axis=-1)": logits.argmax(1),
        "x[-1]": logits[[5, 7, 15]],
        "cumsum(ids)[-1]": np.add.reduceat(ids, OFFSETS[:-1]),
        "x - max(x, axis=-1)": logits - logits.max(1, keepdims=True),
    }.items():
        found = seqtool.evaluate(expression, operands, **options)
        values = found.values if isinstance(found, Ragged) else found
        np.testing.assert_allclose(to_host(values), expected, rtol=1e-5, atol=1e-6)


def test_on_every_provider(on):
    check(np.asarray, **on)


def test_on_the_gpus_own_arrays(cupy):
    check(cupy.asarray)
