"""Evaluates a parsed expression. Adjacent float operations are fused into one graph."""

from collections.abc import Callable

import numpy as np

from seqtool.kernels import pool
from seqtool.kernels.graph import FUNCTIONS, OPERATORS, Node
from seqtool.ops.dispatch import dtype_name
from seqtool.ops.elementwise import run_mixed
from seqtool.ops.expressions import exact
from seqtool.ops.expressions.parser import EXACT, REDUCTIONS, Expression
from seqtool.ops.expressions.reduce import KERNEL_OF, reduce_term
from seqtool.ops.expressions.terms import Term, all_valid, broadcast

_ARITHMETIC = (*OPERATORS, *FUNCTIONS)


class Interpreter:
    """Evaluates expressions to terms. `read` must supply the term for a "column" or an "is_null".
    For any other part, it may supply a term or return None."""

    def __init__(self, read: Callable[[Expression], Term | None], target: pool.Target) -> None:
        self._read, self._target = read, target
        self._known: dict[Expression, Term] = {}
        self.kernels: list[tuple[str, np.dtype[np.generic], Node | None]] = []  # Those that ran.

    def term(self, expression: Expression) -> Term:
        if expression.op in _ARITHMETIC:
            return self._arithmetic(expression)
        if expression not in self._known:
            self._known[expression] = self._read(expression) or self._computed(expression)
        return self._known[expression]

    def _operands(self, expression: Expression) -> list[exact.Operand]:
        return [each.value if each.is_literal else self.term(each) for each in expression.operands]

    def _computed(self, expression: Expression) -> Term:
        op = expression.op
        if op in REDUCTIONS:
            operand = self.term(*expression.operands)
            if op in KERNEL_OF and operand.kind == "f":
                self.kernels.append((KERNEL_OF[op], operand.values.dtype, None))
            return reduce_term(op, operand, self._target)
        if op in ("and", "or", "not"):
            return exact.logic(op, list(map(self.term, expression.operands)))
        return exact.comparison(op, *self._operands(expression))

    def _is_integer(self, expression: Expression) -> bool:
        if expression.is_number:
            return expression.op == "integer"
        if expression.op in _ARITHMETIC:
            return expression.op in EXACT and all(map(self._is_integer, expression.operands))
        return self.term(expression).numbers().dtype.kind != "f"

    def _graph(self, expression: Expression, inputs: dict[Expression, int]) -> Node:
        if expression.is_number:
            return expression.constant()
        if expression.op not in _ARITHMETIC or self._is_integer(expression):
            return Node("input", (), inputs.setdefault(expression, len(inputs)))
        return Node(expression.op, tuple(self._graph(each, inputs) for each in expression.operands))

    def _arithmetic(self, expression: Expression) -> Term:
        if self._is_integer(expression):
            return exact.integer_operation(expression.op, self._operands(expression))
        inputs: dict[Expression, int] = {}
        graph = self._graph(expression, inputs)
        template, terms = broadcast(list(map(self.term, inputs)))
        values = run_mixed(graph, self._target, [term.numbers() for term in terms])
        self.kernels.append(("graph", values.dtype, graph))
        return template.with_values(values, all_valid(term.valid for term in terms))

    def explanation(self) -> list[str]:
        """Returns a line that describes each kernel that has run."""
        lines = []
        for kernel, dtype, graph in self.kernels:
            name = dtype_name(np.promote_types(dtype, np.float32))
            provider = pool.choose(kernel, name, self._target, graph=graph)
            steps = ", ".join(provider.explain(graph)) if graph else kernel
            lines.append(f"{steps} ({provider.name}, {name})")
        return lines
