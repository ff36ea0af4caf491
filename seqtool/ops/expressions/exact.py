"""Exact operations, which run on the host: integer arithmetic, comparisons and logic."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, has_wrapped, to_host
from seqtool.arrow import buffers
from seqtool.errors import DataError, Fault, UsageError
from seqtool.ops.expressions.parser import EXACT
from seqtool.ops.expressions.terms import Term, all_valid, broadcast

Operand = Term | int | float | str
OVERFLOW_REMEDY = "to compute in float64, multiply the column by 1.0 first"


def _broadcast_values(operands: Sequence[Operand]) -> tuple[Term, list[Any]]:
    """Returns a term with the result's shape and nulls, and the operands' values in that shape."""
    template, terms = broadcast([each for each in operands if isinstance(each, Term)])
    term_values = iter(term.values if term.kind == "O" else to_host(term.values) for term in terms)
    values = [next(term_values) if isinstance(each, Term) else each for each in operands]
    return template._replace(valid=all_valid(term.valid for term in terms)), values


def _integer_type(values: Sequence[Array | int]) -> np.dtype[Any]:
    for number in values:
        if isinstance(number, int) and not -(2**63) <= number < 2**64:
            raise UsageError(f"{number} does not fit 64 bits", f"to round, write {number:.1e}")
    is_unsigned = any(x >= 2**63 if isinstance(x, int) else x.dtype == np.uint64 for x in values)
    return np.dtype(np.uint64 if is_unsigned else np.int64)


def _may_overflow(op: str, values: Sequence[Array | int], dtype: np.dtype[Any]) -> bool:
    """Tries only the operands' extremes: each operation has its extremes there, or at 0."""
    ends = [[x] if isinstance(x, int) else [int(x.min()), int(x.max())] for x in values]
    limits = np.iinfo(dtype)
    return not all(limits.min <= EXACT[op](*corner) <= limits.max for corner in product(*ends))


def integer_operation(op: str, operands: Sequence[Operand]) -> Term:
    """Computes in int64, or uint64 if an operand needs it. An overflow makes a bad row."""
    template, values = _broadcast_values(operands)
    dtype = _integer_type(values)
    wrapped = [np.array(x % 2**64, np.uint64) if isinstance(x, int) else x for x in values]
    wrapped = [x.astype(dtype, copy=False) for x in wrapped]
    if op in ("maximum", "minimum"):  # A negative number is no longer the smaller once it wraps.
        is_first = np.greater if op == "maximum" else np.less
        result = np.where(is_first(*values), *wrapped)
    else:
        result = EXACT[op](*wrapped)
    if len(result) and _may_overflow(op, values, dtype):
        rounded = EXACT[op](*(np.asarray(x, np.float64) for x in values))
        is_wrong = has_wrapped(result, rounded)

        def fault(at: int) -> Fault:
            true = EXACT[op](*(x if isinstance(x, int) else int(x[at]) for x in values))
            return Fault(f"the result {true} does not fit {dtype}", OVERFLOW_REMEDY)

        is_wrong &= True if template.valid is None else template.valid
        template.refuse(len(template.levels), np.flatnonzero(is_wrong), fault)
    return template.with_values(result, template.valid)


def _comparable_constant(number: Any, other: Any) -> Any:
    """Converts a constant for comparison with the array `other`. It is rounded to `other`'s float
    type, unless that would make it infinite."""
    if not isinstance(number, int | float) or other.dtype.kind == "b":
        return number if isinstance(number, np.ndarray) else np.float64(number)
    if other.dtype.kind != "f":
        is_whole = float(number).is_integer()
        return int(number) if is_whole else float(number)
    fits = abs(number) <= float(np.finfo(other.dtype).max)
    return other.dtype.type(number) if fits else np.float64(number)


def _to_arrow(value: Any, other: Any) -> Any:
    if isinstance(value, str):
        text = buffers.from_texts([value])
        is_time = isinstance(other, pa.Array) and pa.types.is_temporal(other.type)
        return (text.cast(other.type) if is_time else text)[0]
    if isinstance(value, int | float):
        return buffers.from_numpy(np.array([value]))[0]
    return buffers.from_numpy(value) if isinstance(value, np.ndarray) else value


def _described(operand: Operand) -> str:
    if not isinstance(operand, Term):
        return f"the text {operand!r}" if isinstance(operand, str) else f"the number {operand}"
    return (
        f"{operand.name!r} ({operand.values.type if operand.kind == 'O' else operand.values.dtype})"
    )


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, pa.Array) and buffers.is_string(value.type))


def _arrays(template: Term, values: list[Any]) -> list[pa.Array]:
    """Converts the values to Arrow arrays, repeating constants and adding the result's nulls."""
    count, arrays = len(template.values), []
    rows = buffers.from_numpy(np.arange(count), template.valid)
    for value in values:
        side = _to_arrow(value, None)
        whole = pa.repeat(side, count) if isinstance(side, pa.Scalar) else side
        arrays.append(whole if template.valid is None else buffers.take(whole, rows))
    return arrays


def _order(op: str, template: Term, operands: Sequence[Operand], values: list[Any]) -> Array | None:
    """Compares ordered categories, or texts that may be numbers or dates. Returns a negative, zero
    or positive number per pair, or None if the values can be compared as they are."""
    is_equality, are_texts = op in ("equal", "not_equal"), all(map(_is_text, values))
    ordered = [
        x for x in operands if isinstance(x, Term) and x.order is not None and not is_equality
    ]
    constants = [index for index, value in enumerate(values) if isinstance(value, str)]
    if not ordered and not (are_texts and (constants or not is_equality)):
        return None
    from seqtool.ops.expressions import ordering  # Its imports are slow.

    if ordered:
        left, right = (ordering.ranks(ordered[0], side) for side in _arrays(template, values))
        return np.asarray(buffers.to_numpy(left) - buffers.to_numpy(right))
    # A constant shows what the texts mean. `== "007"` compares ids, so only dates count there.
    pattern = ordering.ISO_DATE if is_equality else f"{ordering.DATE}|{ordering.NUMBER}"
    if constants and not ordering.matches(buffers.from_texts([values[constants[0]]]), pattern)[0]:
        return None
    if all(ordering.are_days(buffers.from_texts([x]) if isinstance(x, str) else x) for x in values):
        return None
    sides = [side.cast(pa.large_string()) for side in _arrays(template, values)]
    return ordering.compare_by_meaning(template, sides[0], sides[1], is_equality)


def comparison(op: str, left: Operand, right: Operand) -> Term:
    template, (a, b) = _broadcast_values([left, right])
    if any(isinstance(each, Term) and each.has_unknown_type for each in (left, right)):
        return template.with_values(np.zeros(len(template.values), bool), template.valid)
    if (order := _order(op, template, (left, right), [a, b])) is not None:
        return template.with_values(getattr(np, op)(order, 0), template.valid)
    if not any(isinstance(each, str | pa.Array) for each in (a, b)):
        a, b = (
            x if isinstance(x, np.ndarray) else _comparable_constant(x, y)
            for x, y in ((a, b), (b, a))
        )
        return template.with_values(getattr(np, op)(a, b), template.valid)
    import pyarrow.compute as pc  # Its import is slow.

    try:
        holds = pc.call_function(op, [_to_arrow(a, b), _to_arrow(b, a)])
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError, pa.ArrowInvalid):
        reason = f"{_described(left)} cannot be compared with {_described(right)}"
        is_time = template.kind == "O" and pa.types.is_timestamp(template.values.type)
        remedy = 'write "2024-06-01T12:00", followed by Z if the column has a time zone'
        raise DataError(reason, remedy if is_time else "") from None
    return template.with_values(buffers.to_numpy(holds), template.valid)


def logic(op: str, operands: Sequence[Term]) -> Term:
    """As in SQL: `null and false` is false, `null or true` is true, and otherwise a null stays."""
    for term in operands:
        if term.kind != "b" and not term.has_unknown_type:
            remedy = "compare it with something, as in `x != 0`"
            raise UsageError(f"`{op}` takes true or false, not {_described(term)}", remedy)
    template, terms = broadcast(operands)
    if op == "not":
        return template.with_values(template.values == 0, template.valid)
    settles = op == "or"
    is_settled = np.zeros(len(template.values), bool)
    for term in terms:
        is_settled |= (term.values == settles) & (True if term.valid is None else term.valid)
    valid = all_valid(term.valid for term in terms)
    return template.with_values(
        is_settled == settles, None if valid is None else valid | is_settled
    )
