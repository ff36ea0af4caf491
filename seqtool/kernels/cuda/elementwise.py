"""Launches `elementwise.cu`, for any op graph. Each named kernel is a small graph."""

from collections.abc import Callable, Sequence

from seqtool.arrays import Array
from seqtool.kernels.contract import UNARY, WITH_NUMBER, Kernel
from seqtool.kernels.cuda.fusion import Fused, fuse
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes
from seqtool.kernels.graph import DEFAULT_ALPHAS, OPERATORS, Node

_X, _Y, _NUMBER = Node("input", (), 0), Node("input", (), 1), Node("constant")
GRAPHS = {
    **{name: Node(name.removeprefix("v"), (_X,)) for name in UNARY},
    **{f"v{op}": Node(op, (_X, _Y)) for op in OPERATORS},
    "vaddrelu": Node("relu", (Node("add", (_X, _Y)),)),
    "vscal": Node("mul", (_X, _NUMBER)),
    "vaddbias": Node("add", (_X, _NUMBER)),
    **{f"v{op}": Node(op, (_X, _NUMBER)) for op in DEFAULT_ALPHAS},
    "vclip": Node("minimum", (Node("maximum", (_X, _NUMBER)), Node("constant", (), 1))),
}

_THREADS = 256
# Up to this many statements, a thread takes two packs. Beyond, that would only cost registers.
_FEW_STATEMENTS = 8


def _launcher(
    gpu: Gpu, dtype: str, fused: Fused
) -> Callable[[Array, Sequence[Array], Sequence[float]], None]:
    packs = 2 if len(fused.statements) <= _FEW_STATEMENTS else 1
    text = source(
        "elementwise.cu",
        T=dtype,
        THREADS=_THREADS,
        PACKS=packs,
        PARAMETERS=", ".join(fused.parameters),
        INPUTS=", ".join(fused.inputs),
        OPERANDS=fused.operands,
        STATEMENTS=" ".join(fused.statements),
    )
    kernel, tile_bytes = gpu.kernel(text, "elementwise"), _THREADS * packs * 16

    def run(out: Array, inputs: Sequence[Array], constants: Sequence[float]) -> None:
        def work(stage: Stage, start: int, end: int) -> None:
            skipped = start * out.itemsize
            stage.launch(
                kernel,
                ceil_div((end - start) * out.itemsize, tile_bytes),
                _THREADS,
                stage.write(out, start, end) + skipped,
                end - start,
                *(stage.read(x, start, end) + skipped for x in inputs),
                *constants,
            )

        arrays = out, *inputs
        run_in_pieces(gpu, arrays, len(out), lambda a, b: staged_bytes(b - a, *arrays), work)

    return run


def load_graph(graph: Node, gpu: Gpu, dtype: str) -> Kernel:
    fused = fuse(graph)
    run = _launcher(gpu, dtype, fused)
    return lambda out, *inputs: run(out, inputs, fused.constants)


def load(name: str, gpu: Gpu, dtype: str) -> Kernel:
    if name not in (*WITH_NUMBER, "vclip"):
        return load_graph(GRAPHS[name], gpu, dtype)
    run = _launcher(gpu, dtype, fuse(GRAPHS[name]))
    return lambda out, x, *numbers: run(out, [x], list(map(float, numbers)))
