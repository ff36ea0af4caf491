"""The options that commands share, and the way from them to a run."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeAlias, TypedDict

import click

from seqtool.errors import DataError, SeqtoolError, UsageError
from seqtool.formats.files import display_name
from seqtool.formats.remote import parse_uri
from seqtool.kernels import pool
from seqtool.layouts.columns import LongTableError
from seqtool.layouts.layout import LayoutOptions
from seqtool.run.jobs import Destination
from seqtool.run.plan import Carry, Planner
from seqtool.run.runner import Request, run

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]
FORMATS = ("parquet", "arrow", "jsonl", "tsv", "table")
_NO_EFFECT_ON_OUTPUT = ("inputs", "output", "vocab", "threads", "resume", "ray", "quiet")


class Placement(TypedDict):
    """The operations' arguments that say where they run."""

    device: str
    kernel: str | None
    threads: int


class Shared(NamedTuple):
    """What a command itself needs of the shared options."""

    on: Placement
    name: str | None  # --as
    in_place: bool


def options(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def column_option(*names: str, help: str) -> Decorator:
    return click.option(*names, metavar="COL", help=help)


inputs_argument = click.argument(
    "inputs", metavar="[INPUT]...", nargs=-1, type=click.Path(readable=False)
)


def layout_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `layout`."""

    @options(
        column_option("--offsets", help="Offsets of several sequences a row, or none."),
        column_option("--lengths", help="True lengths, or a mask, of padded rows, or none."),
        column_option("--shape", help="[frames, classes] of flat rows, or none."),
        click.option(
            "--width",
            type=click.IntRange(1, 1 << 31),
            metavar="N",
            help="Classes a frame, of flat rows.",
        ),
    )
    @wraps(function)
    def with_layout(*arguments: Any, **given: Any) -> Any:
        layout = LayoutOptions(*(given.pop(name) for name in LayoutOptions._fields))
        return function(*arguments, layout=layout, **given)

    return with_layout


def _shared_options(formats: Sequence[str]) -> Decorator:
    return options(
        inputs_argument,
        click.option(
            "-o",
            "--output",
            type=click.Path(readable=False),
            help="A .parquet, .arrow, .jsonl or .tsv file, or a folder/ for one file per input.",
        ),
        click.option(
            "--format",
            "format_",
            type=click.Choice(formats),
            help="Default: -o's extension; else a table, Arrow to a pipe, or Parquet to a file.",
        ),
        click.option(
            "--compact", is_flag=True, help="The smallest Parquet, which older readers may refuse."
        ),
        click.option("--in-place", is_flag=True, help="Write the result back over each input."),
        click.option(
            "--keep", metavar="A,B", multiple=True, help="Carry only these input columns."
        ),
        click.option("--drop", metavar="A,B", multiple=True, help="Leave out these input columns."),
        click.option("--as", "name", metavar="NAME", help="The result column's name."),
        click.option(
            "--on-error",
            type=click.Choice(["stop", "null"]),
            default="stop",
            help="A bad row stops the run (default), or gets a null and a cause in `error`.",
        ),
        click.option(
            "--device",
            metavar="DEVICE",
            help="cpu, cuda or cuda:N; default SEQTOOL_DEVICE, else cpu.",
        ),
        click.option(
            "--kernel", metavar="NAME", help="Insist on a provider; see `seqtool kernels`."
        ),
        click.option(
            "--threads", type=click.IntRange(1, 4096), metavar="N", help="Default: all cores."
        ),
        click.option(
            "--resume", is_flag=True, help="With -o FOLDER/: skip the shards that are done."
        ),
        click.option(
            "--ray", metavar="ADDRESS", help="With -o FOLDER/: run on Ray there, or local."
        ),
        click.option("-q", "--quiet", is_flag=True, help="No progress bar or summary."),
    )


def note_side_input(path: str, content: object) -> None:
    """A file that the command has read. No output may replace it, and --resume minds it."""
    click.get_current_context().meta.setdefault("side inputs", {})[path] = content


def require_input(inputs: tuple[str, ...]) -> None:
    if not inputs and os.isatty(0):
        raise click.UsageError("Give an INPUT file or folder, or pipe a table in.")


def names_in(lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for text in lists for name in text.split(",") if name)


def _pipeline(error: LongTableError, inputs: tuple[str, ...]) -> str:
    arguments = list(click.get_current_context().meta["arguments"])
    for path in inputs:
        arguments.remove(path)
    pack = ["seqtool", "pack", *error.pack_arguments, *inputs]
    return " | ".join(
        shlex.join(map(display_name, part)) for part in (pack, ["seqtool", *arguments])
    )


def _refuse_compute_options(command: str, given: dict[str, Any]) -> None:
    asked = {
        "--kernel": given["kernel"],
        "--as": given["name"],
        "--on-error null": given["on_error"] == "null",
    }
    for option, value in asked.items():
        if value:
            raise UsageError(f"{command} computes no result, so {option} does not apply")
    if given["device"]:
        reasons = [p.use_me() for p in pool.providers(pool.parse_device(given["device"])[0])]
        if all(reasons):
            raise SeqtoolError(f"{given['device']} cannot be had: {reasons[0]}")


def table_command(
    name: str, computes: bool = True, names_result: bool = False, formats: Sequence[str] = FORMATS
) -> Callable[[Callable[..., Planner]], click.Command]:
    """Makes a command of a function that takes `Shared` and its own options, and gives a Planner.

    It must be the outermost decorator, so that the shared options come last.
    """

    def decorate(function: Callable[..., Planner]) -> click.Command:
        def callback(**given: Any) -> None:
            common = {str(option.name): given.pop(str(option.name)) for option in shared}
            # How to read .npz input concerns the reader, not the command.
            common["dense_layout"] = given.pop("dense_layout", None)
            if not computes:
                _refuse_compute_options(name, common | ({"name": None} if names_result else {}))
            _run(name, common, lambda each: function(each, **given))

        shared = click.command()(_shared_options(formats)(lambda: None)).params
        own = click.command()(function).params
        return click.Command(name, callback=callback, params=[*own, *shared], help=function.__doc__)

    return decorate


def _run(command: str, given: dict[str, Any], plan: Callable[[Shared], Planner]) -> None:
    inputs = given["inputs"]
    require_input(inputs)
    if given["name"] == "":
        raise UsageError("--as is empty; give a column name")
    device = given["device"] or os.environ.get("SEQTOOL_DEVICE") or "cpu"
    # The loop gives each thread a batch of its own, so an operation takes just one.
    on = Placement(device=device, kernel=given["kernel"], threads=1)
    carry = Carry(
        keep=names_in(given["keep"]) if given["keep"] else None,
        drop=names_in(given["drop"]),
        null_bad_rows=given["on_error"] == "null",
        in_place=given["in_place"],
        compact=given["compact"],
    )
    planner = plan(Shared(on, given["name"], carry.in_place))
    context = click.get_current_context()
    side_inputs: dict[str, object] = context.meta.get("side inputs", {})
    settings = {k: v for k, v in context.params.items() if k not in _NO_EFFECT_ON_OUTPUT}
    settings["device"] = device
    request = Request(
        command,
        inputs,
        tuple(side_inputs),
        given["dense_layout"],
        Destination(given["output"], given["format_"], carry.in_place),
        carry,
        device,
        given["threads"],
        ascii([command, sorted(settings.items()), *side_inputs.values()]),
        given["resume"],
        given["ray"],
        given["quiet"],
    )
    try:
        run(request, planner)
    except LongTableError as error:
        # A URI would be printed without its credentials and settings, and lead elsewhere.
        has_uri = any(map(parse_uri, (*inputs, given["output"] or "")))
        if carry.in_place or has_uri or not error.pack_arguments:
            raise
        raise DataError(f"{error}: {_pipeline(error, inputs)}") from None
