"""The pool's back end for op graphs: a chain of one provider's kernels, run tile by tile."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array
from seqtool.kernels.contract import Kernel
from seqtool.kernels.graph import DEFAULT_ALPHAS, FUNCTIONS, Backend, Constant, Node

# An input, a result and an intermediate of this size stay in a core's second-level cache.
_TILE_BYTES = 1 << 17
_NO_LOW, _NO_HIGH = Constant("-inf"), Constant("inf")


class Call(NamedTuple):
    """A kernel with its arguments: other calls' results, inputs and numbers."""

    kernel: str
    arguments: tuple["Call | Node | float", ...]


Operand = Call | Node  # A Node here is an input or a constant.


def _number(operand: Operand) -> float | None:
    return operand.number if isinstance(operand, Node) and operand.op == "constant" else None


def _commuting(
    pairwise: str, with_number: str, _: None, node: Node, a: Operand, b: Operand
) -> Call:
    for array, other in ((a, b), (b, a)):
        if (number := _number(other)) is not None:
            return Call(with_number, (array, Constant(number)))
    return Call(pairwise, (a, b))


def _subtract(_: None, node: Node, a: Operand, b: Operand) -> Call:
    if (number := _number(b)) is not None:
        return Call("vaddbias", (a, Constant(-number)))
    return Call("vsub", (a, b))


def _function(_: None, node: Node, x: Operand) -> Call:
    if node.op == "relu" and isinstance(x, Call) and x.kernel == "vadd":
        return Call("vaddrelu", x.arguments)
    return Call(f"v{node.op}", (x,))


def _with_alpha(_: None, node: Node, x: Operand, alpha: Node) -> Call:
    return Call(f"v{node.op}", (x, Constant(alpha.number)))


def _bound(_: None, node: Node, x: Operand, bound: Operand) -> Call:
    """A maximum or a minimum. With numbers as bounds, one of each makes a single call."""
    number = _number(bound)
    if number is None or math.isnan(number):
        return Call(f"v{node.op}", (x, bound))
    if node.op == "maximum":
        return Call("vclip", (x, Constant(number), _NO_HIGH))
    if isinstance(x, Call) and x.kernel == "vclip" and x.arguments[2] == _NO_HIGH:
        return Call("vclip", (*x.arguments[:2], Constant(number)))
    return Call("vclip", (x, _NO_LOW, Constant(number)))


BACKEND: Backend[Operand] = Backend(
    {
        "input": lambda _, node: node,
        "constant": lambda _, node: node,
        "add": partial(_commuting, "vadd", "vaddbias"),
        "mul": partial(_commuting, "vmul", "vscal"),
        "sub": _subtract,
        # Multiplying by a reciprocal would round differently.
        "div": lambda _, node, a, b: Call("vdiv", (a, b)),
        **dict.fromkeys(("maximum", "minimum"), _bound),
        **dict.fromkeys(FUNCTIONS, _function),
        **dict.fromkeys(DEFAULT_ALPHAS, _with_alpha),
    }
)


def calls_for(graph: Node) -> list[Call]:
    """The kernel calls that compute the graph, in order."""
    ordered: dict[Call, None] = {}

    def visit(call: Call) -> None:
        for argument in call.arguments:
            if isinstance(argument, Call) and argument not in ordered:
                visit(argument)
        ordered[call] = None

    last = BACKEND.convert(graph)
    visit(last if isinstance(last, Call) else Call("videntity", (last,)))
    return list(ordered)


def explain(graph: Node) -> list[str]:
    return [call.kernel for call in calls_for(graph)]


def _assign_slots(calls: list[Call], inputs: int) -> tuple[list[list[int]], list[Operand | float]]:
    """Returns each call's result and arguments as indices into [out, *inputs, *rest], and `rest`.

    `rest` lists the numbers and the scratch tiles. A tile is reused once no later call reads it,
    so that few tiles occupy the cache.
    """
    last_use = {argument: i for i, call in enumerate(calls) for argument in call.arguments}
    rest: list[Operand | float] = []
    tiles: dict[Call, int] = {}
    free: list[int] = []

    def new_slot(content: Operand | float) -> int:
        rest.append(content)
        return inputs + len(rest)

    def slot(argument: Operand | float) -> int:
        if isinstance(argument, Call):
            return tiles[argument]
        if isinstance(argument, Node) and argument.op == "input":
            return 1 + int(argument.number)
        return new_slot(argument)

    program = []
    for i, call in enumerate(calls):
        arguments = list(map(slot, call.arguments))
        free += {tiles[a] for a in call.arguments if isinstance(a, Call) and last_use[a] == i}
        if call is calls[-1]:
            tiles[call] = 0
        else:
            tiles[call] = free.pop() if free else new_slot(call)
        program.append([tiles[call], *arguments])
    return program, rest


def load(kernel_named: Callable[[str], Kernel], graph: Node, dtype: str) -> Kernel:
    """The graph as a kernel (out, *inputs), made of the kernels that `kernel_named` gives."""
    calls = calls_for(graph)
    inputs = 1 + max(int(node.number) for node in graph.in_order() if node.op == "input")
    program, rest = _assign_slots(calls, inputs)
    kernels = [kernel_named(call.kernel) for call in calls]
    numbers = [float(content) for content in rest if isinstance(content, float)]
    if program == [list(range(1 + inputs + len(numbers)))]:  # One call needs no tiles.
        return (lambda *arrays: kernels[0](*arrays, *numbers)) if numbers else kernels[0]
    tile = _TILE_BYTES // np.dtype(dtype).itemsize

    def scratch(content: Operand | float, size: int) -> Array | float:
        if isinstance(content, Node):
            with np.errstate(over="ignore"):
                return np.full(size, content.number, dtype)
        return np.empty(size, dtype) if isinstance(content, Call) else float(content)

    def run(*arrays: Array) -> None:
        buffers: list[Array | float] = []
        for start in range(0, len(arrays[0]), tile):
            parts = [array[start : start + tile] for array in arrays]
            if start == 0 or len(parts[0]) < tile:
                buffers = [scratch(content, len(parts[0])) for content in rest]
            slots = [*parts, *buffers]
            for kernel, indices in zip(kernels, program, strict=True):
                kernel(*[slots[index] for index in indices])

    return run
