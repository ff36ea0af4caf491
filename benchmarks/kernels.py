"""The CPU kernels beside their peers: one thread, through the Python API, input checks included.

Usage: python benchmarks/kernels.py [--kernel PROVIDER] [SECTION]...
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numexpr
import numpy as np
import torch
from harness import against, best_times, ctc_workloads, heading, ms, processor, random_ctc, row

import seqtool
from seqtool import Ragged

CTC_TARGETS = {
    "speech": (30, 40),
    "128 x T150 L40 C32": (25, 30),
    "64 x T500 L150 C32": (50, 60),
    "32 x T150 L20 C5000": (8, 15),
}


def torch_ctc(logits, labels):
    """PyTorch's loss, and its loss with gradient. Padding is done here, outside the timing.

    Its CPU loss takes no float16, so its log-softmax widens that.
    """
    padded = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(np.array(s)) for s in logits])
    rest = [torch.tensor(a).long() for a in (labels.values, logits.lengths, labels.lengths)]
    dtype = torch.promote_types(padded.dtype, torch.float32)

    def loss(x=padded):
        return torch.nn.functional.ctc_loss(x.log_softmax(-1, dtype), *rest, reduction="none")

    def loss_and_grad():
        loss(padded.detach().requires_grad_()).sum().backward()

    return loss, loss_and_grad


def ctc(options):
    ours_columns = "seqtool ms", "speed-up"
    columns = "loss: PyTorch ms", *ours_columns, "with gradient: PyTorch ms", *ours_columns
    usual, subwords = ctc_workloads(), {"64 x T200 L50 C1024": random_ctc(64, 200, 50, 1024)}
    for dtype, workloads in {
        "float32": usual | subwords,
        "float16": subwords,
        "float64": usual,
    }.items():
        heading(f"CTC, {dtype}", "work", *columns)
        for name, (logits, labels) in workloads.items():
            logits = Ragged(logits.values.astype(dtype), logits.offsets)
            targets = CTC_TARGETS.get(name, (None, None))
            if dtype == "float64":
                targets = (None, None) if "C5000" in name else (8, 8)
            peers = torch_ctc(logits, labels)
            ours = seqtool.ctc_loss, seqtool.ctc_loss_and_grad
            np.testing.assert_allclose(ours[0](logits, labels, **options), peers[0](), rtol=1e-4)
            cells = []
            for peer, function, target in zip(peers, ours, targets, strict=True):
                theirs, mine = best_times(peer, partial(function, logits, labels, **options))
                cells += [ms(theirs), ms(mine), against(theirs / mine, target)]
            row(name, *cells)


def activations(options):
    heading(
        "Activations on float32, in cache",
        "function",
        "values",
        "PyTorch µs",
        "seqtool µs",
        "speed-up",
    )
    functions = torch.nn.functional
    peers = {name: getattr(torch, name) for name in ("exp", "sigmoid", "tanh")}
    peers |= {name: getattr(functions, name) for name in ("gelu", "silu", "softplus", "elu")}
    peers |= {
        "gelu-tanh": partial(functions.gelu, approximate="tanh"),
        "log-sigmoid": functions.logsigmoid,
        "leaky-relu": functions.leaky_relu,
        "clip": partial(torch.clamp, min=-1, max=1),
    }
    for (name, peer), count in product(peers.items(), (1 << 16, 1 << 18)):
        values = np.random.default_rng(0).standard_normal(count, np.float32) * 3
        bounds = {"min": -1, "max": 1} if name == "clip" else {}
        ours = partial(seqtool.activate, Ragged(values, [0, count]), name, **bounds, **options)
        theirs = partial(peer, torch.from_numpy(values))
        np.testing.assert_allclose(ours().values, theirs(), rtol=1e-5, atol=2e-6)
        times = best_times(theirs, ours)
        row(
            name,
            f"{count:,}",
            *(f"{x * 1e6:.1f}" for x in times),
            against(times[0] / times[1], 1.5),
        )


def next_tokens(options):
    heading("The loss of next tokens", "work", "cross_entropy ms", "seqtool ms", "speed-up")
    rng, text = np.random.default_rng(0), "-mean(gather(log_softmax(logits)[:-1], ids[1:]))"
    for steps, classes in [(16, 50_257), (1024, 50_257), (8192, 1000)]:
        logits = rng.standard_normal((steps, classes), np.float32) * 3
        ids = rng.integers(0, classes, steps)
        operands = {"logits": Ragged(logits, [0, steps]), "ids": Ragged(ids, [0, steps])}
        tensors = torch.from_numpy(logits)[:-1], torch.from_numpy(ids)[1:]
        peer = partial(torch.nn.functional.cross_entropy, *tensors)
        ours = partial(seqtool.evaluate, text, operands, **options)
        np.testing.assert_allclose(ours(), peer(), rtol=1e-5)
        theirs, mine = best_times(peer, ours)
        row(f"{steps:,} x {classes:,}", ms(theirs), ms(mine), against(theirs / mine, 2))


def expression(options):
    text = "sigmoid(0.5 * x + 1) * x"
    heading(f"`{text}`, 32M float32", "numexpr ms", "PyTorch ms", "seqtool ms", "speed-up")
    x = np.random.default_rng(0).standard_normal(32_000_000, np.float32)
    tensor, names = torch.from_numpy(x), {"x": x, "half": np.float32(0.5), "one": np.float32(1)}
    numexpr.set_num_threads(1)
    contenders = (
        partial(numexpr.evaluate, "x / (one + exp(-(half * x + one)))", names),
        lambda: (torch.sigmoid(0.5 * tensor + 1) * tensor).numpy(),
        lambda: seqtool.evaluate(text, {"x": Ragged(x, [0, len(x)])}, **options).values,
    )
    for peer in contenders[:2]:
        np.testing.assert_allclose(peer()[:9999], contenders[2]()[:9999], rtol=1e-5)
    times = best_times(*contenders)
    row(*map(ms, times), against(min(times[:2]) / times[2], 3))


def reductions(options):
    os.environ["POLARS_MAX_THREADS"] = "1"  # It is read at the import.
    import polars as pl

    heading(
        "Reductions, 20M float32", "function", "steps a row", "Polars ms", "seqtool ms", "speed-up"
    )
    rng = np.random.default_rng(0)
    values = rng.standard_normal(20_000_000, np.float32)
    for steps, name in product((20, 500), ("sum", "mean", "max")):
        cuts = np.unique(rng.integers(1, len(values), len(values) // steps))
        x = Ragged(values, np.concatenate([[0], cuts, [len(values)]]))
        peer = getattr(pl.Series(x.to_arrow()).list, name)
        ours = partial(seqtool.evaluate, f"{name}(x)", {"x": x}, **options)
        np.testing.assert_allclose(ours(), peer().to_numpy(), atol=1e-3)
        theirs, mine = best_times(peer, ours)
        row(name, steps, ms(theirs), ms(mine), against(theirs / mine, None))


def scalar_viterbi(folder):
    """Gives each row's score. Its log-softmax is PyTorch's."""
    library = Path(folder, "viterbi.so")
    source = Path(__file__).with_name("viterbi.c")
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", library], check=True)
    viterbi = ctypes.CDLL(library).viterbi
    array, count = np.ctypeslib.ndpointer(), ctypes.c_int64
    viterbi.argtypes, viterbi.restype = [array, count, count, array, count, array], ctypes.c_float

    def align(logits, labels):
        log_probs = Ragged(torch.from_numpy(logits.values).log_softmax(1).numpy(), logits.offsets)
        return [
            viterbi(frames, *frames.shape, ids, len(ids), np.empty(len(frames), np.int32))
            for frames, ids in zip(log_probs, labels, strict=True)
        ]

    return align


def alignment(options):
    heading("Alignment", "work", "scalar C ms", "seqtool ms", "speed-up")
    with tempfile.TemporaryDirectory() as folder:
        peer = scalar_viterbi(folder)
    for shape in [(64, 500, 150, 32), (1, 30_000, 8_300, 32)]:
        batch = random_ctc(*shape)
        ours = partial(seqtool.ctc_align, *batch, **options)
        np.testing.assert_allclose(ours().path_score, peer(*batch), rtol=1e-4)
        theirs, mine = best_times(partial(peer, *batch), ours)
        row("{} x T{} L{} C{}".format(*shape), ms(theirs), ms(mine), against(theirs / mine, 8))


def random_tokens(count, dtype):
    rng = np.random.default_rng(0)
    cuts = np.sort(rng.integers(0, count, count // 100 - 1))
    return Ragged(rng.integers(0, 30_000, count).astype(dtype), [0, *cuts, count])


def windows(options):
    heading("enumerate, 100 steps a row", "work", "copy ms", "seqtool ms", "time over copying")
    for count, dtype, win in [
        (20_000_000, "int32", 3),
        (1_000_000, "int32", 3),
        (4_000_000, "int64", 2),
        (4_000_000, "int16", 5),
        (1_000_000, "int64", 16),
    ]:
        ours = partial(seqtool.enumerate_windows, random_tokens(count, dtype), win, **options)
        copy, mine = best_times(ours().values.copy, ours)
        ratio = against(mine / copy, 1.5, at_most=True)
        row(f"{count:,} {dtype}, win {win}", ms(copy), ms(mine), ratio)


def threads(options):
    heading("Two threads", "work", "one thread ms", "two threads ms", "speed-up")
    batch = random_ctc(512, 500, 150, 32)
    for name, call in {
        "loss, 512 x T500 L150 C32": partial(seqtool.ctc_loss, *batch),
        "with gradient": partial(seqtool.ctc_loss_and_grad, *batch),
        "softmax of those logits": partial(seqtool.activate, batch[0], "softmax"),
    }.items():
        one, two = best_times(*(partial(call, **options | {"threads": n}) for n in (1, 2)))
        row(name, ms(one), ms(two), against(one / two, 1.8))


def main():
    sections = {
        f.__name__: f
        for f in (
            ctc,
            alignment,
            activations,
            next_tokens,
            expression,
            reductions,
            windows,
            threads,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--kernel")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{processor()}; NumPy {np.__version__}, PyTorch {torch.__version__}")
    for name in arguments.sections or sections:
        sections[name]({"kernel": arguments.kernel, "threads": 1})


if __name__ == "__main__":
    main()
