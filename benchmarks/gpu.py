"""The CUDA kernels beside their peers: data on the device, launchers included.

Usage: python benchmarks/gpu.py [SECTION]...
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import (
    SPEECH,
    against,
    best_times,
    ctc_workloads,
    heading,
    ms,
    processor,
    random_ctc,
    row,
)

import seqtool
from seqtool import Ragged
from seqtool.arrays import offsets_of
from seqtool.kernels import pool
from seqtool.kernels.contract import CtcBatch
from seqtool.kernels.graph import Node

with suppress(ImportError):  # The section `host` needs none.
    import cupy

# For the loss, and with its gradient. With 5,000 classes, memory bounds both sides.
CTC_TARGETS = {128: (1, 1), 2048: (5, 3)}
WIDE_CTC_TARGETS = {128: (1, 1), 2048: (1.8, 1.8)}
BANDWIDTH_TARGET = 0.85
# Far more than any cache holds.
STREAMED_BYTES = 1 << 30
COMMAND_ROWS = 2048
GPU = pool.Target("cuda")


def device_times(*contenders):
    def finished(contender):
        contender()
        cupy.cuda.Device().synchronize()

    for contender in contenders:
        finished(contender)  # The first call compiles.
    return best_times(*(partial(finished, contender) for contender in contenders), seconds=0.25)


def resident(ragged, rows):
    """That many sequences on the device, repeating these as often as it takes."""
    lengths = np.resize(ragged.lengths, rows)
    copies = [cupy.asarray(ragged.values)] * -(-rows // len(ragged))
    return Ragged(cupy.concatenate(copies)[: lengths.sum()], offsets_of(lengths))


def cuda_torch():
    try:
        import torch
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def torch_ctc(torch, logits, labels):
    """PyTorch's losses, and its losses with gradient: native first, then cuDNN where it applies."""
    sequences = torch.from_dlpack(logits.values).split(logits.lengths.tolist())
    padded = torch.nn.utils.rnn.pad_sequence(sequences)
    ids = torch.from_dlpack(labels.values)
    lengths = logits.lengths.tolist(), labels.lengths.tolist()
    targets = [ids.long()]
    # PyTorch hands over to cuDNN for int32 labels on the host, if the rows are of one length.
    if len(set(lengths[0])) == 1 and max(lengths[1]) < 256:
        targets.append(ids.int().cpu())

    def loss(target, x=padded):
        return torch.nn.functional.ctc_loss(x.log_softmax(-1), target, *lengths, reduction="none")

    def loss_and_grad(target):
        loss(target, padded.detach().requires_grad_()).sum().backward()

    return [[partial(function, each) for each in targets] for function in (loss, loss_and_grad)]


def ctc_cells(torch, logits, labels):
    ours = [partial(f, logits, labels) for f in (seqtool.ctc_loss, seqtool.ctc_loss_and_grad)]
    peers = torch_ctc(torch, logits, labels) if torch else ([], [])
    for peer in peers[0]:
        np.testing.assert_allclose(ours[0]().get(), peer().cpu(), rtol=1e-4, atol=1e-3)
    targets = WIDE_CTC_TARGETS if logits.values.shape[1] >= 5000 else CTC_TARGETS
    for call, rivals, target in zip(ours, peers, targets[len(logits)], strict=True):
        mine, *theirs = device_times(call, *rivals)
        yield " / ".join(map(ms, theirs)) or "-"
        yield ms(mine)
        yield against(min(theirs) / mine, target) if theirs else "-"


def ctc():
    torch = cuda_torch()
    out_of_memory = (MemoryError, torch.OutOfMemoryError) if torch else MemoryError
    columns = "PyTorch native / cuDNN ms", "seqtool ms", "speed-up"
    title = f"CTC beside PyTorch {torch.__version__}" if torch else "CTC (no PyTorch with CUDA)"
    if not SPEECH.exists():
        print(f"\nThe real speech is left out: there is no {SPEECH}")
    heading(title, "work", "rows", *(f"{a}: {b}" for a in ("loss", "gradient") for b in columns))
    for name, workload in ctc_workloads().items():
        for rows in CTC_TARGETS:
            try:
                cells = list(ctc_cells(torch, *(resident(each, rows) for each in workload)))
            except out_of_memory:
                cells = ["out of memory"] * 6
            row(name.partition(" x ")[2] or name, rows, *cells)
            cupy.get_default_memory_pool().free_all_blocks()
            if torch:
                torch.cuda.empty_cache()


def aligner(logits, labels, target):
    x, ids, rows = logits.values, labels.values.astype(np.int64), len(logits)
    arrays = cupy.get_array_module(x)
    spans, means = arrays.empty((len(ids), 2), np.int64), arrays.empty(len(ids))
    results = arrays.empty(rows), np.empty(rows, np.int8), spans, means
    batch = CtcBatch(x, logits.offsets, ids, labels.offsets, 0)
    return partial(pool.load("ctc_align", x.dtype.name, target), *results, batch)


def alignment():
    heading("CTC alignment", "work", "one CPU thread ms", "GPU ms", "speed-up")
    for shape in [(64, 500, 150, 32), (2048, 500, 150, 32), (1, 30_000, 8_000, 32)]:
        workload = random_ctc(*shape)
        on_device = [resident(each, shape[0]) for each in workload]
        cpu, gpu = device_times(aligner(*workload, pool.Target()), aligner(*on_device, GPU))
        row("{} x T{} L{} C{}".format(*shape), ms(cpu), ms(gpu), against(cpu / gpu, None))


def streaming_kernels(values):
    """(name, call, bytes moved, target) for float32 kernels that write into given arrays."""
    load = partial(pool.load, dtype="float32", target=GPU)
    x, out = Node("input"), cupy.empty_like(values)
    gate = Node("add", (Node("mul", (Node("constant", (), 0.5), x)), Node("constant", (), 1.0)))
    graph = load("graph", graph=Node("mul", (Node("sigmoid", (gate,)), x)))
    yield "sigmoid(0.5 * x + 1) * x", partial(graph, out, values), 2 * out.nbytes, BANDWIDTH_TARGET

    steps, q = values.reshape(-1, 1), cupy.empty((len(values), 1), np.int8)
    offsets, scales = np.array([0, len(values)]), np.full((1, 1), 15.0)
    for name, arguments, moved in [
        ("extremes", (*np.empty((2, 1, 1)), steps, offsets), values.nbytes),
        ("quantize", (q, steps, offsets, scales, False), values.nbytes + q.nbytes),
        ("dequantize", (out.reshape(-1, 1), q, offsets, scales), values.nbytes + q.nbytes),
    ]:
        yield f"{name}, one sequence", partial(load(name), *arguments), moved, None

    frames = values.reshape(-1, 32)
    offsets, best = np.arange(0, len(frames) + 1, 512), cupy.empty(len(frames), np.int64)
    batch = CtcBatch(frames, offsets, np.zeros(0, np.int64), offsets * 0, 0)
    argmax = partial(load("ctc_argmax"), best, np.empty(len(offsets) - 1, np.int8), batch)
    yield "argmax of 32", argmax, values.nbytes + best.nbytes, None


def bandwidth():
    heading("Bytes read and written", "work", "copy GB/s", "seqtool GB/s", "share of a copy")
    values = cupy.linspace(-8, 8, STREAMED_BYTES // 4, dtype=np.float32)
    copied, runtime = cupy.empty_like(values), cupy.cuda.runtime
    addresses = copied.data.ptr, values.data.ptr
    copy = partial(runtime.memcpy, *addresses, values.nbytes, runtime.memcpyDeviceToDevice)

    def report_bytes(name, call, moved, target):
        copy_time, time = device_times(copy, call)
        theirs, mine = 2 * values.nbytes / copy_time / 1e9, moved / time / 1e9
        row(name, f"{theirs:.0f}", f"{mine:.0f}", against(mine / theirs, target))

    def report(name, call, given, target=BANDWIDTH_TARGET):
        report_bytes(name, call, given.values.nbytes + call().values.nbytes, target)

    for each in streaming_kernels(values):
        report_bytes(*each)
    x = Ragged(values, [0, len(values)])
    for function in ("identity", "relu", "exp", "sigmoid", "tanh", "gelu", "silu", "softplus"):
        report(function, partial(seqtool.activate, x, function), x)
    for width in (32, 4096):
        frames = Ragged(values.reshape(-1, width), [0, len(values) // width])
        report(f"softmax of {width:,}", partial(seqtool.activate, frames, "softmax"), frames)
    # The offsets start on the host, so short rows add a copy that long ones hardly notice.
    for dtype, win, steps in [("int32", 3, 100), ("int32", 3, 10_000), ("int64", 16, 100)]:
        rows = STREAMED_BYTES // (np.dtype(dtype).itemsize * win * steps)
        tokens = Ragged(cupy.arange(rows * steps, dtype=dtype), np.arange(rows + 1) * steps)
        name = f"enumerate {dtype}, win {win}, {steps:,} steps a row"
        report(name, partial(seqtool.enumerate_windows, tokens, win), tokens)


def commands():
    work = f"{COMMAND_ROWS} x T500 L150 C32"
    heading(f"Whole commands, {work}", "command", "--device cpu s", "--device cuda s", "speed-up")
    logits, labels = random_ctc(COMMAND_ROWS, 500, 150, 32)
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "in.parquet"), Path(folder, "out.arrow")
        table = pa.table({"logits": logits.to_arrow(), "labels": labels.to_arrow()})
        pq.write_table(table, given, use_dictionary=False, row_group_size=128)
        for command in (
            "ctc-loss --drop logits,labels",
            "ctc-loss --grad --drop logits,labels",
            "activate log-softmax -c logits",
            "enumerate --win 3 -c labels --drop logits",
        ):
            line = [sys.executable, "-m", "seqtool", *command.split(), given, "-q", "-o", written]
            runs = [
                partial(subprocess.run, [*line, "--device", device], check=True)
                for device in ("cpu", "cuda")
            ]
            cpu, gpu = best_times(*runs, seconds=0, rounds=2)
            row(f"`{command}`", f"{cpu:.2f}", f"{gpu:.2f}", against(cpu / gpu, None))


def host():
    """In a process of its own, since it puts something else in CuPy's place."""
    if subprocess.call([sys.executable, Path(__file__).with_name("gpu_host.py")]):
        sys.exit(1)


def main():
    sections = {f.__name__: f for f in (ctc, alignment, bandwidth, commands, host)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    arguments = parser.parse_args()
    print(processor(), flush=True)
    if arguments.sections != ["host"]:
        pool.require_device("cuda")
        name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        print(f"{name}; CuPy {cupy.__version__}")
    for section in arguments.sections or sections:
        sections[section]()


if __name__ == "__main__":
    main()
