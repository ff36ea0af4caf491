"""The options of `Wer`, and its plan for scoring each row."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from seqtool.arrow.buffers import from_numpy, spread
from seqtool.errors import UsageError, check_choice, check_count, quoted_list
from seqtool.formats.options import ReadOptions, WriteOptions
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.columns import TEXT_NAMES, usual_texts
from seqtool.layouts.metadata import ERROR_FIELD, get_metadata, set_metadata
from seqtool.text.scoring.edits import WordCounts
from seqtool.text.scoring.normalisers import NORMALISERS
from seqtool.transforms.base.bad_rows import add_error_field, record_row_errors
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import OutputScope, ScoredColumns, TolerantTransform
from seqtool.transforms.wer.scoring import Scorer, Scores, as_deleted, rate_lines, rates
from seqtool.transforms.wer.summaries import Confusions, Summary

_RESULTS = pa.schema(
    dict.fromkeys(WordCounts._fields, pa.int64()) | dict.fromkeys(("wer", "cer"), pa.float64())
)
_DIFF = set_metadata(pa.field("diff", pa.string()), "diff", "words")


@dataclass(frozen=True, kw_only=True)
class Wer(TolerantTransform):
    """Compares two columns of text, and adds each row's `hits`, `substitutions`, `deletions`,
    `insertions`, `wer` and `cer`. The rates are fractions, not percentages.

    ref: The column of true texts. Without it, `text`, `sentence` or `transcript` is used.
    hyp: The column of recognised texts. Default "hypothesis".
    normalize: How both texts are normalised: "basic" ignores case and punctuation, "english" is
        Whisper's normaliser, and "none" does neither. Default "basic".
    summary: Whether to give one row of totals, with a 95 % interval, instead of the input's rows.
    by: A column to group by. Gives a summary row for each of its values.
    baseline: The column of another system's texts. Gives a summary that compares `hyp` with it.
    confusions: Give this many of the commonest errors, instead of the input's rows.
    diff: Whether to add `diff`: both texts, aligned, with the errors marked.
    """

    ref: str | None = None
    hyp: str = "hypothesis"
    normalize: str = "basic"
    summary: bool = False
    by: str | None = None
    baseline: str | None = None
    confusions: int | None = None
    diff: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("normalize", self.normalize, NORMALISERS)
        check_count("confusions", self.confusions)
        if self._is_summary and self.confusions is not None:
            raise UsageError(
                "the confusions and the summary are two tables",
                "give `confusions=` without `summary=`, `by=` and `baseline=`",
            )
        if self.scope.needs_all_rows and self.diff:
            raise UsageError("totals have no diff", "leave out `diff=True`")
        if self.scope.needs_all_rows and self.keep is not None:
            raise UsageError(
                "a table of totals carries no input columns",
                "leave out `keep=`; `Cat(keep=)` picks among its own",
            )

    @property
    def _is_summary(self) -> bool:
        return self.summary or self.by is not None or self.baseline is not None

    @property
    def scope(self) -> OutputScope:
        return OutputScope(needs_all_rows=self._is_summary or self.confusions is not None)

    @property
    def scored_column_names(self) -> tuple[str, ...]:
        references = TEXT_NAMES if self.ref is None else [self.ref]
        return (*references, self.hyp, *filter(None, [self.baseline]))

    def read_options(self) -> ReadOptions:
        return super().read_options()._replace(kaldi_text_column=self.hyp)

    def write_options(self) -> WriteOptions:
        return super().write_options()._replace(shows_everything=self.scope.needs_all_rows)

    def scoring(self, schema: pa.Schema) -> ScoredColumns:
        reference = self._columns(schema)["ref"]
        return ScoredColumns(reference, self.hyp, partial(as_deleted, self.normalize))

    def _columns(self, schema: pa.Schema) -> dict[str, str]:
        free = (name for name in usual_texts(schema) if name not in (self.hyp, self.baseline))
        usual = next(free, None)
        ref = usual if self.ref is None else self.ref
        if ref is None:
            raise UsageError(
                f"there is no column of references among {quoted_list(schema.names)}",
                "name it with `ref=`",
            )
        columns = {"ref": ref, "hyp": self.hyp}
        return columns if self.baseline is None else {**columns, "baseline": self.baseline}

    def plan(self, context: Context) -> Plan:
        if context.output.in_place and self.scope.needs_all_rows:
            raise UsageError("in place, the totals would erase the rows", "write another file")
        schema, kept = context.schema, kept_columns(self, context)
        scorer = Scorer(schema, self._columns(schema), self.normalize, self.on_error == "stop")
        if self.confusions is not None:
            return Confusions(scorer, schema, self.confusions)
        if self._is_summary:
            return Summary(scorer, schema, self.by, paired=self.baseline is not None)
        return _EachRow(scorer, schema, kept, self.diff)

    def summary_figures(self, tally: Tally) -> list[str]:
        units = {"WER": "word", "CER": "character"}
        if self.baseline is not None:
            units["baseline WER"] = "word"
        return rate_lines(tally, units, self.normalize)


class _EachRow(Plan):
    def __init__(self, scorer: Scorer, schema: pa.Schema, kept: list[str], diff: bool) -> None:
        self._results = _RESULTS.append(_DIFF) if diff else _RESULTS
        # Earlier scores are replaced. But `hits` without the other counts is the user's column.
        has_counts = set(WordCounts._fields) <= set(schema.names)
        old_diffs = [field.name for field in schema if get_metadata(field, "diff")]
        replaced = [*self._results.names, *old_diffs]
        for name in (name for name in self._results.names if name in kept):
            is_score = name in ("wer", "cer", *old_diffs) or (has_counts and name != _DIFF.name)
            if not is_score or name in scorer.columns:
                raise UsageError(
                    f"the input already has a column {name!r}",
                    "leave the old one out with `drop=`",
                )
        self._scorer, self._kept = scorer, [name for name in kept if name not in replaced]
        fields = {field.name: field for field in (*map(schema.field, self._kept), *self._results)}
        if not scorer.stops:
            add_error_field(fields)
        self.schema = carry_metadata(schema, list(fields.values()))
        self.results = self._results.names + ([] if scorer.stops else [ERROR_FIELD.name])

    def _diffs(self, scores: Scores) -> pa.Array:
        from seqtool.text.scoring.diffs import as_diff  # Its imports are slow.

        return pa.array(map(as_diff, scores.words.aligned()), pa.string())

    def _score_batch(self, source_batch: SourceBatch) -> tuple[pa.RecordBatch, Tally]:
        scores, batch = self._scorer.score(source_batch), source_batch.batch
        results = [*map(from_numpy, scores.words.counts())]
        results += [rates(*scores.words.errors), rates(*scores.characters)]
        if _DIFF.name in self._results.names:
            results.append(self._diffs(scores))
        columns = {name: batch[name] for name in self._kept}
        for name, result in zip(self._results.names, results, strict=True):
            columns[name] = spread(result, scores.rows, batch.num_rows)
        if not self._scorer.stops:
            record_row_errors(scores.row_errors, source_batch, columns, scores.tally)
        return pa.RecordBatch.from_pydict(columns, self.schema), scores.tally

    def run(self, table: Input) -> Batches:
        reads = list(dict.fromkeys([*self._kept, *self._scorer.columns]))
        return table.map(self._score_batch, table.read_batches(reads, self._scorer.growth))
