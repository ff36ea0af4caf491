"""What a run says on standard error."""

import sys
import threading
import time
from typing import Any

from seqtool.errors import plural, printable
from seqtool.run.tally import Tally

# A run that is over by then gets no bar, and does not pay for importing one.
_BAR_DELAY_SECONDS = 0.3


def _bar() -> Any:
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            return Text(f"{int(task.completed):,} rows, {task.speed or 0:,.0f} rows/s")

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        Rate(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


class Progress:
    """Notes as they come, a bar on a terminal, and one line at the end."""

    def __init__(self, command: str, quiet: bool) -> None:
        self.tally = Tally()
        self._command, self._quiet = command, quiet
        self._started = time.perf_counter()
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self._bar: Any = None
        self._timer: threading.Timer | None = None

    def say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print(f"seqtool {self._command}: {printable(text)}", file=sys.stderr, flush=True)

    def show_bar(self, rows: int | None) -> None:
        def show() -> None:
            bar = _bar()
            with self._lock:
                if self._timer is not None:
                    self._task = bar.add_task(
                        self._command, total=rows, completed=self.tally.rows_read
                    )
                    self._bar = bar
                    bar.start()

        if not self._quiet and sys.stderr.isatty():
            self._timer = threading.Timer(_BAR_DELAY_SECONDS, show)
            self._timer.start()

    def advance(self, tally: Tally) -> None:
        with self._lock:
            self.tally.add(tally)
            if self._bar is not None:
                self._bar.update(self._task, completed=self.tally.rows_read)

    def hide_bar(self) -> None:
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            if self._bar is not None:
                self._bar.stop()
            self._timer = self._bar = None

    def summarise(self, destination: str, figures: list[str]) -> None:
        if self._quiet:
            return
        read, written = self.tally.rows_read, self.tally.rows_written
        rows = plural(written, "row") + (f" from {read:,}" if read != written else "")
        head = f"{rows} to {destination} in {time.perf_counter() - self._started:.2f} s"
        self.say("; ".join([head, *figures, *self.tally.sentences()]))
