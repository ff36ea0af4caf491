"""The options that the CTC commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import click

from seqtool.commands.options import column_option, layout_options, note_side_input, options
from seqtool.errors import UsageError
from seqtool.formats.vocabulary import read_vocabulary
from seqtool.layouts.layout import LayoutOptions
from seqtool.ops.ctc_input import SCORE_KINDS
from seqtool.text.vocabulary import Vocabulary


class Frames(NamedTuple):
    """Where the model's output is, and what its classes mean."""

    logits: str | None
    layout: LayoutOptions
    scores: str | None
    blank: int
    vocabulary: Vocabulary | None
    skip_unknown: bool


class Transcripts(NamedTuple):
    text: str | None
    labels: str | None
    label_offsets: str | None
    label_lengths: str | None
    label_pad: int | None


def frames_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `frames`."""

    @options(
        column_option("--logits", "-c", "--column", help="Frames of logits or log-probabilities."),
        layout_options,
        click.option(
            "--from",
            "scores",
            type=click.Choice(SCORE_KINDS),
            help="What the frames hold. Needed only if they look like probabilities.",
        ),
        click.option(
            "--blank",
            type=int,
            metavar="N",
            help="The blank's class; -1 is the last. Default: --vocab's, else 0.",
        ),
        click.option(
            "--vocab",
            type=click.Path(readable=False),
            metavar="FILE",
            help="vocab.json, tokens.txt, or one token a line.",
        ),
        click.option("--delimiter", metavar="TOKEN", help="The token between words, or none."),
        click.option(
            "--unknown",
            type=click.Choice(["error", "skip"]),
            help="A character that --vocab lacks makes a bad row (default), or is left out.",
        ),
    )
    @wraps(function)
    def with_frames(
        *arguments: Any,
        logits: str | None,
        layout: LayoutOptions,
        scores: str | None,
        blank: int | None,
        vocab: str | None,
        delimiter: str | None,
        unknown: str | None,
        **given: Any,
    ) -> Any:
        if vocab is None and (delimiter is not None or unknown):
            raise UsageError("--delimiter and --unknown need --vocab")
        vocabulary = None if vocab is None else read_vocabulary(vocab, blank, delimiter)
        if vocab is not None and vocabulary is not None:
            note_side_input(vocab, vocabulary.tokens)
        blank = blank or 0 if vocabulary is None else vocabulary.blank
        frames = Frames(logits, layout, scores, blank, vocabulary, unknown == "skip")
        return function(*arguments, frames=frames, **given)

    return with_frames


def transcripts_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `transcripts`. It goes under `frames_options`."""

    @options(
        column_option("--text", help="The transcripts as text; needs --vocab."),
        column_option("--labels", help="The transcripts as class ids."),
        column_option("--label-offsets", help="As --offsets, for the labels."),
        column_option("--label-lengths", help="As --lengths, for the labels."),
        click.option(
            "--label-pad", type=int, metavar="V", help="What pads the labels, such as -100."
        ),
    )
    @wraps(function)
    def with_transcripts(*arguments: Any, **given: Any) -> Any:
        transcripts = Transcripts(*(given.pop(name) for name in Transcripts._fields))
        if transcripts.text is not None:
            if any(value is not None for value in transcripts[1:]):
                raise UsageError("give --text or the options for --labels, not both")
            if given["frames"].vocabulary is None:
                raise UsageError("--text needs the model's --vocab")
        return function(*arguments, transcripts=transcripts, **given)

    return with_transcripts
