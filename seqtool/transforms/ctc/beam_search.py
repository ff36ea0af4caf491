"""Sets up a beam search from the options of `CtcDecode`, runs it, and builds its columns."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, Protocol

import pyarrow as pa

from seqtool.arrow.buffers import from_numpy
from seqtool.arrow.nest import Level
from seqtool.errors import errors_from, plural
from seqtool.formats.model_files.hot_words import read_hot_words
from seqtool.formats.model_files.language_models import read_language_model, read_weights
from seqtool.formats.model_files.vocabulary_files import text_of
from seqtool.kernels.beam.contract import Search, Weights
from seqtool.kernels.beam.models import DamagedTablesError, NgramModel
from seqtool.ops.ctc.beam_search import Hypotheses, beam_search, refuse_gpu
from seqtool.ragged import Ragged
from seqtool.storage.side_inputs import SideInput
from seqtool.text.language_model.model_words import FittedModel, fitted_model
from seqtool.text.language_model.search_pieces import Alphabet, FittedHotWords, hot_words_for
from seqtool.text.vocabulary.replacements import Replacements
from seqtool.text.vocabulary.vocabulary import Vocabulary
from seqtool.transforms.ctc.frames import Frames


class SearchOptions(Protocol):
    @property
    def beam_width(self) -> int: ...
    @property
    def nbest(self) -> int | None: ...
    @property
    def alpha(self) -> float | None: ...
    @property
    def beta(self) -> float | None: ...
    @property
    def spaced(self) -> bool: ...
    @property
    def unknown(self) -> str | None: ...
    @property
    def device(self) -> str | None: ...


class Decoded(NamedTuple):
    """Each sequence's best labels with their first frames, and perhaps its list of hypotheses."""

    labels: Ragged
    starts: Ragged
    nbest: pa.Array | None


def _fit_language_model(
    file: SideInput,
    model: NgramModel,
    alphabet: Alphabet,
    listed: SideInput | None,
    is_spaced: bool,
) -> FittedModel:
    with errors_from(file.name):
        return fitted_model(model, alphabet, text_of(listed) if listed else "", is_spaced)


def _hot_words(
    file: SideInput, alphabet: Alphabet, replacements: Replacements | None, skip_unknown: bool
) -> FittedHotWords:
    with errors_from(file.name):
        return hot_words_for(alphabet, read_hot_words(file), replacements, skip_unknown)


def _nbest_column(found: Hypotheses, vocabulary: Vocabulary | None) -> pa.Array:
    if vocabulary is None:
        members = {"labels": found.labels.to_arrow()}
    else:
        members = {"text": pa.array(vocabulary.decode(found.labels), pa.string())}
    scores = {"score": found.score, "acoustic": found.acoustic, "lm": found.model}
    members |= {name: from_numpy(values) for name, values in scores.items()}
    records = pa.StructArray.from_arrays(list(members.values()), list(members))
    return Level(found.offsets).wrap(records)


class Searcher:
    def __init__(
        self,
        options: SearchOptions,
        files: Mapping[str, SideInput],
        replacements: Replacements | None,
    ) -> None:
        refuse_gpu(options.device)  # Before the wait for a model.
        self._options, self._files, self._replacements = options, files, replacements
        self._search_for = cache(self._new_search)
        self.facts: Sequence[str] = ()  # For the summary, once frames have settled the vocabulary.

    def _weights(self) -> Weights:
        """The language model's weights. `alpha` and `beta` override those in its folder."""
        file, options = self._files.get("lm weights"), self._options
        weights = read_weights(file) if file else Weights()
        return weights._replace(
            alpha=weights.alpha if options.alpha is None else float(options.alpha),
            beta=weights.beta if options.beta is None else float(options.beta),
        )

    def _new_search(self, vocabulary: Vocabulary | None, classes: int) -> Search:
        sizes = int(self._options.beam_width), int(self._options.nbest or 1)
        if vocabulary is None:
            return Search(*sizes, [b"%d," % label for label in range(classes)])
        alphabet = Alphabet.of(vocabulary)
        search = Search(*sizes, alphabet.piece_bytes(), weights=self._weights())
        if file := self._files.get("hotwords"):
            skips = self._options.unknown == "skip"
            hot = file.load(_hot_words, alphabet, self._replacements, skips)
            left_out = f" ({hot.skipped:,} left out that cannot be encoded)" if hot.skipped else ""
            self.facts = [f"{plural(len(hot.phrases.weights), 'hot phrase')} loaded{left_out}"]
            search = search._replace(hot_words=hot.phrases, hot_pieces=hot.pieces)
        if file := self._files.get("lm"):
            listed, is_spaced = self._files.get("lm words"), self._options.spaced
            model = file.load(
                _fit_language_model, file.load(read_language_model), alphabet, listed, is_spaced
            )
            search = search._replace(lexicon=model.lexicon, model_pieces=model.pieces)
        return search

    def decode(self, frames: Frames) -> Decoded:
        logits = frames.column.sequences()
        classes = logits.values.shape[1] if logits.values.ndim == 2 else 0
        search = self._search_for(frames.vocabulary, classes)
        try:
            found = beam_search(logits, search, **frames.settings)
        except DamagedTablesError as error:
            error.source = self._files["lm"].name
            raise
        firsts = found.offsets[:-1]
        nbest = _nbest_column(found, frames.vocabulary) if self._options.nbest else None
        return Decoded(found.labels.take(firsts), found.starts.take(firsts), nbest)
