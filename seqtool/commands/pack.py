from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.pack.pack import Pack


@table_command(Pack)
@options.columns("--by", help="The id: each has one sequence.")
@options.switch("--runs", help="An id that comes back starts a new sequence.")
@options.sequences("Pack only this, and what shares its companions.")
def command() -> None:
    """Make a table with one sequence per row, as plain lists.

    From one step per row: give --by, or --offsets for a column of N+1 offsets followed by nulls. The
    other columns become lists.

    From several sequences per row, padded rows or flat rows: the column that describes them is
    applied and dropped.

    \b
    Examples:
      seqtool pack --by sentence_id steps.parquet | seqtool enumerate --win 3
      seqtool pack tokens_offsets.parquet -o tokens.parquet
    """
