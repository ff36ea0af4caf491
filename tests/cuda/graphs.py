"""Op graphs for the tests of the fused kernel."""

from seqtool.kernels.graph import DEFAULT_ALPHAS, FUNCTIONS, OPERATORS, Node


def given(number):
    return Node("input", (), number)


def constant(number):
    return Node("constant", (), number)


def _every_op():
    graph = given(0)
    for function in FUNCTIONS:
        graph = Node(function, (graph,))
    operands = given(1), constant(0.1), given(2), given(0), given(1), *map(constant, (9, 0.2, 2))
    for op, operand in zip((*OPERATORS, *DEFAULT_ALPHAS), operands, strict=True):
        graph = Node(op, (graph, operand))
    return graph


EVERY_OP = _every_op()


def long_chain(steps, inputs):
    """Products and sums in turn, which a compiler would like to contract."""
    graph = given(0)
    for step in range(steps):
        product = Node("mul", (graph, constant(1 - 1 / (step + 3))))
        graph = Node("add", (product, given(step % inputs)))
    return graph
