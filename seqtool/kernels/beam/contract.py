"""What the native search and its reference are given, and what they give."""

from collections.abc import Sequence
from typing import NamedTuple

from seqtool.arrays import Array, Offsets
from seqtool.kernels.beam.models import HotWords, Lexicon

# In a piece for the model, this ends a word where the text has no space.
BORDER = b"\t"
# And this comes before each byte of a punctuation mark that a word may be read without: a word
# that is not known loses such marks at its start, at its end or both, if that makes it known.
MARK = b"\n"


class Weights(NamedTuple):
    """pyctcdecode's, with its defaults."""

    alpha: float = 0.5  # Of the model's log-probability. Never negative.
    beta: float = 1.5  # For each word.
    unknown: float = -10.0  # Added to an unknown word's log10 probability. Never positive.
    has_borders: bool = True  # Whether <s> and </s> are scored.


class Search(NamedTuple):
    """The three lists of pieces say what each class adds to the text: as it is written, as the
    model reads it, and as hot words are found in it. No piece has a NUL, or two spaces in a row."""

    width: int  # A quarter as many again are kept for the hot phrases that they have begun.
    nbest: int  # The most hypotheses to give for a sequence.
    pieces: Sequence[bytes]
    lexicon: Lexicon | None = None
    model_pieces: Sequence[bytes] = ()
    weights: Weights = Weights()
    hot_words: HotWords | None = None
    hot_pieces: Sequence[bytes] = ()


class SearchFrames(NamedTuple):
    """Logits that have passed the checks, and how they are pruned."""

    logits: Array  # [frames, classes]
    offsets: Offsets
    best: Array  # Each frame's best class,
    peaks: Array  # and its log-probability, in float64.
    blank: int
    class_floor: float  # Other classes are tried from this log-probability up.
    margin: float  # Beams further than this below the best are dropped.
    # A long sequence's beam would fill with texts that differ only long ago. So once in this
    # many frames, if it is over half full, only `nbest` stay of those whose last labels agree.
    thinning_frames: int
    ending_labels: int
    most_unpruned: int  # None of this applies to a sequence of up to this many logits.


class Found(NamedTuple):
    """Each sequence's hypotheses, the best first. No two of them have the same text."""

    offsets: Offsets
    scores: Array  # [hypotheses, 3]: the score, the acoustic one and the model's, in nats.
    label_offsets: Offsets
    labels: Array  # Those of one likely path with that text,
    starts: Array  # and the frame in which each starts on it.
