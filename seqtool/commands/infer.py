import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.infer.transform import Infer


@table_command(Infer, without=["kernel"])
@click.option(
    "--model",
    required=True,
    metavar="NAME|FOLDER",
    help="A Hugging Face CTC model: its folder, or its name on the hub.",
)
@options.column("--audio", help="In a table, the paths of the recordings.")
@click.option("--language", metavar="CODE", help="Of a model with an adapter for each, as MMS.")
@options.count("--channel", "Only this channel, from 0. Default: the mean of all.", least=0)
def command() -> None:
    """Add `logits`: what a CTC model gives for each recording.

    INPUT is WAV, FLAC, OGG or MP3 files, a folder of them, or a table of their paths. The column
    records the model's tokens, blank and frame length, so later commands need none of them.

    \b
    Example:
      seqtool infer audio/ --model facebook/wav2vec2-base-960h | seqtool ctc-decode --keep id
    """
