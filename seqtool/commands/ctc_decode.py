import click

from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.formats import TABLE_FORMATS, TIMED_FORMATS
from seqtool.transforms.ctc.decode import NORMALIZE_MODES, USUAL_BEAM, WIDEST_BEAM, CtcDecode


@table_command(CtcDecode, formats=[*TABLE_FORMATS, *TIMED_FORMATS])
@options.frames
@options.column("--ref", "--text", "ref", help="The true text; adds `wer` and `cer`.")
@options.choice(
    "--normalize",
    among=NORMALIZE_MODES,
    help="For --ref, as in `seqtool wer`. Default: basic, or none for phones.",
)
@options.count(
    "--beam",
    f"Search with this many beams; {USUAL_BEAM} with --lm, --hotwords or --nbest.",
    most=WIDEST_BEAM,
)
@click.option(
    "--lm",
    type=click.Path(readable=False),
    metavar="PATH",
    help="An n-gram model: ARPA, KenLM's binary file, or a Hugging Face folder.",
)
@click.option("--alpha", type=float, help="The model's weight. Default: its folder's, else 0.5.")
@click.option("--beta", type=float, help="Added for each word. Default: its folder's, else 1.5.")
@options.switch("--spaced", help="The recogniser writes spaces between words of Chinese, Thai etc.")
@click.option(
    "--hotwords",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Phrases to favour, one per line, each perhaps with a tab and its weight (10).",
)
@options.count("--nbest", "Add `nbest`: up to this many texts, with scores.", most=WIDEST_BEAM)
@options.switch("--words", help="Add `words`, with their times and confidence.")
@options.times
def command() -> None:
    """Add `decoded`, the likeliest labels: greedily, or by beam search with a language model.

    --vocab adds the text as `hypothesis`. With --ref the summary has the corpus's error rates:
    all errors over all words, not a mean of the rows.

    \b
    Examples:
      seqtool ctc-decode speech.parquet --vocab vocab.json --ref text --keep id
      seqtool ctc-decode corpus.parquet --lm 5gram.bin | seqtool wer --summary
      seqtool ctc-decode talk.npy --vocab vocab.json --frame-ms 20 -o talk.srt
    """
