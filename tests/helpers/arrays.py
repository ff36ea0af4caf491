"""Small arrays to save, and the rows that seqtool reads from them."""

import numpy as np

from tests.helpers.running import result


def frames(count, classes=4, dtype="f4"):
    return np.random.default_rng(count).standard_normal((count, classes)).astype(dtype)


def rows(command):
    return dict(zip(*result(command).to_pydict().values(), strict=True))


def as_lists(arrays):
    return {key: array.tolist() for key, array in arrays.items()}
