from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.ctc_decode import CtcDecode


@table_command(CtcDecode)
@options.frames
@options.column("--ref", "--text", "ref", help="The true text; adds `wer` and `cer`.")
def command() -> None:
    """Add `decoded`: each frame's best class, with repeats merged and blanks dropped.

    --vocab adds the text as `hypothesis`. With --ref the summary has the corpus's error rates:
    all errors over all words, not a mean of the rows.

    \b
    Example:
      seqtool ctc-decode speech.parquet --vocab vocab.json --ref text --keep id
    """
