"""Reads language models, with the folders that Hugging Face keeps them in, and hot words."""

import bz2
import gzip
import lzma
import math
import os
import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from itertools import chain
from typing import Any

from seqtool.errors import DataError, damaged, first_line, listing, naming
from seqtool.formats import compression_of
from seqtool.formats.files import as_given, display_name
from seqtool.formats.mapped_inputs import MappedInput
from seqtool.formats.side_inputs import SideInput
from seqtool.formats.text.foreign import refuse_foreign
from seqtool.formats.vocabulary.files import MAX_BYTES, folder_at, json_of, text_of
from seqtool.kernels.beam.contract import Weights
from seqtool.kernels.beam.models import KENLM_MAGIC, NgramModel

HOT_WEIGHT = 10.0
# Sums of larger weights would drown the digits of the other scores.
MOST_WEIGHT = 1e6
_MODEL_ENDINGS = (".arpa", ".arpa.gz", ".bin", ".binary")
_BESIDE = {"lm weights": "attrs.json", "lm words": "unigrams.txt"}
_MOST_LIST_BYTES = 8 * MAX_BYTES
_STREAMS: dict[str | None, Callable[[Any], Any]] = {
    None: nullcontext,
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
}
_MOST_COMPRESSION = 1000
_PART_BYTES = 1 << 16
# How a text in UTF-16 or UTF-32 starts, and a Git LFS pointer.
_NO_ARPA = re.compile(
    rb"\xff\xfe|(\0\0)?\xfe\xff|([ -~]\0){4}|(\0[ -~]){4}|version https://git-lfs"
)
_ONE_A_LINE = "write one phrase on each line"
_IF_MEANT = f"; if this is one phrase, add a tab and its weight, such as {HOT_WEIGHT:.0f}"
# Lines without a weight that are unlikely to be meant as one phrase: the cause, and the advice.
_NO_PHRASES = [
    (re.compile(pattern), cause, remedy)
    for pattern, cause, remedy in (
        (r"""^(\{|\[\s*(["'{\[\]]|$))""", "looks like JSON", _ONE_A_LINE),
        (r"^(//|;)|\s(#|//)", "looks like a comment", "put it on a line that starts with #"),
        (r"^[-*\u2022]\s", "starts with a bullet", "take that off"),
        (
            r"(\s|\D[,;:=])[-+/:]?\d*[.,]?\d+/?$",
            "ends in a number",
            "if that is its weight, put a tab before it",
        ),
        (r"[;\u3001\uff0c\uff1b]|(?<!\d),|,(?!\d)", "has a comma or semicolon", _ONE_A_LINE),
        (r"_", "has an underscore", _ONE_A_LINE + ", with spaces between its words"),
    )
]


def model_files(given: str | os.PathLike[str]) -> Mapping[str, SideInput]:
    """The model as "lm" and, from a folder, perhaps "lm weights" and "lm words"."""
    path = as_given(os.fspath(given))
    folder = folder_at(path, parent=False)
    if folder is None:
        return {"lm": MappedInput.map(path)}
    names, path_of = folder
    if "language_model" in names:
        return model_files(path_of("language_model/"))
    # A recogniser's own weights may be a .bin too.
    models = [
        n for n in names if n.endswith(_MODEL_ENDINGS) and not n.startswith((".", "pytorch_"))
    ]
    if len(models) != 1:
        found = f"the models {listing(models)}" if models else "no language model"
        raise DataError(f"it has {found}", "give a model's file", display_name(path))
    beside = {key: path_of(name) for key, name in _BESIDE.items() if name in names}
    files = {key: SideInput.read(path, _MOST_LIST_BYTES) for key, path in beside.items()}
    return {"lm": MappedInput.map(path_of(models[0])), **files}


def model_in(file: MappedInput) -> NgramModel:
    with file.open() as raw:
        start = raw.read(len(KENLM_MAGIC))
    with naming(display_name(file.path)):
        if start.startswith(KENLM_MAGIC):
            return NgramModel.from_kenlm(file.content)
        if (compression := compression_of(start)) not in _STREAMS:
            raise DataError(f"it is compressed with {compression}", "decompress it first")
        most_bytes = len(file.content) * (_MOST_COMPRESSION if compression else 1)
        try:
            with file.open() as raw, _STREAMS[compression](raw) as text:
                parts = iter(lambda: text.read(_PART_BYTES), b"")
                if (first := next(parts, b"")).startswith(KENLM_MAGIC):
                    raise DataError("it is a binary model, and compressed", "decompress it first")
                if _NO_ARPA.match(first):
                    refuse_foreign(first)
                return NgramModel.from_arpa(chain([first], parts), most_bytes)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise damaged(first_line(str(error))) from None


def weights_in(file: SideInput) -> Weights:
    """From the attrs.json that pyctcdecode writes."""
    entries, usual = json_of(file), Weights()
    with naming(display_name(file.path)):
        if not isinstance(entries, dict):
            raise DataError("it is not a JSON object")

        def number(name: str, default: float, least: float, most: float) -> float:
            value = entries.get(name, default)
            if type(value) not in (int, float) or not least <= value <= most:
                raise DataError(f"{name} must be from {least:.0f} to {most:.0f}, not {value!r}")
            return float(value)

        has_borders = entries.get("score_boundary", usual.has_borders)
        if not isinstance(has_borders, bool):
            raise DataError(f"score_boundary must be true or false, not {has_borders!r}")
        return Weights(
            number("alpha", usual.alpha, 0, MOST_WEIGHT),
            number("beta", usual.beta, -MOST_WEIGHT, MOST_WEIGHT),
            number("unk_score_offset", usual.unknown, -MOST_WEIGHT, 0),
            has_borders,
        )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _hot_line(number: int, line: str) -> tuple[str, float]:
    phrase, _, given = line.partition("\t")
    if not given:
        for pattern, cause, remedy in _NO_PHRASES:
            if pattern.search(phrase):
                raise DataError(f"line {number}: {phrase[:60]!r} {cause}", remedy + _IF_MEANT)
        return phrase, HOT_WEIGHT
    if not abs(weight := _number(given)) <= MOST_WEIGHT:
        raise DataError(
            f"line {number}: {given.strip()!r} is not a weight",
            f"write a phrase, and perhaps a tab and a number of up to {MOST_WEIGHT:.0f}",
        )
    return phrase.strip(), weight


def hot_lines_in(file: SideInput) -> dict[int, tuple[str, float]]:
    """By line number, a phrase and its weight."""
    lines = enumerate(map(str.strip, text_of(file).split("\n")), 1)
    with naming(display_name(file.path)):
        return {n: _hot_line(n, line) for n, line in lines if line and not line.startswith("#")}
