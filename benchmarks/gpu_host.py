"""What each call costs the host while the data is on the device. It needs no GPU and no CuPy.

The times are of seqtool's own Python, without CuPy's or the driver's.
"""

import sys
from functools import partial
from unittest.mock import patch

import idle_cupy
import numpy as np
from harness import best_times, heading, row

import seqtool
from seqtool import Ragged
from seqtool.arrays import offsets_of
from seqtool.kernels.cuda import probe
from seqtool.kernels.cuda.runtime import Gpu

MOST_LAUNCHES, MOST_WAITS = 2, 1


def resident(lengths, dtype, *width):
    offsets = offsets_of(lengths)
    return Ragged.unchecked(idle_cupy.ndarray((int(offsets[-1]), *width), dtype), offsets)


def calls():
    rng = np.random.default_rng(0)
    for rows in (128, 2048):
        logits = resident(rng.integers(300, 501, rows), np.float32, 32)
        labels = resident(rng.integers(80, 151, rows), np.int32)
        for operation in (seqtool.ctc_loss, seqtool.ctc_loss_and_grad, seqtool.ctc_align):
            yield f"{operation.__name__}, {rows} rows", partial(operation, logits, labels)
    frames = resident([1 << 23], np.float32, 32)
    for function in ("softmax", "sigmoid"):
        yield f"{function}, 1 GiB of 32 classes", partial(seqtool.activate, frames, function)


def main():
    heading("The host's part of a call", "call", "µs", "launches", "copies", "bytes", "waits")
    counts, too_many = idle_cupy.counts, []
    for name, call in calls():
        [time] = best_times(call)
        counts.clear()
        call()
        row(
            name,
            f"{time * 1e6:.0f}",
            *map(counts.__getitem__, ("launches", "copies", "bytes", "waits")),
        )
        if counts["launches"] > MOST_LAUNCHES or counts["waits"] > MOST_WAITS:
            too_many.append(name)
    if too_many:
        sys.exit(f"over {MOST_LAUNCHES} launches or {MOST_WAITS} wait: {'; '.join(too_many)}")


if __name__ == "__main__":
    sys.modules["cupy"] = idle_cupy
    # The probe would notice that its kernel does nothing.
    with patch.multiple(probe, obstacle=lambda: None, working_gpu=partial(Gpu, idle_cupy)):
        main()
