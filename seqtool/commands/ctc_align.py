from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.formats import TABLE_FORMATS, TIMED_FORMATS
from seqtool.text.alignment.sentences import SENTENCE_RULES
from seqtool.transforms.ctc.align import CtcAlign


@table_command(CtcAlign, formats=[*TABLE_FORMATS, *TIMED_FORMATS])
@options.frames
@options.transcripts
@options.switch("--strict", help="Force all the text onto all the speech, as --labels does.")
@options.choice(
    "--sentences", among=SENTENCE_RULES, help="By punctuation and blank lines (default), or lines."
)
@options.times
def command() -> None:
    """Add the times of each transcript's `spans`, `words` and `sentences`, and their scores.

    Speech that the text lacks is `unscripted`, and text that was not spoken has null times. A large
    `worst_gap` marks a doubtful row, and a word's `gap` and `heard` say where and why.

    \b
    Examples:
      seqtool ctc-align corpus.parquet | seqtool report -o suspects.html
      seqtool ctc-align book.npy --join book.txt --vocab vocab.json --frame-ms 20 -o book.srt
    """
