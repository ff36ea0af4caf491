"""A model's own tokenizer, which alone knows how it splits a text into subwords."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from seqtool.arrays import offsets_of
from seqtool.errors import DataError, SeqtoolError, first_line
from seqtool.ragged import Ragged

_INSTALL = "install seqtool with its extra `subwords`"


def require_library(name: str) -> Any:
    try:
        library = import_module(name)
    except ImportError:
        raise SeqtoolError(f"this tokenizer needs the package {name}", _INSTALL) from None
    if name == "tokenizers" and not library.__version__.startswith("0."):
        raise SeqtoolError(f"tokenizers {library.__version__} is too new for seqtool", _INSTALL)
    return library


@dataclass(frozen=True)
class Tokenizer:
    """The bytes of a SentencePiece model, or the text of a tokenizer.json."""

    content: bytes | str = field(repr=False)

    @cached_property
    def _loaded(self) -> Any:
        is_json = isinstance(self.content, str)
        library = require_library("tokenizers" if is_json else "sentencepiece")
        try:
            if not is_json:
                return library.SentencePieceProcessor(model_proto=self.content)
            tokenizer = library.Tokenizer.from_str(self.content)
        except Exception as error:  # Neither library has a class for its errors.
            raise DataError(f"the tokenizer cannot be read: {first_line(str(error))}") from None
        # A file may hold the settings that it was trained or last used with.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        if hasattr(tokenizer.model, "dropout"):
            tokenizer.model.dropout = None
        return tokenizer

    def sentencepiece_tokens(self) -> tuple[str, ...]:
        return tuple(map(self._loaded.id_to_piece, range(self._loaded.get_piece_size())))

    def batch_ids(self, texts: list[str], with_special_tokens: bool) -> Ragged:
        loaded = self._loaded
        if isinstance(self.content, str):
            encodings = loaded.encode_batch_fast(texts, add_special_tokens=with_special_tokens)
            offsets = offsets_of(list(map(len, encodings)))
            ids = chain.from_iterable(encoding.ids for encoding in encodings)
            return Ragged.unchecked(np.fromiter(ids, np.int32, offsets[-1]), offsets)
        bos, eos = (with_special_tokens and id_ >= 0 for id_ in (loaded.bos_id(), loaded.eos_id()))
        rows = loaded.encode(texts, return_type="numpy", add_bos=bos, add_eos=eos, num_threads=1)
        values = np.concatenate([np.zeros(0, np.int32), *rows], dtype=np.int32)
        return Ragged.unchecked(values, offsets_of(list(map(len, rows))))

    def splitter(self) -> Callable[[str], list[str]]:
        """Returns a function that splits a text into tokens."""
        loaded = self._loaded
        if isinstance(self.content, bytes):
            return lambda text: loaded.encode(text, out_type=str)
        return lambda text: loaded.encode(text, add_special_tokens=False).tokens
