"""Which files make up a vocabulary, and what they list together."""

import io
import json
import os
import re
from contextlib import suppress
from typing import Any

from seqtool.errors import DataError, SeqtoolError, naming, quoted_list
from seqtool.formats.model_files.vocabulary_json import token_list_of_json
from seqtool.formats.model_files.vocabulary_lines import token_list_of_lines
from seqtool.storage import locate
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import SideInput
from seqtool.text.vocabulary.subwords import Tokenizer
from seqtool.text.vocabulary.token_list import TokenList

MAX_BYTES = 64_000_000
_HUGGING_FACE = ("vocab.json", "tokenizer.json")
_BESIDE = (
    "tokenizer.json",
    "added_tokens.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "config.json",
)
_NUMBERED = ("tokens.txt", "units.txt")
# In a folder, in order of precedence. Failing these, its SentencePiece model is the vocabulary.
_LISTS = (
    *_HUGGING_FACE,
    *_NUMBERED,
    "alphabet.json",
    "alphabet.txt",
    "dict.ltr.txt",
)


def _names_beside(file: Location) -> list[str]:
    # The user may have permission to read that one file only.
    with suppress(SeqtoolError, PermissionError):
        return file.parent.names_inside() or []
    return []


def _in_folder(path: str, names: list[str]) -> list[str]:
    """Its list of tokens and its SentencePiece model, or one of them."""
    # icefall keeps the model that it trained beside its copy.
    models = ["bpe.model"] if "bpe.model" in names else [n for n in names if n.endswith(".model")]
    if len(models) > 1:
        raise DataError(f"it has the tokenizers {quoted_list(models)}", "give one", path)
    if found := [name for name in _LISTS if name in names][:1] + models:
        return found
    reason = f"it has none of {quoted_list(_LISTS)}, and no SentencePiece model"
    raise DataError(reason, "give the vocabulary's file", path)


def vocabulary_files(given: str | os.PathLike[str]) -> list[SideInput]:
    """The one that lists the tokens, and then those that belong with it."""
    folder = location = locate(given)
    if (names := folder.names_inside()) is not None:
        chosen = _in_folder(folder.name, names)
    else:
        file, folder = SideInput.read(location, MAX_BYTES), location.parent
        chosen = [_name(file)]
        is_model = chosen[0].endswith(".model")
        names = _names_beside(location) if is_model or chosen[0] in _HUGGING_FACE else []
        if not names:
            return [file]
        # ESPnet and WeNet number the classes in a list of their own, and not as the model does.
        chosen = [name for name in _NUMBERED if name in names and is_model][:1] + chosen
    if chosen[0] in _HUGGING_FACE:
        chosen += [name for name in _BESIDE if name in names and name not in chosen]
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


def _is_sentencepiece(file: SideInput) -> bool:
    """Its first field is a piece, whose first field is its text. NeMo names it by a hash."""
    return _name(file).endswith(".model") or bool(re.match(rb"(?s)\n.\n.*?\x15", file.content[:99]))


def _tokenizer(file: SideInput, entries: Any) -> Tokenizer | None:
    if _is_sentencepiece(file):
        return Tokenizer(file.content)
    is_whole = isinstance(entries, dict) and isinstance(entries.get("added_tokens"), list)
    return Tokenizer(text_of(file)) if is_whole else None


def token_list_in(
    file: SideInput, others: tuple[SideInput, ...], language: str | None
) -> TokenList:
    with naming(file.name):
        if _is_sentencepiece(file):
            own = Tokenizer(file.content)
            return TokenList(own.sentencepiece_tokens(), tokenizer=own, is_sentencepiece=True)
        name, text, entries = _name(file), text_of(file), None
        beside = {_name(other): json_of(other) for other in others if _name(other) in _BESIDE}
        if name.lower().endswith(".json") or re.match(r'\s*[{\[]\s*"[^"]', text):
            entries = json_of(file)
            try:
                found = token_list_of_json(entries, beside, language)
            except (AttributeError, KeyError, TypeError) as error:
                reason = f"it or a file beside it is not as Hugging Face writes them ({error!r})"
                raise DataError(reason, "give a copy of the vocabulary by another name") from None
        else:
            found = token_list_of_lines(text, name)
        tokenizers = [_tokenizer(other, beside.get(_name(other))) for other in others]
        tokenizers = [_tokenizer(file, entries), *reversed(tokenizers)]
        return found._replace(tokenizer=next(filter(None, tokenizers), None))
