from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.formats import TABLE_FORMATS, TIMED_FORMATS
from seqtool.text.alignment.sentences import SENTENCE_RULES
from seqtool.transforms.ctc.align import CtcAlign


@table_command(CtcAlign, formats=[*TABLE_FORMATS, *TIMED_FORMATS])
@options.switch("--strict", help="Force all of the text onto all of the speech, as --labels does.")
@options.choice(
    "--sentences",
    among=SENTENCE_RULES,
    help="Sentences end at punctuation and blank lines (default), or at every line break.",
)
@options.times
@options.transcripts
@options.frames
def command() -> None:
    """Find when each transcript's `words`, `sentences` and labels (`spans`) were spoken.

    Text that was not spoken gets null times, and speech that is not in the text is listed in
    `unscripted`. A large `worst_gap` marks a doubtful row. Each word's `gap` and `heard` show where
    the model disagrees.

    \b
    Examples:
      seqtool ctc-align corpus.parquet | seqtool report -o suspects.html
      seqtool ctc-align book.npy --join book.txt --vocab vocab.json --frame-ms 20 -o book.srt
    """
