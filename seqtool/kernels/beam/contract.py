"""What the native search and its reference are given, and what they give."""

from collections.abc import Sequence
from typing import NamedTuple

from seqtool.arrays import Array, Offsets
from seqtool.kernels.beam.models import HotWords, Lexicon

# In `Search.model_pieces`, this byte ends a word where the text has no space.
BORDER = b"\t"
# There, this byte precedes each byte of an optional punctuation mark. A word that the model does
# not know loses such marks at its start, at its end or both, if that makes it known.
MARK = b"\n"


class Weights(NamedTuple):
    """The language model's weights. They and their defaults are those of pyctcdecode."""

    alpha: float = 0.5  # Multiplies the model's log-probability. Never negative.
    beta: float = 1.5  # Added for each word.
    unknown: float = -10.0  # Added to an unknown word's log10 probability. Never positive.
    has_borders: bool = True  # Whether <s> and </s> are scored.


class Search(NamedTuple):
    """The three lists of pieces say what each class adds to the text: as it is written, as the
    model reads it, and as hot words are found in it. No piece has a NUL, or two spaces in a row."""

    width: int  # The beams to keep. Up to a quarter more are kept if they have begun a hot phrase.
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
    best: Array  # Each frame's best class.
    peaks: Array  # That class's log-probability, in float64.
    blank: int
    class_floor: float  # Other classes are tried from this log-probability up.
    margin: float  # Beams further than this below the best are dropped.
    # A long sequence's beams would come to differ only in their distant past. So once in this many
    # frames, if over half of `width` is in use, only `nbest` beams stay of each group that agrees
    # in its last `ending_labels` labels.
    thinning_frames: int
    ending_labels: int
    most_unpruned: int  # A sequence of up to this many logits is neither pruned nor thinned.


class Found(NamedTuple):
    """Each sequence's hypotheses, the best first. No two of them have the same text."""

    offsets: Offsets
    scores: Array  # [hypotheses, 3]: the score, the acoustic one and the model's, in nats.
    label_offsets: Offsets
    labels: Array  # The labels of one likely path with the hypothesis's text.
    starts: Array  # The frame in which each label starts on that path.
