"""Moves the operands and results of an operation between host and device."""

from seqtool import Ragged


def arrays_of(result):
    parts = result if isinstance(result, tuple) else (result,)
    return [part.values if isinstance(part, Ragged) else part for part in parts]


def moved(cupy, ragged):
    return Ragged(cupy.asarray(ragged.values), ragged.offsets)
