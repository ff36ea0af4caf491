from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.pack.pack import Pack


@table_command(Pack)
@options.columns("--by", help="Make one sequence of the rows that agree in these columns.")
@options.switch("--runs", help="With --by, start a new sequence when an earlier id comes back.")
@options.sequences("Pack only this column, and those that share its offsets, lengths or mask.")
def command() -> None:
    """Make a table with one sequence per row, as plain lists.

    If each row is one step, give --by, or --offsets for a column of N+1 offsets followed by nulls.
    The other columns become lists.

    If the rows have offsets, lengths, a mask or a shape, that column is applied and then dropped.

    \b
    Examples:
      seqtool pack --by sentence_id steps.parquet | seqtool enumerate --win 3
      seqtool pack tokens_offsets.parquet -o tokens.parquet
    """
