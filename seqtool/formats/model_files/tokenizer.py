"""Finds and reads the tokenizer that `tokenize` runs: a file, a folder, or a name on the hub."""

import os

from seqtool.errors import DataError, errors_from, quoted_list
from seqtool.formats.model_files.vocabulary_files import MAX_BYTES, is_sentencepiece, text_of
from seqtool.storage import locate
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import SideInput
from seqtool.text.vocabulary.subwords import Tokenizer, require_library

_JSON = "tokenizer.json"
_SETTINGS = ("config.json", "tokenizer_config.json")


def _file_in(folder: Location, names: list[str], given: str) -> Location:
    if _JSON in names:
        return folder.child(_JSON)
    # Hugging Face may number the pieces of a SentencePiece model differently, as for XLM-R.
    models = [name for name in names if name.endswith(".model")]
    if len(models) == 1 and not set(_SETTINGS).intersection(names):
        return folder.child(models[0])
    remedy = "write one with AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
    if models:
        remedy += f"; or for SentencePiece's own ids, give the path of {quoted_list(models)}"
    raise DataError(f"it has no {_JSON}", remedy, given)


def tokenizer_file(given: str | os.PathLike[str]) -> SideInput:
    location = locate(given)
    if isinstance(given, str) and (
        given.startswith("hf://") or not (location.is_remote or os.path.lexists(given))
    ):
        from seqtool.storage import hub  # Its imports are slow.

        name = hub.hub_name(given, "tokenizer", "openai-community/gpt2", needs_owner=False)
        require_library("tokenizers")
        folder = locate(hub.download(name, None, [_JSON]))
        location = _file_in(folder, [_JSON] if folder.child(_JSON).look() else [], name)
    elif (names := location.names_inside()) is not None:
        location = _file_in(location, names, location.name)
    return SideInput.read(location, MAX_BYTES)


def read_tokenizer(file: SideInput) -> Tokenizer:
    tokenizer = Tokenizer(file.content if is_sentencepiece(file) else text_of(file))
    with errors_from(file.name):
        tokenizer.batch_ids([], False)  # Loads it, before any threads would each do so.
    return tokenizer
