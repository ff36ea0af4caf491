"""Which files make up a vocabulary, and what they list together."""

import io
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from seqtool.errors import DataError, SeqtoolError, listing, naming
from seqtool.formats.files import as_given, display_name
from seqtool.formats.remote import parse_uri
from seqtool.formats.side_inputs import SideInput
from seqtool.formats.vocabulary.json_files import listing_of_json
from seqtool.formats.vocabulary.lines import listing_of_lines
from seqtool.text.listing import Listing
from seqtool.text.subwords import Tokenizer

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
# The names in a folder, and the path of each.
_Folder: TypeAlias = tuple[list[str], Callable[[str], str]]


def folder_at(path: str, parent: bool) -> _Folder | None:
    """That folder, or the file's. None for no folder."""
    uri = parse_uri(path)
    if uri is None:
        folder = os.path.dirname(path) if parent else path
        if not os.path.isdir(folder or "."):
            return None
        return sorted(os.listdir(folder or ".")), lambda name: os.path.join(folder, name)
    from pyarrow.fs import FileSelector

    remote = uri._replace(path=uri.path.rpartition("/")[0]) if parent else uri
    if not (parent or uri.path.endswith("/")):
        return None
    with remote.reporting("read"):
        filesystem, inside = remote.locate()
        found = filesystem.get_file_info(FileSelector(inside))
    return sorted(info.base_name for info in found), lambda name: remote.child(name).whole


def _around(path: str) -> _Folder:
    # One may have leave to read that file alone.
    with suppress(SeqtoolError, PermissionError):
        return folder_at(path, parent=True) or ([], str)
    return [], str


def _in_folder(path: str, names: list[str]) -> list[str]:
    """Its list of tokens and its SentencePiece model, or one of them."""
    # icefall keeps the model that it trained beside its copy.
    models = ["bpe.model"] if "bpe.model" in names else [n for n in names if n.endswith(".model")]
    if len(models) > 1:
        raise DataError(f"it has the tokenizers {listing(models)}", "give one", path)
    if found := [name for name in _LISTS if name in names][:1] + models:
        return found
    reason = f"it has none of {listing(_LISTS)}, and no SentencePiece model"
    raise DataError(reason, "give the vocabulary's file", path)


def vocabulary_files(given: str | os.PathLike[str]) -> list[SideInput]:
    """The one that lists the tokens, and then those that belong with it."""
    path = as_given(os.fspath(given))
    if folder := folder_at(path, parent=False):
        names, path_of = folder
        chosen = _in_folder(path, names)
    else:
        file = SideInput.read(path, MAX_BYTES)
        chosen = [_name(file)]
        is_model = chosen[0].endswith(".model")
        names, path_of = _around(path) if is_model or chosen[0] in _HUGGING_FACE else ([], str)
        if not names:
            return [file]
        # ESPnet and WeNet number the classes in a list of their own, and not as the model does.
        chosen = [name for name in _NUMBERED if name in names and is_model][:1] + chosen
    if chosen[0] in _HUGGING_FACE:
        chosen += [name for name in _BESIDE if name in names and name not in chosen]
    return [SideInput.read(path_of(name), MAX_BYTES) for name in chosen]


def _name(file: SideInput) -> str:
    return os.path.basename(display_name(file.path))


def text_of(file: SideInput) -> str:
    try:
        return io.StringIO(file.content.decode("utf-8-sig"), newline=None).read()
    except UnicodeDecodeError:
        raise DataError(
            "it is not text in UTF-8", "save it in that encoding", display_name(file.path)
        ) from None


def json_of(file: SideInput) -> Any:
    try:
        return json.loads(text_of(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(
            f"it cannot be read as JSON: {error}", "", display_name(file.path)
        ) from None


def _is_sentencepiece(file: SideInput) -> bool:
    """Its first field is a piece, whose first field is its text. NeMo names it by a hash."""
    return _name(file).endswith(".model") or bool(re.match(rb"(?s)\n.\n.*?\x15", file.content[:99]))


def _tokenizer(file: SideInput, entries: Any) -> Tokenizer | None:
    if _is_sentencepiece(file):
        return Tokenizer(file.content)
    is_whole = isinstance(entries, dict) and isinstance(entries.get("added_tokens"), list)
    return Tokenizer(text_of(file)) if is_whole else None


def listing_in(file: SideInput, others: tuple[SideInput, ...], language: str | None) -> Listing:
    with naming(display_name(file.path)):
        if _is_sentencepiece(file):
            own = Tokenizer(file.content)
            return Listing(own.sentencepiece_tokens(), tokenizer=own, is_sentencepiece=True)
        name, text, entries = _name(file), text_of(file), None
        beside = {_name(other): json_of(other) for other in others if _name(other) in _BESIDE}
        if name.lower().endswith(".json") or re.match(r'\s*[{\[]\s*"[^"]', text):
            entries = json_of(file)
            try:
                found = listing_of_json(entries, beside, language)
            except (AttributeError, KeyError, TypeError) as error:
                reason = f"it or a file beside it is not as Hugging Face writes them ({error!r})"
                raise DataError(reason, "give a copy of the vocabulary by another name") from None
        else:
            found = listing_of_lines(text, name)
        tokenizers = [_tokenizer(other, beside.get(_name(other))) for other in others]
        tokenizers = [_tokenizer(file, entries), *reversed(tokenizers)]
        return found._replace(tokenizer=next(filter(None, tokenizers), None))
