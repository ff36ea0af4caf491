"""The CUDA kernels beside their peers: data on the device, through the Python API.

Usage: python benchmarks/gpu.py [SECTION]...
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cupy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import against, best_times, ctc_workloads, heading, ms, processor, random_ctc, row

import seqtool
from seqtool import Ragged
from seqtool.ragged import offsets_of

CTC_ROWS = (128, 2048)
CTC_TARGETS = (5, 3)
BANDWIDTH_TARGET = 0.85
# Far more than any cache holds.
STREAMED_BYTES = 1 << 30
COMMAND_ROWS = 2048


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
    for call, rivals, target in zip(ours, peers, CTC_TARGETS, strict=True):
        mine, *theirs = device_times(call, *rivals)
        yield " / ".join(map(ms, theirs)) or "-"
        yield ms(mine)
        yield against(min(theirs) / mine, target) if theirs else "-"


def ctc():
    torch = cuda_torch()
    out_of_memory = (MemoryError, torch.OutOfMemoryError) if torch else MemoryError
    columns = "PyTorch native / cuDNN ms", "seqtool ms", "speed-up"
    title = f"CTC beside PyTorch {torch.__version__}" if torch else "CTC (no PyTorch with CUDA)"
    heading(title, "work", "rows", *(f"{a}: {b}" for a in ("loss", "gradient") for b in columns))
    for name, workload in ctc_workloads().items():
        for rows in CTC_ROWS:
            try:
                cells = list(ctc_cells(torch, *(resident(each, rows) for each in workload)))
            except out_of_memory:
                cells = ["out of memory"] * 6
            row(name.partition(" x ")[2] or name, rows, *cells)
            cupy.get_default_memory_pool().free_all_blocks()
            if torch:
                torch.cuda.empty_cache()


def bandwidth():
    heading("Bytes read and written", "work", "copy GB/s", "seqtool GB/s", "share of a copy")
    values = cupy.linspace(-8, 8, STREAMED_BYTES // 4, dtype=np.float32)
    copied, runtime = cupy.empty_like(values), cupy.cuda.runtime
    addresses = copied.data.ptr, values.data.ptr
    copy = partial(runtime.memcpy, *addresses, values.nbytes, runtime.memcpyDeviceToDevice)

    def report(name, call, given, target=BANDWIDTH_TARGET):
        moved = given.values.nbytes + call().values.nbytes
        copy_time, time = device_times(copy, call)
        theirs, mine = 2 * values.nbytes / copy_time / 1e9, moved / time / 1e9
        row(name, f"{theirs:.0f}", f"{mine:.0f}", against(mine / theirs, target))

    x = Ragged(values, [0, len(values)])
    for function in ("identity", "relu", "exp", "sigmoid", "tanh"):
        report(function, partial(seqtool.activate, x, function), x)
    frames = Ragged(values.reshape(-1, 4096), [0, len(values) // 4096])
    report("softmax of 4,096", partial(seqtool.activate, frames, "softmax"), frames, None)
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


def main():
    sections = {f.__name__: f for f in (ctc, bandwidth, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    arguments = parser.parse_args()
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{name}; {processor()}; CuPy {cupy.__version__}")
    for section in arguments.sections or sections:
        sections[section]()


if __name__ == "__main__":
    main()
