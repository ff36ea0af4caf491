from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.ctc.loss import CtcLoss


@table_command(CtcLoss)
@options.switch("--scores", help="Add `loss_per_frame`, `loss_per_label` and `gap`.")
@options.switch("--grad", help="Add `grad`, the gradient with respect to the logits.")
@options.switch("--norm-by-times", help="Divide the gradient by the number of frames.")
@options.transcripts
@options.frames
def command() -> None:
    """Add `loss`: each sequence's CTC negative log-likelihood.

    Softmax is applied inside, so logits and log-probabilities both work. A transcript that cannot
    be aligned has a loss of inf. `gap` is the loss minus that of the greedy transcript.

    \b
    Examples:
      seqtool ctc-loss speech.parquet --scores | seqtool cat --top 10 --by gap --keep id,gap
      seqtool ctc-loss speech.parquet --text text --vocab vocab.json --scores -o scored.parquet
    """
