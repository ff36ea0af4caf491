"""Reads vocabularies as their toolkits ship them, and lists of replacements."""

import os

from seqtool.errors import DataError, errors_from
from seqtool.formats.model_files.vocabulary_files import read_token_list, text_of, vocabulary_files
from seqtool.storage.side_inputs import SideInput
from seqtool.text.vocabulary.replacements import Replacements
from seqtool.text.vocabulary.vocabulary import Vocabulary


def read_vocabulary(
    path: str | os.PathLike[str],
    blank: int | None = None,
    delimiter: str | None = None,
    *,
    classes: int | None = None,
    units: str | None = None,
    language: str | None = None,
) -> Vocabulary:
    """Reads a vocabulary from its file or from a model's folder. `classes` is the model's number of
    classes, which shows whether the file leaves out tokens such as the blank."""
    file, *others = vocabulary_files(path)
    listing = read_token_list(file, tuple(others), language)
    with errors_from(file.name):
        return Vocabulary.listed(listing, classes, blank, delimiter, units, language)


def read_replacements(file: SideInput) -> Replacements:
    spoken: dict[str, str] = {}
    with errors_from(file.name):
        for number, line in enumerate(text_of(file).split("\n"), 1):
            if not line.strip():
                continue
            written, tab, said = line.partition("\t")
            written, said = written.strip(), said.strip()
            if not (written and tab) or "\t" in said:
                raise DataError(f"line {number} is not a written word, a tab, and what is spoken")
            if spoken.setdefault(written, said) != said:
                raise DataError(f"line {number} gives {written!r} a second reading", "keep one")
    return Replacements(spoken)
