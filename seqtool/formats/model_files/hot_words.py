"""Reads a list of hot words: phrases that the beam search favours."""

import math
import re

from seqtool.errors import DataError, errors_from
from seqtool.formats.model_files.language_models import MOST_WEIGHT
from seqtool.formats.model_files.vocabulary_files import text_of
from seqtool.storage.side_inputs import SideInput

HOT_WEIGHT = 10.0
# A line with such punctuation, or a number at its end, may be a list or a phrase with a weight.
_NOT_ONE_PHRASE = re.compile(r"[,;:=_#/{\[\u3001\uff0c\uff1b]|^[-*\u2022]\s|\s[-+]?[\d.]+$")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _hot_line(number: int, line: str) -> tuple[str, float]:
    phrase, _, given = line.partition("\t")
    if not given:
        if _NOT_ONE_PHRASE.search(phrase):
            raise DataError(
                f"line {number}: {phrase[:60]!r} may be more than one phrase",
                "write one phrase on each line, with a tab before any weight; if this is one "
                f"phrase, add a tab and its weight, such as {HOT_WEIGHT:.0f}",
            )
        return phrase, HOT_WEIGHT
    if not abs(weight := _number(given)) <= MOST_WEIGHT:
        raise DataError(
            f"line {number}: {given.strip()!r} is not a weight",
            f"write a phrase, and perhaps a tab and a number of up to {MOST_WEIGHT:.0f}",
        )
    return phrase.strip(), weight


def read_hot_words(file: SideInput) -> dict[int, tuple[str, float]]:
    """Maps each line number to the phrase and the weight on that line."""
    lines = enumerate(map(str.strip, text_of(file).split("\n")), 1)
    with errors_from(file.name):
        return {n: _hot_line(n, line) for n, line in lines if line and not line.startswith("#")}
