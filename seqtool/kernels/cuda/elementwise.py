"""Launches `elementwise.cu`."""

from seqtool.kernels.contract import BINARY, Kernel
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Job, run_in_pieces, staged_bytes
from seqtool.ragged import Array

EXPRESSIONS = {
    "vmul": "x * y",
    "vadd": "x + y",
    "vaddrelu": "vrelu(x + y)",
    "vsub": "x - y",
    "vscal": "x * number",
    "vaddbias": "x + number",
    "vrelu": "vrelu(x)",
    "videntity": "x",
    "vexp": "vexp(x)",
    "vsigmoid": "vsigmoid(x)",
    "vtanh": "vtanh(x)",
}

_THREADS, _PACKS = 256, 2
_TILE_BYTES = _THREADS * _PACKS * 16


def load(name: str, gpu: Gpu, dtype: str) -> Kernel:
    text = source(
        "elementwise.cu",
        T=dtype,
        EXPRESSION=EXPRESSIONS[name],
        OPERANDS=2 if name in BINARY else 1,
        THREADS=_THREADS,
        PACKS=_PACKS,
    )
    kernel = gpu.kernel(text, "elementwise")

    def run(out: Array, x: Array, y: Array | None, number: float) -> None:
        def work(job: Job, start: int, end: int) -> None:
            skipped = start * out.itemsize
            job.launch(
                kernel,
                -(-(end - start) * out.itemsize // _TILE_BYTES),
                _THREADS,
                job.write(out, start, end) + skipped,
                job.read(x, start, end) + skipped,
                0 if y is None else job.read(y, start, end) + skipped,
                number,
                end - start,
            )

        run_in_pieces(gpu, (out, x, y), len(out), lambda a, b: staged_bytes(b - a, out, x, y), work)

    if name in BINARY:
        return lambda out, x, y: run(out, x, y, 0.0)
    return lambda out, x, number=0.0: run(out, x, None, float(number))
