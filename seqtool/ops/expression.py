"""Parses `y = relu(a + b) * 0.5` into op graphs. The text is never executed."""

import ast
import warnings
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from seqtool.errors import UsageError
from seqtool.kernels.graph import FUNCTIONS, MINUS_ONE, Constant, Node
from seqtool.kernels.reference import run_graph

MAX_CHARACTERS = 10_000
MAX_OPERATIONS = 200
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_GRAMMAR = f'use + - * /, numbers, column names, col("any name") and {", ".join(FUNCTIONS)}'


class Statement(NamedTuple):
    target: str | None  # None for a bare expression.
    graph: Node
    inputs: tuple[str, ...]  # The names of the graph's inputs, by number.


def _place(text: str, line: int, character: int) -> str:
    return f"line {line}, character {character}" if "\n" in text else f"character {character}"


def _operation(op: str, *operands: Node) -> Node:
    """An operation on numbers alone is worked out here, in float64."""
    node = Node(op, operands)
    if any(operand.op != "constant" for operand in operands):
        return node
    value = np.zeros(1)
    with np.errstate(all="ignore"):
        run_graph(node, value, value)
    return Node("constant", (), Constant(value[0]))


class _Parser:
    def __init__(self, text: str, indent: int) -> None:
        self._text, self._indent = text, indent
        self._inputs: list[str] = []
        self._operations = 0

    def _error(self, node: ast.expr | ast.stmt, cause: str) -> UsageError:
        before = self._text.split("\n")[node.lineno - 1].encode()[: node.col_offset].decode()
        character = len(before) + 1 + (self._indent if node.lineno == 1 else 0)
        piece = ast.get_source_segment(self._text, node) or ""
        piece = piece if len(piece) <= 40 else piece[:39] + "…"
        return UsageError(f"at {_place(self._text, node.lineno, character)}, `{piece}`: {cause}")

    def _input(self, name: str) -> Node:
        if name not in self._inputs:
            self._inputs.append(name)
        return Node("input", (), self._inputs.index(name))

    def _name(self, node: ast.Name) -> str:
        # `ast` rewrites some letters, such as µ, which would then name no column.
        return ast.get_source_segment(self._text, node) or node.id

    def _graph(self, node: ast.expr) -> Node:
        if not isinstance(node, ast.Name | ast.Constant):
            self._operations += 1
        if self._operations > MAX_OPERATIONS:
            advice = "split it, as in `t = a + b; y = t * c`"
            raise self._error(node, f"a statement may have {MAX_OPERATIONS} operations; {advice}")
        match node:
            case ast.Name():
                return self._input(self._name(node))
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if abs(number) > float(np.finfo(float).max):
                    raise self._error(node, "the number is too large")
                return Node("constant", (), Constant(number))
            case ast.UnaryOp(op=ast.UAdd()):
                return self._graph(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return _operation("mul", self._graph(node.operand), MINUS_ONE)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                operands = self._graph(node.left), self._graph(node.right)
                return _operation(_OPERATORS[type(node.op)], *operands)
            case ast.Call(func=ast.Name("col"), args=[ast.Constant(str() as name)], keywords=[]):
                return self._input(name)
            case ast.Call(func=ast.Name(name)) if name in FUNCTIONS:
                if len(node.args) != 1 or node.keywords:
                    raise self._error(node, f"{name} takes one argument")
                return _operation(name, self._graph(node.args[0]))
            case ast.Call(func=ast.Name(name)) if near := get_close_matches(name, FUNCTIONS):
                known = f"the functions are {', '.join(FUNCTIONS)}"
                raise self._error(node.func, f"{known}; did you mean {near[0]}?")
        raise self._error(node, f"this is not supported; {_GRAMMAR}")

    def statement(self, node: ast.stmt) -> Statement:
        self._inputs, self._operations = [], 0
        match node:
            case ast.Assign(targets=[ast.Name() as name], value=value):
                target: str | None = self._name(name)
            case ast.Expr(value=value):
                target = None
            case _:
                raise self._error(node, "a statement is NAME = EXPRESSION")
        graph = self._graph(value)
        if not self._inputs:
            raise self._error(value, "it uses no column, so it has no shape")
        return Statement(target, graph, tuple(self._inputs))


def parse(text: str) -> list[Statement]:
    """Statements are separated by `;` or by lines."""
    if len(text) > MAX_CHARACTERS:
        raise UsageError(
            f"the expression has {len(text):,} characters", f"the limit is {MAX_CHARACTERS:,}"
        )
    indent = len(text) - len(text.lstrip(" "))
    text = "\n".join(line.lstrip() for line in text.splitlines())
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body
    except SyntaxError as error:
        line = error.lineno or 1
        character = (error.offset or len(text) + 1) + (indent if line == 1 else 0)
        raise UsageError(f"at {_place(text, line, character)} of `{text}`: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise UsageError("the expression is nested too deeply, or is not text") from None
    if not body:
        raise UsageError("the expression is empty", "give one such as 'y = relu(a + b)'")
    return list(map(_Parser(text, indent).statement, body))
