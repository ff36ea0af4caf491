"""`seqtool.torch.ctc_loss` beside PyTorch's, on the same padded float32 tensors and threads.

Each time is the best of many calls with `reduction="mean"`. It includes the checks, the unpadding
and, for "backward", `loss.backward()` as far as the input's padded gradient.

Usage: python benchmarks/pytorch.py [--cpu-time]
"""

import argparse
import time
from functools import partial
from unittest.mock import patch

import torch
from harness import against, best_times, ctc_workloads, heading, ms, processor, random_ctc, row

import seqtool
import seqtool.torch

LOSSES = torch.nn.functional.ctc_loss, seqtool.torch.ctc_loss
# By rows, frames, labels and classes. The third is as in OCR, and the last as in Chinese.
TARGETS = {
    (1, 60, 12, 32): 0.7,
    (8, 120, 25, 32): 4,
    (192, 40, 10, 97): 3,
    (24, 160, 20, 4233): 1.3,
}


def step(ctc_loss, x, rest, log_softmax, backward):
    x = x.detach().requires_grad_(backward)
    loss = ctc_loss(x.log_softmax(2) if log_softmax else x, *rest)
    if backward:
        loss.backward()
    return loss, x.grad


def compare(name, logits, labels, target):
    padded, frames = map(torch.from_numpy, seqtool.pad(logits, "tnc"))
    targets, lengths = map(torch.from_numpy, seqtool.pad(labels))
    rest = targets.long(), frames, lengths
    for log_softmax in (False, True):
        x = padded if log_softmax else padded.log_softmax(2)
        cells = []
        for backward in (False, True):
            calls = [partial(step, loss, x, rest, log_softmax, backward) for loss in LOSSES]
            torch.testing.assert_close(calls[1](), calls[0](), rtol=1e-3, atol=1e-5)
            theirs, ours = best_times(*calls, seconds=1)
            has_target = backward and log_softmax and torch.get_num_threads() == 2
            cells += [ms(theirs), ms(ours), against(theirs / ours, target if has_target else None)]
        row(name, "timed" if log_softmax else "not timed", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    cpu_time = parser.parse_args().cpu_time
    print(f"{processor()}; PyTorch {torch.__version__}; {'CPU' if cpu_time else 'wall'} time")
    ours = "seqtool ms", "speed-up"
    columns = "forward: PyTorch ms", *ours, "and backward: PyTorch ms", *ours
    for threads in (1,) if cpu_time else (1, 2):
        torch.set_num_threads(threads)
        heading(f"seqtool.torch, threads: {threads}", "work", "caller's log_softmax", *columns)
        with patch("time.perf_counter", time.process_time if cpu_time else time.perf_counter):
            for shape, target in TARGETS.items():
                compare("{} x T{} L{} C{}".format(*shape), *random_ctc(*shape), target)
            for name, batch in ctc_workloads().items():
                compare(name, *batch, 10 if name == "speech" else None)


if __name__ == "__main__":
    main()
