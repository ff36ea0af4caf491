from seqtool.commands import help as sections, options
from seqtool.commands.table_command import table_command
from seqtool.transforms.pack.unpack import Unpack


@table_command(Unpack)
@options.columns("-c", "--column", help="The list columns to unpack. Default: all.")
@options.column(
    "--by", help="The id column. If there is no such column, it is added with each row's number."
)
@options.column("--offsets", help="Write offsets under this name, instead of an id.")
@options.count("--per-row", "Write N sequences per row, beside their offsets.", most=1 << 30)
@options.together(options.lengths, options.shape, section=sections.SEQUENCES)
def command() -> None:
    """Undo `pack`: make a table with one step per row, or with several sequences per row.

    With one step per row, the other columns are repeated, and an empty sequence becomes one null.

    \b
    Examples:
      seqtool unpack tokens.parquet --format tsv
      seqtool unpack tokens.parquet --per-row 100 -o with_offsets.parquet
    """
