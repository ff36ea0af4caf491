import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.formats import TABLE_FORMATS
from seqtool.transforms.ctc_align import CtcAlign


@table_command(CtcAlign, formats=[*TABLE_FORMATS, "ctm"])
@options.frames
@options.transcripts
@click.option(
    "--frame-ms", type=float, metavar="MS", help="A frame's length; adds `start_s` and `end_s`."
)
@options.column("--id", help="What names the recording in CTM; default id.")
def command() -> None:
    """Add the best path of each transcript: `path_score`, `spans` and, with --text, `words`.

    A span runs from frame `start` up to frame `end`, and its `score` is the mean probability of
    its frames. A transcript that cannot be aligned gets nulls.

    \b
    Example:
      seqtool ctc-align speech.parquet --text text --vocab vocab.json --frame-ms 20 --format ctm
    """
