from seqtool.commands import options
from seqtool.commands.table_command import table_command
from seqtool.transforms.tokenize import Tokenize


@table_command(Tokenize, without=["kernel"], hidden=["device", "values"])
@options.option(
    "--tokenizer",
    required=True,
    metavar="NAME|PATH",
    help="A tokenizer.json, a SentencePiece model, a folder with one, or a name on the Hugging "
    "Face hub.",
)
@options.switch(
    "--special-tokens", help="Add the tokens that the tokenizer puts around a text, such as [CLS]."
)
@options.column(
    "-c",
    "--column",
    help="The column of text. Default: text, sentence or transcript, or else the only one.",
)
def command() -> None:
    """Add `input_ids`: the token ids of each text. They are never truncated or padded.

    \b
    Example:
      seqtool tokenize --tokenizer openai-community/gpt2 corpus.jsonl --drop text -o ids.parquet
    """
