from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.formats import TABLE_FORMATS, TIMED_FORMATS
from seqtool.transforms.ctc.decode import NORMALIZE_MODES, USUAL_BEAM, WIDEST_BEAM, CtcDecode


@table_command(CtcDecode, formats=[*TABLE_FORMATS, *TIMED_FORMATS])
@options.count(
    "--beam",
    f"Use beam search with N beams. --lm, --hotwords and --nbest imply {USUAL_BEAM}.",
    most=WIDEST_BEAM,
)
@options.path(
    "--lm",
    help="An n-gram language model: an ARPA file, a KenLM binary file, or a Hugging Face folder.",
)
@options.option(
    "--alpha",
    type=float,
    metavar="X",
    help="The language model's weight. Default: its folder's, or else 0.5.",
)
@options.option(
    "--beta",
    type=float,
    metavar="X",
    help="The bonus for each word. Default: the model folder's, or else 1.5.",
)
@options.switch(
    "--spaced",
    help="With --lm: the recogniser writes spaces between the words of Chinese, Thai and the like.",
)
@options.path(
    "--hotwords",
    metavar="FILE",
    help="Phrases to favour, one per line. A tab and a weight may follow (default 10).",
)
@options.count("--nbest", "Add `nbest`: up to N texts, with their scores.", most=WIDEST_BEAM)
@options.switch("--words", help="Add `words`, with their times and confidence.")
@options.times
@options.column(
    "--ref", "--text", "ref", help="The column with the true text. Adds `wer` and `cer`."
)
@options.choice(
    "--normalize",
    among=NORMALIZE_MODES,
    help="How --ref is compared, as in `seqtool wer`. Default: basic, or none for phones.",
)
@options.frames
def command() -> None:
    """Decode logits, greedily or by beam search with a language model.

    Adds `decoded`, the class ids, and with a vocabulary `hypothesis`, the text. With --ref, the
    summary gives the error rates of the whole corpus.

    \b
    Examples:
      seqtool ctc-decode speech.parquet --vocab vocab.json --ref text --keep id
      seqtool ctc-decode corpus.parquet --lm 5gram.bin | seqtool wer --summary
      seqtool ctc-decode talk.npy --vocab vocab.json --frame-ms 20 -o talk.srt
    """
