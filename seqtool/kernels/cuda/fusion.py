"""The CUDA back end for op graphs: each node becomes one statement of a single kernel."""

from dataclasses import dataclass, field
from functools import partial

from seqtool.errors import plural
from seqtool.kernels.graph import DEFAULT_ALPHAS, FUNCTIONS, Backend, Node

# A kernel's parameters must fit in 4 KiB.
_MAX_LEAVES = 500


@dataclass
class Fused:
    """A graph as source text, in the terms of `elementwise.cu`.

    Constants are parameters. They need no literal for infinity or for their last bit, and graphs
    that differ only in them share a compiled kernel.
    """

    statements: list[str] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    operands: int = 0

    @property
    def inputs(self) -> list[str]:
        return [f"input{i}" for i in range(self.operands)]

    @property
    def parameters(self) -> list[str]:
        constants = (f"double constant{i}" for i in range(len(self.constants)))
        return [*(f"const T* {name}" for name in self.inputs), *constants]


def _input(fused: Fused, node: Node) -> str:
    fused.operands = max(fused.operands, int(node.number) + 1)
    return f"x[{int(node.number)}]"


def _constant(fused: Fused, node: Node) -> str:
    fused.constants.append(float(node.number))
    return f"T(constant{len(fused.constants) - 1})"


def _statement(expression: str, fused: Fused, node: Node, *operands: str) -> str:
    name = f"node{len(fused.statements)}"
    fused.statements.append(f"const T {name} = {expression.format(*operands)};")
    return name


_EXPRESSIONS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    **{op: f"v{op}({{}}, {{}})" for op in ("maximum", "minimum", *DEFAULT_ALPHAS)},
    **{op: f"v{op}({{}})" for op in FUNCTIONS},
    "identity": "{}",
}

BACKEND: Backend[str] = Backend(
    {
        "input": _input,
        "constant": _constant,
        **{op: partial(_statement, expression) for op, expression in _EXPRESSIONS.items()},
    }
)


def fuse(graph: Node) -> Fused:
    fused = Fused()
    result = BACKEND.convert(graph, fused)
    fused.statements.append(f"return {result};")
    return fused


def obstacle(graph: Node | None = None, **settings: object) -> str | None:
    if graph and sum(not node.operands for node in graph.in_order()) > _MAX_LEAVES:
        return f"it takes at most {_MAX_LEAVES} columns and numbers in one expression"
    return BACKEND.obstacle(graph)


def explain(graph: Node) -> list[str]:
    ops = [node.op for node in graph.in_order() if node.operands] or ["identity"]
    return [f"one fused kernel of {plural(len(ops), 'op')}: {', '.join(ops)}"]
