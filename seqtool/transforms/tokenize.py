"""`Tokenize`: turns text into token ids, with a Hugging Face or SentencePiece tokenizer."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import pyarrow as pa

from seqtool.arrow.buffers import from_numpy
from seqtool.arrow.nest import Level
from seqtool.errors import UsageError, first_line, plural, refuse_rows
from seqtool.formats.model_files.tokenizer import read_tokenizer, tokenizer_file
from seqtool.layouts.layout import Result
from seqtool.layouts.metadata import COMPANION_KINDS
from seqtool.layouts.texts import pick_text, read_texts
from seqtool.parallel import usable_cores
from seqtool.ragged import Ragged
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.column_plan import BatchResults, ColumnPlan
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import KernelTransform

_OWN_THREADS = "TOKENIZERS_PARALLELISM"


@dataclass(frozen=True)
class Tokenize(KernelTransform):
    """Adds `input_ids`: each text's token ids, as int32. They are never truncated or padded.

    tokenizer: The path of a tokenizer.json or a SentencePiece model, a folder that has one, or the
        name of a model on the Hugging Face hub.
    column: The column of text. Without it, `text`, `sentence` or `transcript` is used, or else the
        only column of text.
    special_tokens: Whether to add the tokens that the tokenizer puts around a text, such as [CLS].
        For a SentencePiece model, those are its BOS and its EOS, if it has them.
    """

    tokenizer: str | os.PathLike[str]
    _: KW_ONLY
    column: str | None = None
    special_tokens: bool = False
    kernel: ClassVar[None] = None  # type: ignore[misc]  # No option: the library does the work.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.tokenizer, str | os.PathLike):
            raise UsageError(
                f"tokenizer must be a name or a path, not a {type(self.tokenizer).__name__}"
            )

    def side_inputs(self) -> Mapping[str, SideInput]:
        return {"tokenizer": tokenizer_file(self.tokenizer)}

    def plan(self, context: Context) -> Plan:
        return _Tokenizing(self, context)

    def summary_figures(self, tally: Tally) -> list[str]:
        return [plural(tally.sums["tokens"], "token")]


@contextmanager
def _keeping_to(threads: int) -> Iterator[None]:
    """`tokenizers` uses every core, unless this variable tells it to stay on the calling thread."""
    is_ours = threads < usable_cores() and _OWN_THREADS not in os.environ
    if is_ours:
        os.environ[_OWN_THREADS] = "false"
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop(_OWN_THREADS, None)


class _Tokenizing(ColumnPlan):
    growth = 8  # The library's record of a token takes about a hundred bytes.

    def __init__(self, options: Tokenize, context: Context) -> None:
        self._options = options
        self._column, notices = pick_text(context.schema, options.column, "column")
        self._tokenizer = context.side_inputs["tokenizer"].load(read_tokenizer)
        self.set_up_output(options, context, [], required=[self._column])
        self.notices = notices

    def _ids(self, texts: list[str]) -> Ragged:
        def failure(text: str) -> str:
            try:
                self._tokenizer.batch_ids([text], False)
            except Exception as error:
                return f"the tokenizer fails on it: {first_line(str(error))}"
            return ""

        try:
            return self._tokenizer.batch_ids(texts, self._options.special_tokens)
        except Exception:  # Its errors have no class. One is for a word that it has no token for.
            causes = list(map(failure, texts))
            refuse_rows(
                [row for row, x in enumerate(causes) if x], causes.__getitem__, self._column
            )
            raise

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        ids = self._ids(read_texts(batch, self._column).to_pylist())
        # No column of the input is its mask or its length, whatever that is named.
        no_companions = dict.fromkeys(COMPANION_KINDS, "")
        lists = Level(ids.offsets).wrap(from_numpy(ids.values))
        result = Result(self._options.as_ or "input_ids", lists, no_companions)
        return BatchResults([result], sums=Counter(tokens=len(ids.values)))

    def run(self, table: Input) -> Batches:
        with _keeping_to(self._threads):
            yield from super().run(table)
