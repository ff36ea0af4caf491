"""The options that several commands have. Each is named as the field that it sets."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import click

from seqtool.ops.ctc.input import FRAME_KINDS
from seqtool.transforms.base.transform import MATCH_MODES

Decorator: TypeAlias = Callable[[Any], Any]


def options(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def column(*names: str, help: str) -> Decorator:
    return click.option(*names, metavar="COL", help=help)


def columns(*names: str, help: str) -> Decorator:
    def joined(
        context: click.Context, option: click.Parameter, lists: tuple[str, ...]
    ) -> str | None:
        return ",".join(lists) if lists else None

    return click.option(*names, metavar="A,B", multiple=True, callback=joined, help=help)


def count(name: str, help: str, least: int = 1, most: int | None = None) -> Decorator:
    return click.option(name, type=click.IntRange(least, most), metavar="N", help=help)


def choice(*names: str, among: Iterable[str], help: str, hidden: bool = False) -> Decorator:
    return click.option(*names, type=click.Choice(list(among)), help=help, hidden=hidden)


def switch(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


def _all_conditions(
    context: click.Context, option: click.Parameter, conditions: tuple[str, ...]
) -> str | None:
    if len(conditions) > 1:
        return " and ".join(f"({condition})" for condition in conditions)
    return conditions[0] if conditions else None


inputs = click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=click.Path(readable=False))
threads = count("--threads", "Default: all cores.", most=4096)
join = options(
    click.option(
        "--join",
        type=click.Path(readable=False),
        metavar="PATH",
        help="Add a table's columns, or text files' `text`, to the rows with the same id.",
    ),
    column("--on", help="The key of --join. Default: id, or the like."),
    choice(
        "--match",
        among=MATCH_MODES,
        help="An id that equals no key matches by the end of its path (default), or its file name.",
    ),
)
text_tables = options(
    click.option(
        "--csv-separator",
        metavar="CHAR",
        help="What separates the cells of CSV or TSV input. For a tab, write tab.",
    ),
    click.option(
        "--csv-header",
        metavar="LINE|none",
        help="The line of CSV or TSV input that holds the header, from 1.",
    ),
    choice(
        "--csv-quotes",
        among=["yes", "no"],
        help="Whether quotes enclose the cells of CSV or TSV input.",
    ),
    switch("--csv-escapes", help="Read and write TSV with backslash escapes, as PostgreSQL does."),
)
values = click.option(
    "--values",
    type=click.Path(readable=False),
    metavar="PATH",
    help="A flat .npy or Parquet file. Adds `values`, from each row's start to its end.",
)
where = click.option(
    "--where",
    metavar="EXPR",
    multiple=True,
    callback=_all_conditions,
    help="Only the rows for which it holds, such as 'gap < 20 and len(text) > 0'.",
)
result_name = click.option("--as", "as_", metavar="NAME", help="The result column's name.")
lengths = column(
    "--lengths", help="A padded row's length or mask, the lengths of its sequences, or none."
)
shape = column("--shape", help="[frames, classes] of flat rows, or none.")
layout = options(
    column("--offsets", help="Offsets of several sequences per row, or none."),
    lengths,
    shape,
    count("--width", "Classes a frame, of flat rows.", most=1 << 31),
)
frames = options(
    column("--logits", "-c", "--column", help="Frames of logits or log-probabilities."),
    layout,
    choice(
        "--from",
        "from_",
        among=FRAME_KINDS,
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
        metavar="PATH",
        help="The model's tokens: its folder, tokenizer or list. Default: what infer recorded.",
    ),
    click.option("--delimiter", metavar="TOKEN", help="The token between words, or none."),
    choice("--units", among=["characters", "tokens"], help="tokens: text such as K AH T."),
    click.option("--language", metavar="CODE", help="Of a nested vocabulary, and for sentences."),
    click.option(
        "--replace",
        type=click.Path(readable=False),
        metavar="FILE",
        help="Lines of a written word, a tab, and what is spoken.",
    ),
    choice(
        "--unknown",
        among=["error", "skip"],
        help="What cannot be encoded makes a bad row (default), or is left out of the labels.",
    ),
)
times = options(
    click.option(
        "--frame-ms",
        type=float,
        metavar="MS",
        help="A frame's length. Default: what infer recorded.",
    ),
    column("--id", help="What names the recording in timed text; default id."),
)
transcripts = options(
    column("--text", help="The transcripts. Default: text, sentence or transcript."),
    column("--labels", help="The transcripts as class ids, which go first if there are any."),
    column("--label-offsets", help="As --offsets, for the labels."),
    column("--label-lengths", help="As --lengths, for the labels."),
    click.option("--label-pad", type=int, metavar="V", help="What pads the labels, such as -100."),
)


def sequences(help: str = "The sequences.") -> Decorator:
    return options(column("-c", "--column", help=help), layout)
