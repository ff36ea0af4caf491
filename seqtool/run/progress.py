"""Prints a run's notices, progress bar and summary on standard error."""

import fcntl
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from seqtool.errors import SeqtoolError, plural, printable, without_secrets
from seqtool.transforms.base.plan import Listener, RequestedNotice
from seqtool.transforms.base.tally import Tally

# A run that ends sooner than this gets no bar, and avoids the cost of importing one.
_BAR_DELAY_SECONDS = 0.3


def _bar() -> Any:
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            if seconds := task.fields.get("seconds"):
                speed = seconds / (time.perf_counter() - task.fields["since"])
                return Text(f"{seconds:,.0f} s of audio, {speed:,.1f}x real time", no_wrap=True)
            return Text(f"{int(task.completed):,} rows, {task.speed or 0:,.0f} rows/s")

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(25),
        Rate(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def _claim_terminal(until: ExitStack) -> bool:
    """Locks the terminal, since the commands of a pipeline would draw their bars over each other.
    Returns False if another command has it."""
    with suppress(OSError):
        terminal = os.open(os.ttyname(sys.stderr.fileno()), os.O_WRONLY | os.O_NOCTTY)
        until.callback(os.close, terminal)
        try:
            fcntl.flock(terminal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


class Progress(Listener):
    """Prints notices, a bar on a terminal, and a closing summary. Any thread may call it.

    Without a `command` it prints nothing, and when `quiet` only errors and requested notices.
    `size` is the total size of the inputs, in bytes. A command that `is_piped` its input starts its
    bar only with its first work, so that the terminal goes to the command that it waits for.
    """

    def __init__(
        self,
        command: str = "",
        format_options: Callable[[str], str] = str,
        quiet: bool = True,
        size: int = 0,
        is_piped: bool = False,
    ) -> None:
        self._command, self._format_options, self._quiet, self._size = (
            command,
            format_options,
            quiet,
            size,
        )
        self._started = time.perf_counter()
        self._said: set[str] = set()
        self._rows = self._rows_opened = self._size_opened = 0
        self._audio_seconds = self._audio_rows = self._audio_since = 0.0
        self._lock = threading.Lock()
        self._bar: Any = None
        self._showing = ExitStack()
        self._timer: threading.Timer | None = None
        if not quiet and sys.stderr.isatty():
            self._timer = threading.Timer(_BAR_DELAY_SECONDS, self._show_bar)
        if not is_piped:
            self._update()

    def say(self, *messages: str | SeqtoolError) -> None:
        """Prints each distinct message only once, since every shard has the same notices."""
        for message in messages if self._command else ():
            if self._quiet and not isinstance(message, RequestedNotice | SeqtoolError):
                continue
            text = (
                self._format_options(message)
                if isinstance(message, str)
                else message.message(self._format_options)
            )
            with self._lock:
                if text not in self._said:
                    self._said.add(text)
                    line = f"seqtool {self._command}: {printable(without_secrets(text))}"
                    print(line, file=sys.stderr, flush=True)

    def _show_bar(self) -> None:
        bar = _bar()
        with self._lock:
            if self._timer is not None and _claim_terminal(until=self._showing):
                self._bar, self._task = bar, bar.add_task(self._command, total=None)
                self._update()
                self._showing.enter_context(bar)

    def _update(self) -> None:
        if self._timer is not None and self._timer.ident is None:
            self._timer.start()
        if self._bar is not None:
            # Files that are not open yet are taken to have rows of the same size.
            total = (
                self._rows_opened * self._size / self._size_opened if self._size_opened else None
            )
            self._bar.update(
                self._task,
                completed=max(self._rows, self._audio_rows),
                total=total,
                seconds=self._audio_seconds,
                since=self._audio_since,
            )

    def expect(self, rows: int | None, size: int) -> None:
        """Records that inputs of `size` bytes were opened. `rows` is their row count, if known."""
        with self._lock:
            if rows is not None:
                self._rows_opened += rows
                self._size_opened += size

    def advance(self, rows: int) -> None:
        with self._lock:
            self._rows += rows
            self._update()

    def advance_audio(self, seconds: float, rows: float) -> None:
        with self._lock:
            self._audio_since = self._audio_since or time.perf_counter()
            self._audio_seconds += seconds
            self._audio_rows += rows
            self._update()

    def hide_bar(self) -> None:
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            self._showing.close()
            self._timer = self._bar = None

    close = hide_bar

    def summarise(self, tally: Tally, destination: str, figures: list[str]) -> None:
        self.hide_bar()
        if not self._quiet:
            read, written = tally.rows_read, tally.rows_written
            rows = plural(written, "row") + (f" from {read:,}" if read != written else "")
            head = f"{rows} to {destination} in {time.perf_counter() - self._started:.2f} s"
            self.say("; ".join([head, *figures, *tally.summary_lines()]))
