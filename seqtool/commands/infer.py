from seqtool.acoustic.engines import DTYPES, KERNELS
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
@options.option(
    "--blank",
    type=int,
    metavar="N",
    help="The class of the blank, if the model's config and tokenizer disagree.",
)
@options.choice(
    "--kernel", among=KERNELS, help="What runs the model. Default: openvino, where it can."
)
@options.choice(
    "--dtype", among=DTYPES, help="bfloat16 is faster and a little less exact. Default: float32."
)
def command() -> None:
    """Run a CTC model on recordings, and add its output as `logits`.

    INPUT is audio or video files, a folder of them, a Kaldi data folder, or a table of paths. A row
    with `start`, `end`, `duration` or `channel` is that part of its file. The model's vocabulary
    and frame duration are stored with the column, so later commands need no options for them.

    \b
    Example:
      seqtool infer audio/ --model facebook/wav2vec2-base-960h | seqtool ctc-decode --keep id
    """
