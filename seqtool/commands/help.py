"""Lays out `--help`: a command's own options first, and then the shared ones in sections."""

from typing import Any

import click

OWN = "Options"
SEQUENCES = "Where the sequences are (by default found by their column names)"
LOGITS = "Where the logits are (by default found by their column names)"
VOCABULARY = "What the classes mean"
TRANSCRIPTS = "Where the transcripts are"
ROWS_AND_COLUMNS = "Choosing rows and columns"
READING = "More input"
WRITING = "Output"
TIMED_TEXT = "Subtitles and other timed text"
RUNNING = "Running"
_ORDER = (
    OWN,
    SEQUENCES,
    TRANSCRIPTS,
    LOGITS,
    VOCABULARY,
    WRITING,
    TIMED_TEXT,
    ROWS_AND_COLUMNS,
    READING,
    RUNNING,
)


class Option(click.Option):
    def __init__(self, *arguments: Any, section: str = OWN, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.section = section

    def get_help_extra(self, ctx: click.Context) -> Any:
        """Without ranges such as [1<=x<=4096], which an error gives when they matter."""
        return {key: text for key, text in super().get_help_extra(ctx).items() if key != "range"}


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in _ORDER}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections[option.section if isinstance(option, Option) else RUNNING].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)
