from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.infer.transform import Infer


@table_command(Infer, without=["kernel"], hidden=["values"])
@options.option(
    "--model",
    required=True,
    metavar="NAME|FOLDER",
    help="A Hugging Face CTC model: its name on the hub, or its folder.",
)
@options.column("--audio", help="If INPUT is a table, the column with the paths of the recordings.")
@options.option(
    "--language",
    metavar="CODE",
    help="The language, for a model with an adapter for each, such as MMS.",
)
@options.count(
    "--channel", "Use only this channel, counted from 0. Default: the mean of all.", least=0
)
def command() -> None:
    """Run a CTC model on recordings, and add its output as `logits`.

    INPUT is WAV, FLAC, OGG or MP3 files, a folder of them, or a table of their paths. The model's
    vocabulary and frame duration are stored with the column, so later commands need no options for
    them.

    \b
    Example:
      seqtool infer audio/ --model facebook/wav2vec2-base-960h | seqtool ctc-decode --keep id
    """
