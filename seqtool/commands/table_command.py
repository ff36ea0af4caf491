"""Makes a command of a transform, with the options for its input, its output and its run."""

import inspect
import os
import shlex
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import click

from seqtool.commands import help as sections, options
from seqtool.commands.flags import flag, with_flags
from seqtool.errors import DataError
from seqtool.formats import FORMATS, TABLE_FORMATS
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


def _output_options(formats: Sequence[str]) -> options.Decorator:
    extensions = ", ".join(
        x for name in formats for x in FORMATS[name].extensions[:1] if name != "manifest"
    )
    format_help = f"{', '.join(formats)}. Default: by the extension of -o"
    if "table" in formats:
        format_help += ". Without -o, a terminal gets a table, a pipe Arrow, and a file Parquet"
    return options.together(
        options.path(
            "-o",
            "--output",
            help=f"The file to write ({extensions}), or FOLDER/ for one file per input file.",
        ),
        options.choice("--format", among=formats, metavar="FORMAT", help=f"{format_help}."),
        options.switch(
            "--compact", help="Write the smallest Parquet, which older readers may refuse."
        ),
        options.switch("--in-place", help="Replace each input file by its result."),
        section=sections.WRITING,
    )


def _shared_options(kind: type[Transform], formats: Sequence[str]) -> list[click.Parameter]:
    """A script may give one `--device` and `--on-error stop` to a whole pipeline, so every command
    accepts them. They are shown only where they do something."""
    computes, tolerates = issubclass(kind, KernelTransform), issubclass(kind, TolerantTransform)
    kernel = options.option(
        "--kernel", metavar="NAME", help="Use this provider of kernels; see `seqtool kernels`."
    )
    shared = options.together(
        options.inputs,
        *[options.result_name] * computes,
        _output_options(formats),
        options.together(
            options.columns("--keep", help="Carry only these input columns to the output."),
            options.drop,
            options.where,
            section=sections.ROWS_AND_COLUMNS,
        ),
        options.reading,
        options.together(
            options.choice(
                "--on-error",
                among=ERROR_MODES if tolerates else ["stop"],
                help="A bad row stops the run (default), or gets nulls and a cause in `error`.",
                hidden=not tolerates,
            ),
            options.option(
                "--device",
                metavar="DEVICE",
                help="cpu, cuda or cuda:N. Default: $SEQTOOL_DEVICE, or else cpu.",
                hidden=not computes,
            ),
            *[kernel] * computes,
            options.threads,
            options.switch(
                "--resume", help="With -o FOLDER/, skip the files that are already done."
            ),
            options.option(
                "--ray",
                metavar="ADDRESS",
                help="With -o FOLDER/, run on this Ray cluster, or local.",
            ),
            options.switch("-q", "--quiet", help="Show no progress bar, notices or summary."),
            section=sections.RUNNING,
        ),
    )
    return click.command()(shared(lambda: None)).params


def require_input(inputs: tuple[str, ...]) -> None:
    if not inputs and os.isatty(0):
        raise click.UsageError("Give an INPUT file or folder, or pipe a table in.")


def built(kind: Callable[..., Value], given: dict[str, Any]) -> Value:
    """Makes a `kind` from the options that are its fields. One not given gets its default."""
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
    hidden: Collection[str] = (),
) -> Callable[[Callable[[], None]], click.Command]:
    """The outermost decorator of a function that has only the command's own options and its help.
    `without` names the shared options that it lacks. `hidden` names those that it accepts, but that
    are of too little use there to be listed."""

    def decorate(function: Callable[[], None]) -> click.Command:
        command = click.command(cls=sections.Command)(function)
        shared = _shared_options(kind, formats)
        command.params += [option for option in shared if option.name not in without]
        for option in command.params:
            if isinstance(option, click.Option) and option.name in hidden:
                option.hidden = True
        command.callback = lambda **given: _run(kind, given)
        return command

    return decorate
