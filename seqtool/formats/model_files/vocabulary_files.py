"""Finds the files that make up a vocabulary, and reads the token list from them."""

import io
import json
import os
import re
from contextlib import suppress
from typing import Any

from seqtool.errors import DataError, SeqtoolError, errors_from, quoted_list
from seqtool.formats.model_files.vocabulary_json import token_list_of_json
from seqtool.formats.model_files.vocabulary_lines import token_list_of_lines
from seqtool.storage import locate
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import SideInput
from seqtool.text.vocabulary.subwords import Tokenizer
from seqtool.text.vocabulary.token_list import TokenList

MAX_BYTES = 64_000_000
_HUGGING_FACE = ("vocab.json", "tokenizer.json")
_SIBLING_FILES = (
    "tokenizer.json",
    "added_tokens.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "config.json",
)
_NUMBERED = ("tokens.txt", "units.txt")
# The token lists to look for in a folder, best first. Without one, a SentencePiece model is used.
_LISTS = (
    *_HUGGING_FACE,
    *_NUMBERED,
    "alphabet.json",
    "alphabet.txt",
    "dict.ltr.txt",
)


def _sibling_names(file: Location) -> list[str]:
    # The user may have permission to read that one file only.
    with suppress(SeqtoolError, PermissionError):
        return file.parent.names_inside() or []
    return []


def _choose_files(path: str, names: list[str]) -> list[str]:
    """The names of the folder's token list and its SentencePiece model, or of the one it has."""
    # icefall keeps both the model that it trained and a copy of it, named bpe.model.
    models = ["bpe.model"] if "bpe.model" in names else [n for n in names if n.endswith(".model")]
    if len(models) > 1:
        raise DataError(f"it has the tokenizers {quoted_list(models)}", "give one", path)
    if found := [name for name in _LISTS if name in names][:1] + models:
        return found
    reason = f"it has none of {quoted_list(_LISTS)}, and no SentencePiece model"
    raise DataError(reason, "give the vocabulary's file", path)


def vocabulary_files(given: str | os.PathLike[str]) -> list[SideInput]:
    """Reads the file that lists the tokens, followed by the files that belong with it."""
    folder = location = locate(given)
    if (names := folder.names_inside()) is not None:
        chosen = _choose_files(folder.name, names)
    else:
        file, folder = SideInput.read(location, MAX_BYTES), location.parent
        chosen = [_name(file)]
        is_model = chosen[0].endswith(".model")
        names = _sibling_names(location) if is_model or chosen[0] in _HUGGING_FACE else []
        if not names:
            return [file]
        # ESPnet and WeNet number the classes in a separate list, not as SentencePiece does.
        chosen = [name for name in _NUMBERED if name in names and is_model][:1] + chosen
    if chosen[0] in _HUGGING_FACE:
        chosen += [name for name in _SIBLING_FILES if name in names and name not in chosen]
    return [SideInput.read(folder.child(name), MAX_BYTES) for name in chosen]


def _name(file: SideInput) -> str:
    return os.path.basename(file.name)


def text_of(file: SideInput) -> str:
    try:
        return io.StringIO(file.content.decode("utf-8-sig"), newline=None).read()
    except UnicodeDecodeError:
        raise DataError("it is not text in UTF-8", "save it in that encoding", file.name) from None


def json_of(file: SideInput) -> Any:
    try:
        return json.loads(text_of(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"it cannot be read as JSON: {error}", "", file.name) from None


def is_sentencepiece(file: SideInput) -> bool:
    """Goes by the extension or by the protobuf's first bytes, since NeMo names the file by a hash.
    The first field of such a model is a piece, whose first field is its text."""
    return _name(file).endswith(".model") or bool(re.match(rb"(?s)\n.\n.*?\x15", file.content[:99]))


def _tokenizer(file: SideInput, entries: Any) -> Tokenizer | None:
    if is_sentencepiece(file):
        return Tokenizer(file.content)
    is_whole = isinstance(entries, dict) and isinstance(entries.get("added_tokens"), list)
    return Tokenizer(text_of(file)) if is_whole else None


def read_token_list(
    file: SideInput, others: tuple[SideInput, ...], language: str | None
) -> TokenList:
    with errors_from(file.name):
        if is_sentencepiece(file):
            tokenizer = Tokenizer(file.content)
            return TokenList(
                tokenizer.sentencepiece_tokens(), tokenizer=tokenizer, is_sentencepiece=True
            )
        name, text, entries = _name(file), text_of(file), None
        siblings = {
            _name(other): json_of(other) for other in others if _name(other) in _SIBLING_FILES
        }
        if name.lower().endswith(".json") or re.match(r'\s*[{\[]\s*"[^"]', text):
            entries = json_of(file)
            try:
                found = token_list_of_json(entries, siblings, language)
            except (AttributeError, KeyError, TypeError) as error:
                reason = f"it or a file beside it is not as Hugging Face writes them ({error!r})"
                raise DataError(reason, "give a copy of the vocabulary by another name") from None
        else:
            found = token_list_of_lines(text, name)
        tokenizers = [_tokenizer(other, siblings.get(_name(other))) for other in others]
        tokenizers = [_tokenizer(file, entries), *reversed(tokenizers)]
        return found._replace(tokenizer=next(filter(None, tokenizers), None))
