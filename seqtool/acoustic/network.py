"""Runs a model on one stretch of samples. Nothing is batched, so nothing is padded."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError
from seqtool.layouts.model_metadata import ModelMetadata
from seqtool.ops.ctc.input import blank_class

# Turns mono samples into [frames, classes]. Any thread may call it.
Forward: TypeAlias = Callable[[Array], Array]


class Description(NamedTuple):
    """All that seqtool needs to know of a model besides its weights. It can be stored as JSON."""

    rate: int
    stride: int  # The number of samples from one frame to the next.
    half_second_frames: int
    shortest: int  # The fewest samples that give a frame.
    offset_ms: float | None
    # What the network is given: "samples", "normalised samples" or a "spectrogram".
    takes: str
    tokens: Sequence[str]
    config_blank: int | None
    tokenizer_blank: int | None
    delimiter: int | None
    tokenizer: str | None
    language: str | None  # The chosen language, if the model has several.

    def _blank(self, given: int | None) -> int:
        classes = range(len(self.tokens))
        if given is not None:
            return blank_class(given, len(classes))
        blank, other = self.config_blank, self.tokenizer_blank
        if blank is None or blank not in classes:
            reason = f"its blank, pad_token_id, is {blank}: not one of {len(classes)} classes"
            raise DataError(reason, "give the right class with `blank=`")
        if other is not None and other in classes and other != blank:
            raise DataError(
                f"its config.json makes {self.tokens[blank]!r} the blank, but its tokenizer "
                f"{self.tokens[other]!r}",
                f"transformers trains with the first, so give `blank={blank}`; or `blank={other}` "
                "if the model was trained with another program and converted",
            )
        return blank

    def metadata(self, blank: int | None) -> ModelMetadata:
        frame_ms = 1000 * self.stride / self.rate
        return ModelMetadata(
            tuple(self.tokens),
            self._blank(blank),
            self.delimiter,
            frame_ms,
            self.tokenizer,
            self.offset_ms,
        )


class Network(NamedTuple):
    description: Description
    forward: Forward
    running: Callable[[], AbstractContextManager[None]] = nullcontext  # Encloses calls of `logits`.
    notices: Sequence[str] = ()

    def logits(self, samples: Array) -> Array:
        """Returns [frames, classes] for mono samples at the model's rate."""
        model = self.description
        if len(samples) < model.shortest:
            length = 1000 * len(samples) / model.rate
            raise DataError(f"it is only {length:.3g} ms long, which is too short for the model")
        logits = self.forward(samples)
        if not np.isfinite(logits).all():
            raise DataError("the model gives NaN or infinity for it")
        more = len(samples) - model.rate // 2
        if abs(len(logits) - model.half_second_frames - more / model.stride) > 1:
            raise SeqtoolError("the model's frames are not evenly spaced, so they have no times")
        return logits
