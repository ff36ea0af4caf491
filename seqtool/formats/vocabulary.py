"""Reads a vocabulary: Hugging Face's vocab.json, `token id` lines, or one token a line."""

import io
import json
import os
import re

from seqtool.errors import DataError, naming
from seqtool.formats.files import display_name
from seqtool.formats.side_inputs import SideInput
from seqtool.text.vocabulary import Vocabulary, in_id_order

_MAX_BYTES = 64_000_000
# The token may be a space, which some writers leave out.
_TOKEN_AND_ID = re.compile(r"(.*?)[ \t]?([0-9]{1,18})[ \t]*")


def _from_json(text: str) -> list[str]:
    entries = json.loads(text)
    if isinstance(entries, list) and all(isinstance(token, str) for token in entries):
        return entries
    if not isinstance(entries, dict) or any(type(number) is not int for number in entries.values()):
        raise DataError(
            'it must map each token to its id, as in {"<pad>": 0, "A": 1}',
            "if it holds several such maps, save the model's own by itself",
        )
    return in_id_order(entries.items())


def _from_lines(text: str) -> list[str]:
    lines = text.rstrip("\n").split("\n")
    matches = [_TOKEN_AND_ID.fullmatch(line) for line in lines if line]
    if not all(matches) or not any(re.search(r"\S[ \t]+[0-9]", line) for line in lines):
        return lines
    tokens = in_id_order(
        [(match[1].strip(" \t") or " ", int(match[2])) for match in matches if match]
    )
    # Kaldi's and k2's disambiguation symbols come last, and are no classes of the model.
    while tokens and re.fullmatch(r"#[0-9]+", tokens[-1]):
        tokens.pop()
    return tokens


def vocabulary_file(path: str | os.PathLike[str]) -> SideInput:
    return SideInput.read(os.fspath(path), _MAX_BYTES)


def parse_vocabulary(file: SideInput, blank: int | None, delimiter: str | None) -> Vocabulary:
    name = display_name(file.path)
    with naming(name):
        try:
            text = io.StringIO(file.content.decode("utf-8-sig"), newline=None).read()
            is_json = name.lower().endswith(".json") or re.match(r'\s*[{\[]\s*"', text)
            tokens = _from_json(text) if is_json else _from_lines(text)
        except UnicodeDecodeError:
            raise DataError("it is not UTF-8", "save it in that encoding") from None
        except (json.JSONDecodeError, RecursionError) as error:
            raise DataError(f"it cannot be read as a vocabulary: {error}") from None
        return Vocabulary(tokens, blank, delimiter)


def read_vocabulary(
    path: str | os.PathLike[str], blank: int | None = None, delimiter: str | None = None
) -> Vocabulary:
    return parse_vocabulary(vocabulary_file(path), blank, delimiter)
