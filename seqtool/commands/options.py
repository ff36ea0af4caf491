"""The options that several commands have. Each is named as the field that it sets."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import click

from seqtool.commands import help as sections
from seqtool.ops.ctc.input import FRAME_KINDS
from seqtool.transforms.base.transform import MATCH_MODES

Decorator: TypeAlias = Callable[[Any], Any]


def option(*names: str, **settings: Any) -> Decorator:
    return click.option(*names, cls=sections.Option, **settings)


def together(*decorators: Decorator, section: str | None = None) -> Decorator:
    """Several options as one decorator. `section` is their heading in `--help`."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
            if section is not None:
                function.__click_params__[-1].section = section
        return function

    return decorate


def column(*names: str, help: str, **settings: Any) -> Decorator:
    return option(*names, metavar="COL", help=help, **settings)


def columns(*names: str, help: str) -> Decorator:
    def joined(context: click.Context, _: click.Parameter, lists: tuple[str, ...]) -> str | None:
        return ",".join(lists) if lists else None

    return option(*names, metavar="A,B", multiple=True, callback=joined, help=help)


def count(
    name: str, help: str, least: int = 1, most: int | None = None, **settings: Any
) -> Decorator:
    return option(name, type=click.IntRange(least, most), metavar="N", help=help, **settings)


def choice(*names: str, among: Iterable[str], help: str, **settings: Any) -> Decorator:
    return option(*names, type=click.Choice(list(among)), help=help, **settings)


def switch(*names: str, help: str) -> Decorator:
    return option(*names, is_flag=True, help=help)


def path(*names: str, help: str, metavar: str = "PATH", **settings: Any) -> Decorator:
    return option(*names, type=click.Path(readable=False), metavar=metavar, help=help, **settings)


def _all_conditions(
    context: click.Context, _: click.Parameter, conditions: tuple[str, ...]
) -> str | None:
    if len(conditions) > 1:
        return " and ".join(f"({condition})" for condition in conditions)
    return conditions[0] if conditions else None


inputs = click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=click.Path(readable=False))
threads = count(
    "--threads", "The number of threads. Default: all cores.", most=4096, section=sections.RUNNING
)
result_name = option("--as", "as_", metavar="NAME", help="The name of the result column.")
drop = columns("--drop", help="Leave out these input columns.")
where = option(
    "--where",
    metavar="EXPR",
    multiple=True,
    callback=_all_conditions,
    help="Keep only the rows for which this is true, such as 'len(text) > 0'.",
)
reading = together(
    path(
        "--join",
        help="Add this table's columns, or these transcripts, to the rows with the same id.",
    ),
    path("--update", help="Replace values in the rows that this table lists by id."),
    column("--on", help="The column that --join or --update matches by. Default: id, or the like."),
    choice(
        "--match",
        among=MATCH_MODES,
        help="How --join and --update match ids that are paths: by the end of the path (default), "
        "or by the file name alone.",
    ),
    path(
        "--values",
        help="Add `values`: each row's `start` to `end` in this flat .npy or Parquet file.",
    ),
    option(
        "--csv-separator",
        metavar="CHAR",
        help="The separator of CSV or TSV input. For a tab, write tab.",
    ),
    option(
        "--csv-header",
        metavar="LINE|none",
        help="The number of the line that is the header of CSV or TSV input.",
    ),
    choice(
        "--csv-quotes",
        among=["yes", "no"],
        help="Whether quotes enclose the cells of CSV or TSV input.",
    ),
    switch("--csv-escapes", help="Read and write TSV with backslash escapes, as PostgreSQL does."),
    section=sections.READING,
)
lengths = column(
    "--lengths",
    help="The column with each padded row's length or mask, or with the lengths of its sequences; "
    "or none to ignore any.",
)
shape = column(
    "--shape", help="For frames stored as one flat list: the column with [frames, classes]."
)
_LAYOUT = (
    column(
        "--offsets",
        help="The column with the offsets of each row's sequences, or none to ignore any.",
    ),
    lengths,
    shape,
    count(
        "--width",
        "For frames stored as one flat list: the number of classes in a frame.",
        most=1 << 31,
    ),
)
FOR_FRAMES = ("shape", "width")  # A command on tokens hides these.
layout = together(*_LAYOUT, section=sections.SEQUENCES)
frames = together(
    together(
        column("--logits", "-c", "--column", help="The column of logits or log-probabilities."),
        *_LAYOUT,
        choice(
            "--from",
            "from_",
            among=FRAME_KINDS,
            help="What the frames hold. This is needed only if they look like probabilities.",
        ),
        section=sections.LOGITS,
    ),
    together(
        path(
            "--vocab",
            help="The model's vocabulary, tokenizer or folder. Logits from infer do not need it.",
        ),
        option(
            "--blank",
            type=int,
            metavar="N",
            help="The class of the blank; -1 is the last. Default: the vocabulary's, or else 0.",
        ),
        option("--delimiter", metavar="TOKEN", help="The token between words, or none."),
        choice(
            "--units",
            among=["characters", "tokens"],
            help="Whether text is encoded letter by letter, or is spaced tokens such as K AH T.",
        ),
        option(
            "--language",
            metavar="CODE",
            help="The language of the text, for its numbers and sentences, and of a vocabulary "
            "that has several.",
        ),
        path(
            "--replace",
            metavar="FILE",
            help="A file whose lines have a written word, a tab, and what is spoken.",
        ),
        choice(
            "--unknown",
            among=["error", "skip"],
            help="Text that the vocabulary cannot encode is an error (default), or is skipped.",
        ),
        section=sections.VOCABULARY,
    ),
)
timed_text = together(
    column(
        "--id",
        help="The column that names each recording in subtitles, CTM or a manifest. Default: id.",
    ),
    count("--cue-width", "The most characters in a line of subtitles. Default: 42.", least=2),
    count("--cue-lines", "The most lines in a cue. Default: 2."),
    count("--cue-words", "The most words in a cue."),
    switch("--highlight", help="In subtitles, underline each word while it is spoken."),
    column("--audio", help="The recordings for a manifest or clips. Default: audio, or the like."),
    option(
        "--clip-seconds",
        type=float,
        metavar="N",
        help="The length of the longest clip. Default: 20.",
    ),
    option(
        "--max-gap", type=float, metavar="N", help="Leave out clips with a word of a larger gap."
    ),
    section=sections.TIMED_TEXT,
)
times = together(
    option(
        "--frame-ms",
        type=float,
        metavar="MS",
        help="The duration of a frame, for times in seconds. Logits from infer do not need it.",
    ),
    switch("--peaks", help="Time a word by its first and last labels, not by its boundaries."),
    timed_text,
)
transcripts = together(
    column("--text", help="The transcripts as text. Default: text, sentence or transcript."),
    column(
        "--labels",
        help="The transcripts as class ids. Default: labels or targets, in preference to text.",
    ),
    column("--label-offsets", help="Like --offsets, for the labels."),
    column("--label-lengths", help="Like --lengths, for the labels."),
    option(
        "--label-pad", type=int, metavar="V", help="The value that pads the labels, such as -100."
    ),
    section=sections.TRANSCRIPTS,
)


def sequences(help: str = "The column of sequences.") -> Decorator:
    return together(column("-c", "--column", help=help), *_LAYOUT, section=sections.SEQUENCES)
