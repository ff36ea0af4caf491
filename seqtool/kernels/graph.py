"""An elementwise op graph, and the bridge from it to a back end."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

ACTIVATIONS = (
    *("relu", "sigmoid", "tanh", "exp", "identity"),
    *("gelu", "gelu_tanh", "silu", "softplus", "log_sigmoid"),
)
FUNCTIONS = (*ACTIVATIONS, "log", "abs", "sqrt")
OPERATORS = ("add", "sub", "mul", "div", "maximum", "minimum")
# The activations whose second operand is a constant, with PyTorch's default for it.
DEFAULT_ALPHAS = {"leaky_relu": 0.01, "elu": 1.0}


class Constant(float):
    """A float that keeps 0.0 and -0.0 apart as dict keys, since x / 0.0 is not x / -0.0."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and self.hex() == other.hex()

    # One in Python would slow every look-up of a graph's kernel. Two NaNs may miss each other.
    __hash__ = float.__hash__


class Node(NamedTuple):
    """One op with its operands. A graph is given by its last node, and equal nodes count as one.

    The op "input" is the `number`th array. The op "constant" is `number`, a `Constant`, and is only
    ever an alpha or one of an operator's two operands. Every node, constants too, rounds to the
    graph's dtype.
    """

    op: str
    operands: tuple["Node", ...] = ()
    number: float = 0

    def in_order(self) -> list["Node"]:
        """Each node once, after its operands."""
        seen: dict[Node, None] = {}

        def visit(node: Node) -> Iterator[Node]:
            if node not in seen:
                seen[node] = None
                for operand in node.operands:
                    yield from visit(operand)
                yield node

        return list(visit(self))


MINUS_ONE = Node("constant", (), Constant(-1))

Value = TypeVar("Value")
# (the back end's own context, the node, the values of its operands...) -> the node's value.
Converter = Callable[..., Value]


class Backend(Generic[Value]):
    """A registry of converters, each from one op to the back end's own kind of node."""

    def __init__(self, converters: dict[str, Converter[Value]]) -> None:
        self.converters = converters

    def obstacle(self, graph: Node | None = None, **settings: object) -> str | None:
        """Why this back end cannot convert the graph, or None. A provider's `why_unusable`."""
        ops = {node.op for node in graph.in_order()} if graph else set()
        missing = sorted(ops - self.converters.keys())
        return f"it has no converter for {', '.join(missing)}" if missing else None

    def convert(self, graph: Node, context: Any = None) -> Value:
        values: dict[Node, Value] = {}
        for node in graph.in_order():
            operands = [values[operand] for operand in node.operands]
            values[node] = self.converters[node.op](context, node, *operands)
        return values[graph]
