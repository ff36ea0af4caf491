from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.formats import TABLE_FORMATS, TIMED_FORMATS
from seqtool.transforms.cat import Cat


@table_command(Cat, formats=[*TABLE_FORMATS, "megatron", *TIMED_FORMATS])
@options.count("--head", "Write only the first N rows.", least=0)
@options.count("--top", "Write only the N rows with the largest --by, largest first.", least=0)
@options.column(
    "--by", help="What --top ranks by: a column, or an expression such as -loss or 'len(text)'."
)
@options.timed_text
def command() -> None:
    """Show, convert, filter or concatenate tables.

    \b
    Examples:
      seqtool cat speech.parquet --head 3 --keep id,text
      seqtool cat scored.parquet --where 'len(text) > 0' --top 20 --by gap
      seqtool cat a.parquet b.jsonl -o both.arrow
      seqtool cat aligned.parquet --format srt -o subtitles/
    """
