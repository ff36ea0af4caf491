"""Makes a command of a transform, with the options for its input, its output and its run."""

import inspect
import os
import shlex
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import click

from seqtool.commands import options
from seqtool.commands.flags import flag, with_flags
from seqtool.errors import DataError
from seqtool.formats import TABLE_FORMATS
from seqtool.kernels.pool import require_device
from seqtool.layouts.columns import LongTableError
from seqtool.run.jobs import Destination
from seqtool.run.runner import Request, run
from seqtool.storage import locate
from seqtool.transforms.base.transform import (
    ERROR_MODES,
    KernelTransform,
    TolerantTransform,
    Transform,
)

Value = TypeVar("Value")


def _shared_options(kind: type[Transform], formats: Sequence[str]) -> list[click.Parameter]:
    """One `--device` and `--on-error stop` may be given to a whole pipeline, so every command takes
    them. They are shown only where they do something."""
    computes, tolerates = issubclass(kind, KernelTransform), issubclass(kind, TolerantTransform)
    suffixes = ".parquet, .arrow, .jsonl, .csv" + (
        ", .tsv or .idx" if "megatron" in formats else " or .tsv"
    )
    otherwise = "; else a table, Arrow to a pipe, or Parquet to a file"
    if "npz" in formats:
        suffixes, otherwise = ".npz", ". A pipe or a folder needs it"
    computing = [
        options.result_name,
        click.option(
            "--kernel", metavar="NAME", help="Insist on a provider; see `seqtool kernels`."
        ),
    ]
    shared = options.options(
        options.inputs,
        click.option(
            "-o",
            "--output",
            type=click.Path(readable=False),
            help=f"A {suffixes} file, or a folder/ for one file per input.",
        ),
        options.choice(
            "--format",
            among=formats,
            help=f"Default: -o's extension{otherwise}.",
        ),
        options.switch("--compact", help="The smallest Parquet, which older readers may refuse."),
        options.switch("--in-place", help="Write the result back over each input."),
        options.columns("--keep", help="Carry only these input columns."),
        options.columns("--drop", help="Leave out these input columns."),
        options.where,
        options.join,
        options.values,
        options.text_tables,
        *(computing if computes else ()),
        options.choice(
            "--on-error",
            among=ERROR_MODES if tolerates else ["stop"],
            help="A bad row stops the run (default), or gets a null and a cause in `error`.",
            hidden=not tolerates,
        ),
        click.option(
            "--device",
            metavar="DEVICE",
            help="cpu, cuda or cuda:N; default SEQTOOL_DEVICE, else cpu.",
            hidden=not computes,
        ),
        options.threads,
        options.switch("--resume", help="With -o FOLDER/: skip the shards that are done."),
        click.option(
            "--ray", metavar="ADDRESS", help="With -o FOLDER/: run on Ray there, or local."
        ),
        options.switch("-q", "--quiet", help="No progress bar, notices or summary."),
    )
    return click.command()(shared(lambda: None)).params


def require_input(inputs: tuple[str, ...]) -> None:
    if not inputs and os.isatty(0):
        raise click.UsageError("Give an INPUT file or folder, or pipe a table in.")


def built(kind: Callable[..., Value], given: dict[str, Any]) -> Value:
    """From the options that it has a field for. One that was left out gets the field's default."""
    values = {}
    for name, field in inspect.signature(kind).parameters.items():
        if given.get(name) is not None or field.default is field.empty:
            values[name] = given[name]
    return kind(**values)


def _pipeline(error: LongTableError, inputs: tuple[str, ...]) -> str:
    arguments = list(click.get_current_context().meta["arguments"])
    for path in inputs:
        arguments.remove(path)
    pack = [word for name, value in error.pack_with.items() for word in (flag(name), value)]
    return f"seqtool pack {shlex.join([*pack, *inputs])} | seqtool {shlex.join(arguments)}"


def _run(kind: type[Transform], given: dict[str, Any]) -> None:
    inputs, output = given["inputs"], given["output"]
    require_input(inputs)
    if issubclass(kind, KernelTransform):
        # Settled here, since a Ray worker has another environment.
        given["device"] = given["device"] or os.environ.get("SEQTOOL_DEVICE") or "cpu"
    elif given["device"]:
        require_device(given["device"])
    given["destination"] = destination = built(Destination, given)
    command = str(click.get_current_context().info_name)
    try:
        run(built(kind, given), built(Request, given), command, with_flags)
    except LongTableError as error:
        # Shards take no pipe, and a URI would be printed without its credentials and settings.
        is_remote = any(locate(path).is_remote for path in (*inputs, output or ""))
        if not error.pack_with or is_remote or destination.is_sharded:
            raise
        remedy = f"{error.remedy}: {_pipeline(error, inputs)}"
        raise DataError(error.reason, remedy, error.source) from None


def table_command(
    kind: type[Transform],
    formats: Sequence[str] = (*TABLE_FORMATS, "megatron"),
    without: Collection[str] = (),
) -> Callable[[Callable[[], None]], click.Command]:
    """The outermost decorator of a function that has only the command's own options and its help.
    `without` names the shared options that do not apply."""

    def decorate(function: Callable[[], None]) -> click.Command:
        command = click.command()(function)
        shared = _shared_options(kind, formats)
        command.params += [option for option in shared if option.name not in without]
        command.callback = lambda **given: _run(kind, given)
        return command

    return decorate
