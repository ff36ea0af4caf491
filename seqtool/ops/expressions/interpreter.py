"""Evaluates a parsed expression. Adjacent float operations are fused into one graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from seqtool.kernels import pool
from seqtool.kernels.graph import DEFAULT_ALPHAS, FUNCTIONS, OPERATORS, Node
from seqtool.ops.dispatch import dtype_name
from seqtool.ops.elementwise import float_type, run_mixed
from seqtool.ops.expressions import exact, frames, indexing
from seqtool.ops.expressions.frames import ChosenFrames
from seqtool.ops.expressions.parser import EXACT, REDUCTIONS, SOFTMAXES, Expression
from seqtool.ops.expressions.reduce import KERNEL_OF, reduce_term, running_sums
from seqtool.ops.expressions.terms import CHANNEL, STEP, Term, all_valid, broadcast

_ARITHMETIC = (*OPERATORS, *FUNCTIONS, *DEFAULT_ALPHAS)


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

    def _operand(self, expression: Expression) -> Any:
        return expression.value if expression.is_literal else self.term(expression)

    def _operands(self, expression: Expression) -> list[Any]:
        return list(map(self._operand, expression.operands))

    def _ran(self, kernel: str, operand: Term) -> None:
        self.kernels.append((kernel, float_type(operand.numbers().dtype), None))

    def _computed(self, expression: Expression) -> Term:
        op, target = expression.op, self._target
        if op == "gather":
            chosen = self._chosen_frames(expression.operands[0])
            if chosen.softmax_op:
                self._ran("log_sum_exp", chosen.source)
            return frames.gather(chosen, self._operand(expression.operands[1]), target)
        if op in ("and", "or", "not"):
            return exact.logic(op, list(map(self.term, expression.operands)))
        x, *others = self._operands(expression)
        if op in REDUCTIONS:
            if op in KERNEL_OF and x.kind == "f":
                self._ran(KERNEL_OF[op], x)
            return reduce_term(op, x, expression.value, target)
        if op in (*SOFTMAXES, "entropy"):
            self._ran(op, x)
            return frames.entropy(x, target) if op == "entropy" else frames.softmax(op, x, target)
        if op == "cumsum":
            return running_sums(x, expression.value)
        if op == "index":
            return indexing.indexed(x, others[0])
        if op == "slice":
            return indexing.sliced(x, others[0], others[1], expression.value)
        return exact.comparison(op, x, others[0])

    def _chosen_frames(self, expression: Expression) -> ChosenFrames:
        if expression.op in ("slice", *SOFTMAXES):
            inner = self._chosen_frames(expression.operands[0])
            if expression.op in SOFTMAXES and not inner.softmax_op and inner.source.width != 1:
                return inner._replace(softmax_op=expression.op)
            if expression.op == "slice" and inner.source.axes[-2:] == (STEP, CHANNEL):
                start, stop = map(self._operand, expression.operands[1:])
                kept = indexing.sliced(inner.numbers, start, stop, expression.value)
                return inner._replace(numbers=kept)
        return ChosenFrames.all_of(self.term(expression))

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
