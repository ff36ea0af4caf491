"""Parses `y = relu(a + b) * 0.5` or `gap < 20` into a tree. The text is never executed."""

import ast
import operator
import warnings
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from seqtool.errors import UsageError
from seqtool.kernels.graph import DEFAULT_ALPHAS, FUNCTIONS, Constant, Node
from seqtool.kernels.reference import run_graph

MAX_CHARACTERS = 10_000
MAX_OPERATIONS = 200
REDUCTIONS = ("sum", "mean", "max", "min", "len", "first", "last", "argmax")
SOFTMAXES = ("softmax", "log_softmax")
# These give one value for a list of values.
COLLAPSING = (*REDUCTIONS, "index", "entropy", "gather")
# The operations under which integers stay integers, as Python does them.
EXACT: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "abs": abs,
    "relu": lambda x: x * (x > 0),
    "identity": lambda x: x,
    "maximum": lambda a, b: a * (a >= b) + b * (a < b),
    "minimum": lambda a, b: a * (a <= b) + b * (a > b),
}
# NumPy and Arrow both have functions with these names.
COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
# Each function's parameters. Those after the first may be given by name.
_CALLS = {
    **dict.fromkeys(FUNCTIONS, ("x",)),
    **dict.fromkeys(DEFAULT_ALPHAS, ("x", "alpha")),
    "clip": ("x", "min", "max"),
    **dict.fromkeys((*REDUCTIONS, "cumsum", *SOFTMAXES, "entropy"), ("x", "axis")),
    "gather": ("x", "ids"),
}
_TRUTHS = {"True": 1, "true": 1, "False": 0, "false": 0}
_GRAMMAR = (
    'use + - * /, comparisons, and, or, not, numbers, column names, col("any name"), x[i], x[a:b], '
    + "x.field and "
    + ", ".join(_CALLS)
)


class Expression(NamedTuple):
    """A node of the tree. Its `value` is the column's name for "column" and "is_null", the literal
    for "integer", "float" and "text", the stride for "slice", and -1 for a call with that axis."""

    op: str
    operands: tuple["Expression", ...] = ()
    value: Any = None
    path: tuple[str, ...] = ()  # The record fields that follow a column's name: `words.start`.

    @property
    def is_number(self) -> bool:
        return self.op in ("integer", "float")

    @property
    def is_literal(self) -> bool:
        return self.is_number or self.op in ("text", "omitted")

    @property
    def removes_steps(self) -> bool:
        return self.op == "index" or (self.op in REDUCTIONS and self.value is None)

    def parts(self) -> Iterator["Expression"]:
        yield self
        for operand in self.operands:
            yield from operand.parts()

    def names(self, ops: tuple[str, ...] = ("column", "is_null")) -> list[str]:
        """Returns the names of the columns that the expression reads."""
        return list(dict.fromkeys(part.value for part in self.parts() if part.op in ops))

    def constant(self) -> Node:
        """Returns this number as a graph node."""
        return Node("constant", (), Constant(self.value))


_OMITTED = Expression("omitted")


class Statement(NamedTuple):
    target: str | None  # None for a bare expression.
    expression: Expression


def _place(text: str, line: int, character: int) -> str:
    return f"line {line}, character {character}" if "\n" in text else f"character {character}"


def _operation(op: str, *operands: Expression) -> Expression:
    """Builds an operation's node. Constants are folded: exactly if possible, else in float64."""
    if not all(operand.is_number for operand in operands):
        return Expression(op, operands)
    value = np.zeros(1)
    with np.errstate(all="ignore"):
        run_graph(Node(op, tuple(operand.constant() for operand in operands)), value, value)
    are_whole = all(operand.op == "integer" for operand in operands)
    # No integer is -0.
    if are_whole and op in EXACT and np.isfinite(value[0]) and value[0].hex() != (-0.0).hex():
        return Expression("integer", (), EXACT[op](*(operand.value for operand in operands)))
    return Expression("float", (), Constant(value[0]))


def joined(op: str, operands: list[Expression]) -> Expression:
    """Joins conditions with `op`, which is "and" or "or"."""
    return operands[0] if len(operands) == 1 else Expression(op, tuple(operands))


def _negated(condition: Expression, test: ast.cmpop) -> Expression:
    return Expression("not", (condition,)) if isinstance(test, ast.IsNot | ast.NotIn) else condition


class _Parser:
    def __init__(self, text: str, indent: int) -> None:
        self._text, self._indent = text, indent
        self._operations = 0

    def _error(self, node: ast.expr | ast.stmt, cause: str) -> UsageError:
        before = self._text.split("\n")[node.lineno - 1].encode()[: node.col_offset].decode()
        character = len(before) + 1 + (self._indent if node.lineno == 1 else 0)
        piece = ast.get_source_segment(self._text, node) or ""
        piece = piece if len(piece) <= 40 else piece[:39] + "…"
        return UsageError(f"at {_place(self._text, node.lineno, character)}, `{piece}`: {cause}")

    def _name(self, node: ast.Name) -> str:
        # `ast` rewrites some letters, such as µ, which would then name no column.
        return ast.get_source_segment(self._text, node) or node.id

    def _comparison_side(self, node: ast.expr) -> Expression:
        """Parses one side of a comparison, the only place that allows text, true and false."""
        match node:
            case ast.Constant(value=str() as text):
                return Expression("text", (), text)
            case ast.Constant(value=None) | ast.Name("null"):
                raise self._error(node, "nothing equals a null; write `NAME is None`")
            case ast.Constant() | ast.Name() if ast.unparse(node) in _TRUTHS:
                return Expression("integer", (), _TRUTHS[ast.unparse(node)])
        return self._tree(node)

    def _comparison(self, left: ast.expr, test: ast.cmpop, right: ast.expr) -> Expression:
        first = self._comparison_side(left)

        def against(op: str, node: ast.expr) -> Expression:
            second = self._comparison_side(node)
            if first.is_literal and second.is_literal:
                raise self._error(left, "it is compared with no column; a name takes no quotes")
            return Expression(op, (first, second))

        match test, right:
            case ast.Is() | ast.IsNot(), ast.Constant(None) | ast.Name("null"):
                if first.op != "column":
                    raise self._error(left, "only a column can be tested for None")
                return _negated(first._replace(op="is_null"), test)
            case ast.In() | ast.NotIn(), ast.Tuple(choices) | ast.List(choices) if choices:
                return _negated(joined("or", [against("equal", each) for each in choices]), test)
            case _ if type(test) in COMPARISONS:
                return against(COMPARISONS[type(test)], right)
        raise self._error(right, '`is` takes None, and `in` a list such as ["a", "b"]')

    def _optional(self, node: ast.expr | None) -> Expression:
        if node is None or (isinstance(node, ast.Constant) and node.value is None):
            return _OMITTED
        return self._tree(node)

    def _arguments(self, node: ast.Call, name: str) -> list[Expression]:
        parameters = _CALLS[name]
        given = dict(zip(parameters, node.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        is_valid = len(given) == len(node.args) + len(node.keywords) and given.keys() <= {
            *parameters
        }
        if not is_valid or not node.args or (len(node.args) > 1 and "axis" in parameters):
            usage = ", ".join(parameters).replace(", axis", f") or {name}(x, axis=-1")
            raise self._error(node, f"write {name}({usage})")
        return [self._tree(node.args[0]), *(self._optional(given.get(x)) for x in parameters[1:])]

    def _clip(self, node: ast.Call, x: Expression, low: Expression, high: Expression) -> Expression:
        if low == high == _OMITTED:
            raise self._error(node, "write clip(x, min, max), where one bound may be None")
        if low.is_number and high.is_number and low.value > high.value:
            raise self._error(node, "the lower bound is above the upper bound")
        x = x if low == _OMITTED else _operation("maximum", x, low)
        return x if high == _OMITTED else _operation("minimum", x, high)

    def _call(self, node: ast.Call, name: str) -> Expression:
        x, *others = self._arguments(node, name)
        if name in FUNCTIONS:
            return _operation(name, x)
        if name == "clip":
            return self._clip(node, x, *others)
        [second] = others
        if name in DEFAULT_ALPHAS:
            if not (second.is_number or second == _OMITTED):
                raise self._error(node, "alpha must be a number")
            alpha = second.value if second.is_number else DEFAULT_ALPHAS[name]
            return _operation(name, x, Expression("float", (), Constant(alpha)))
        if x.is_number:
            raise self._error(node, f"{name} takes a sequence")
        if name == "gather":
            if second == _OMITTED:
                raise self._error(node, "write gather(x, ids)")
            return Expression(name, (x, second))
        if second != _OMITTED and (second.op, second.value) != ("integer", -1):
            raise self._error(node, "the only axis to give is -1, for each frame")
        if name == "entropy" and x.op == "softmax":
            x = x._replace(op="log_softmax")  # Its softmax is those very probabilities.
        return Expression(name, (x,), second.value)

    def _subscript(self, node: ast.Subscript) -> Expression:
        x, key = self._tree(node.value), node.slice
        if x.is_number:
            raise self._error(node, "only a sequence has steps")
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            return self._field(node, x, key.value)
        if isinstance(key, ast.Tuple):
            raise self._error(key, "brackets choose steps; gather(x, 0) is class 0 of each frame")
        if not isinstance(key, ast.Slice):
            return Expression("index", (x, self._tree(key)))
        start, stop, stride = map(self._optional, (key.lower, key.upper, key.step))
        if stride != _OMITTED and (stride.op != "integer" or not stride.value):
            raise self._error(key, "a slice's stride must be a whole number other than 0")
        return Expression("slice", (x, start, stop), stride.value or 1)

    def _field(self, node: ast.expr, records: Expression, name: str) -> Expression:
        """`words[0].start` is read as `words.start[0]`, so only columns have fields."""
        if records.op == "column":
            return records._replace(path=(*records.path, name))
        if records.op not in ("index", "slice", "first", "last"):
            raise self._error(node, "only a column of records has fields")
        inner, *others = records.operands
        return records._replace(operands=(self._field(node, inner, name), *others))

    def _condition(self, node: ast.expr) -> Expression:
        if (operand := self._tree(node)).is_number:
            raise self._error(node, "a number is not true or false")
        return operand

    def _tree(self, node: ast.expr) -> Expression:
        if not isinstance(node, ast.Name | ast.Constant):
            self._operations += 1
        if self._operations > MAX_OPERATIONS:
            advice = "split it, as in `t = a + b; y = t * c`"
            raise self._error(node, f"a statement may have {MAX_OPERATIONS} operations; {advice}")
        match node:
            case ast.Name():
                return Expression("column", (), self._name(node))
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if abs(number) > float(np.finfo(float).max):
                    raise self._error(node, "the number is too large")
                if isinstance(number, int):
                    return Expression("integer", (), number)
                return Expression("float", (), Constant(number))
            case ast.UnaryOp(op=ast.UAdd()):
                return self._tree(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return _operation("mul", self._tree(node.operand), Expression("integer", (), -1))
            case ast.UnaryOp(op=ast.Not()):
                return Expression("not", (self._condition(node.operand),))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                operands = self._tree(node.left), self._tree(node.right)
                return _operation(_OPERATORS[type(node.op)], *operands)
            case ast.BoolOp():
                op = "and" if isinstance(node.op, ast.And) else "or"
                return joined(op, list(map(self._condition, node.values)))
            case ast.Compare():
                links = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
                return joined("and", [self._comparison(a, test, b) for (a, b), test in links])
            case ast.Subscript():
                return self._subscript(node)
            case ast.Attribute():
                name = (ast.get_source_segment(self._text, node) or "").rpartition(".")[2].strip()
                return self._field(node, self._tree(node.value), name)
            case ast.Call(func=ast.Name("col"), args=[ast.Constant(str() as name)], keywords=[]):
                return Expression("column", (), name)
            case ast.Call(func=ast.Name(name)) if name in _CALLS:
                return self._call(node, name)
            case ast.Call(func=ast.Name(name)) if near := get_close_matches(name, _CALLS):
                known = f"the functions are {', '.join(_CALLS)}"
                raise self._error(node.func, f"{known}; did you mean {near[0]}?")
        raise self._error(node, f"this is not supported; {_GRAMMAR}")

    def statement(self, node: ast.stmt) -> Statement:
        self._operations = 0
        match node:
            case ast.Assign(targets=[ast.Name() as name], value=value):
                target: str | None = self._name(name)
            case ast.Expr(value=value):
                target = None
            case _:
                raise self._error(node, "a statement is NAME = EXPRESSION")
        expression = self._tree(value)
        if not expression.names():
            raise self._error(value, "it uses no column, so it has no shape")
        return Statement(target, expression)


def _syntax_trees(text: str, mode: str) -> tuple[Any, _Parser]:
    if len(text) > MAX_CHARACTERS:
        raise UsageError(
            f"the expression has {len(text):,} characters", f"the limit is {MAX_CHARACTERS:,}"
        )
    indent = len(text) - len(text.lstrip(" "))
    text = "\n".join(line.lstrip() for line in text.splitlines())
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode=mode).body, _Parser(text, indent)  # type: ignore[attr-defined]
    except SyntaxError as error:
        line = error.lineno or 1
        character = (error.offset or len(text) + 1) + (indent if line == 1 else 0)
        raise UsageError(f"at {_place(text, line, character)} of `{text}`: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise UsageError("the expression is nested too deeply, or is not text") from None


def parse(text: str) -> list[Statement]:
    """Statements are separated by `;` or by lines."""
    body, parser = _syntax_trees(text, "exec")
    if not body:
        raise UsageError("the expression is empty", "give one such as 'y = relu(a + b)'")
    return list(map(parser.statement, body))


def parse_condition(text: str) -> Expression:
    try:
        body, parser = _syntax_trees(text, "eval")
    except UsageError as error:
        example = """a condition is like 'gap < 20 and speaker == "ann"'"""
        raise UsageError(error.reason, error.remedy or example) from None
    return parser.statement(ast.copy_location(ast.Expr(body), body)).expression
