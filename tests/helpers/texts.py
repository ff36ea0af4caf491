"""Random pairs of texts to score."""

import numpy as np

COUNTS = ["hits", "substitutions", "deletions", "insertions"]


def random_texts(seed, count, parts, longest, between=" "):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, longest + 1, count)
    return [between.join(parts[i] for i in rng.integers(len(parts), size=n)) for n in sizes]
