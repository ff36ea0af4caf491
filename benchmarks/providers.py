"""Every CPU provider on the same work: one thread, float32, allocating the result.

A provider that cannot serve at all is left out, and a dash marks work that it cannot do.

Usage: bash tests/external/with_libraries.sh .venv/bin/python benchmarks/providers.py
"""

from functools import partial

import numpy as np
from harness import best_times, ctc_workloads, heading, ms, processor, row

import seqtool
from seqtool import Ragged
from seqtool.kernels import pool
from seqtool.kernels.graph import Node

X = Node("input")
HALF, ONE = Node("constant", number=0.5), Node("constant", number=1.0)
GRAPHS = {
    **{function: Node(function, (X,)) for function in ("relu", "exp", "sigmoid", "tanh")},
    "sigmoid(0.5 * x + 1) * x": Node(
        "mul", (Node("sigmoid", (Node("add", (Node("mul", (HALF, X)), ONE)),)), X)
    ),
}


def run_graph(graph, values, kernel):
    run = pool.load("graph", "float32", pool.Target(provider=kernel), graph=graph)
    run(np.empty_like(values), values)


def quantize(x, scales, kernel):
    target = pool.Target(provider=kernel)
    run = pool.load("quantize", "float32", target, integers="int8", round_down=False)
    run(np.empty(x.values.shape, np.int8), x.values, x.offsets, scales, False)


def workloads():
    """Name -> a call that takes `kernel`."""
    calls = {}
    for name, batch in ctc_workloads().items():
        calls[f"CTC loss, {name}"] = partial(seqtool.ctc_loss, *batch, threads=1)
        calls[f"with gradient, {name}"] = partial(seqtool.ctc_loss_and_grad, *batch, threads=1)
    values = np.random.default_rng(0).standard_normal((1 << 15, 32), np.float32) * 3
    for name, graph in GRAPHS.items():
        calls[f"{name}, 1M values"] = partial(run_graph, graph, values.ravel())
    x = Ragged(values, np.arange(0, len(values) + 1, 256))
    scales = np.array([127 / abs(sequence).max(0) for sequence in x], np.float64)
    calls["quantize to s8, scales given, 1M values"] = partial(quantize, x, scales)
    return calls


def serves(call):
    """This first run also loads and compiles, which then stays out of the timing."""
    try:
        call()
    except seqtool.SeqtoolError:
        return False
    return True


def main():
    print(f"{processor()}; NumPy {np.__version__}")
    names = []
    for provider in pool.providers("cpu"):
        if reason := provider.why_unusable():
            print(f"Without {provider.name}: {reason}")
        else:
            names.append(provider.name)
    heading("Providers, ms", "work", *names)
    for work, call in workloads().items():
        calls = {name: partial(call, kernel=name) for name in names}
        able = [name for name in names if serves(calls[name])]
        times = dict(zip(able, best_times(*map(calls.get, able), rounds=3), strict=True))
        row(work, *(ms(times[name]) if name in times else "-" for name in names))


if __name__ == "__main__":
    main()
