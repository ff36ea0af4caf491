import os
from typing import Any

from seqtool.commands import options
from seqtool.commands.help import Command
from seqtool.commands.table_command import built, table_command
from seqtool.storage.location import STANDARD_STREAM
from seqtool.text.scoring.normalisers import NORMALISERS
from seqtool.transforms.wer.transform import Wer


@table_command(Wer, hidden=["values"])
@options.column("--ref", help="The column of true texts. Default: text, sentence or transcript.")
@options.column("--hyp", help="The column of recognised texts. Default: hypothesis.")
@options.choice(
    "--normalize",
    among=NORMALISERS,
    help="basic (default) ignores case and punctuation, english is Whisper's normaliser, "
    "and none compares the texts as they are.",
)
@options.switch("--summary", help="Write the totals, with a 95 % interval, instead of the rows.")
@options.column("--by", help="Write a summary for each value of this column.")
@options.column(
    "--baseline",
    help="Write a summary that compares with another system, whose texts are in this column.",
)
@options.switch("--diff", help="Add `diff`: both texts, aligned, with the errors marked.")
@options.count("--confusions", "Write the N most common errors instead of the rows.")
def _scoring() -> None:
    """Count the word and character errors between two columns of text.

    Adds `hits`, `substitutions`, `deletions`, `insertions`, `wer` and `cer`. Rates are fractions.
    In a summary they are all errors over all words, not the mean of the rows.

    \b
    Examples:
      seqtool wer results.parquet --ref text --hyp whisper -o scored.parquet
      seqtool wer results.parquet --summary --by speaker
    """


def _with_totals_as_text(**given: Any) -> None:
    """Totals are for reading, also through `tee` or `less`, or in a redirected file."""
    is_piped = given["output"] in (None, STANDARD_STREAM) and not os.isatty(1)
    if is_piped and not given["in_place"] and built(Wer, given).scope.needs_all_rows:
        given["format"] = given["format"] or "tsv"
    assert _scoring.callback is not None
    _scoring.callback(**given)


command = Command("wer", callback=_with_totals_as_text, params=_scoring.params, help=_scoring.help)
