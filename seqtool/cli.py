"""The command line. Errors become messages and exit statuses here, once."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn, cast

import click

from seqtool import __version__
from seqtool.commands.flags import with_flags
from seqtool.errors import SeqtoolError, printable, without_secrets
from seqtool.run.allocator import restart_with_huge_pages, share_one_heap
from seqtool.run.signals import exit_if_stopped, stop_on_signals

# A command's module is imported only when it runs, so that --help needs neither NumPy nor pyarrow.
COMMAND_GROUPS = {
    "Token sequences": {
        "tokenize": "Turn text into token ids.",
        "enumerate": "Add the window of N steps that starts at each step.",
        "chunk": "Cut sequences into pieces, or pack them into blocks.",
        "overlap": "Find the windows that occur in another table, or repeat.",
    },
    "Arithmetic": {
        "activate": "Apply an activation function or softmax.",
        "eval": "Compute columns from an expression.",
        "quantize": "Store floats as scaled integers.",
        "dequantize": "Turn scaled integers back into floats.",
    },
    "Speech and OCR": {
        "infer": "Turn recordings into logits with a Hugging Face CTC model.",
        "ctc-loss": "Compute each transcript's CTC loss, and its gradient.",
        "ctc-align": "Find when each word was spoken, and how well it fits.",
        "ctc-decode": "Turn logits into text, greedily or with a language model.",
        "wer": "Count word and character errors between two texts.",
        "report": "Make a web page of an alignment's worst rows.",
    },
    "Tables": {
        "cat": "Show, convert, filter or concatenate tables.",
        "inspect": "Show a table's columns, layouts and lengths.",
        "pack": "Gather steps into one sequence per row.",
        "unpack": "Spread sequences into one step per row.",
        "pad": "Write sequences as a padded array in an .npz file.",
        "unpad": "Read a padded array back as sequences.",
    },
    "This machine": {"kernels": "List the kernel providers, and which one is used."},
}
COMMANDS = {name: text for group in COMMAND_GROUPS.values() for name, text in group.items()}


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"seqtool: {printable(without_secrets(message))}", err=True)
    raise click.exceptions.Exit(status)


def _refuse_repeated_options(command: click.Command, arguments: list[str]) -> None:
    """click would silently keep only the last value."""
    parser = command.make_parser(click.Context(command, resilient_parsing=True))
    given = parser.parse_args(list(arguments))[2]
    for option in given:
        takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if takes_one and given.count(option) > 1:
            _fail(f"{' or '.join(option.opts)} takes one value, so give it only once", 2)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(
            f"seqtool.commands.{cmd_name.replace('-', '_')}"
        ).command
        command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        ctx.meta["arguments"] = list(args)
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for near in get_close_matches(args[0], COMMANDS, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near!r}?")
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeated_options(command, rest)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, group in COMMAND_GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(without_secrets(error.format_message()), error.ctx) from None
        except (click.ClickException, click.exceptions.Exit):
            raise
        except SeqtoolError as error:
            _fail(error.message(with_flags), error.exit_status)
        except BrokenPipeError:
            raise click.exceptions.Exit(128 + signal.SIGPIPE) from None
        except KeyboardInterrupt:
            raise click.exceptions.Exit(128 + signal.SIGINT) from None
        except MemoryError as error:
            _fail(f"out of memory ({error}); try fewer --threads, or split the longest rows", 1)
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
        except Exception as error:
            if os.environ.get("SEQTOOL_DEBUG"):
                raise
            cause = f"{type(error).__name__}: {error}"
            _fail(f"unexpected {cause}; SEQTOOL_DEBUG=1 shows where, for a bug report", 1)


@click.group(
    "seqtool",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def cli() -> None:
    """Sliding windows, activations and CTC on ragged sequences in Parquet.

    \b
    Examples:
      seqtool enumerate --win 3 tokens.parquet -o windows.parquet
      seqtool ctc-loss speech.parquet --scores | seqtool cat --top 10 --by gap --keep id,gap
    """


class _WithoutPandas:
    """Makes `import pandas` fail. pyarrow imports it wherever it is installed, which takes longer
    than most jobs. Looking for it still succeeds, because PyTorch expects no error from that."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # transformers imports pandas if it finds it.
        is_refused = name == "pandas" and "transformers" not in sys.modules
        return ModuleSpec(name, cast(Any, self)) if is_refused else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        raise ModuleNotFoundError(name=module.__name__)


def main() -> NoReturn:
    # A program that calls this function with arguments of its own must not be run again.
    if sys.argv[1:2] == ["infer"] and sys.orig_argv[-len(sys.argv) + 1 :] == sys.argv[1:]:
        restart_with_huge_pages()
    if sys.stderr is None:  # Closed. An output file must not get its descriptor.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    sys.meta_path.insert(0, _WithoutPandas())
    # The libraries of these two allocate all the time, and one heap would halve their speed.
    if sys.argv[1:2] not in (["infer"], ["tokenize"]):
        share_one_heap()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would start a thread a core, never to be used.
    gc.set_threshold(100_000)  # Imports make many objects, and no garbage.
    status = 0
    try:
        stop_on_signals()
        try:
            cli(prog_name="seqtool")
        finally:
            exit_if_stopped()
    except SystemExit as stop:
        status = int(stop.code or 0)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    # A thread may still wait for input or run a long kernel, whose result nobody wants any more.
    os._exit(status)
