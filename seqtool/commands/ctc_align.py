import math
from dataclasses import dataclass
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level, wrap
from seqtool.commands.ctc_columns import TranscriptsTransform, find_ctc_layouts
from seqtool.commands.ctc_options import Frames, Transcripts, frames_options, transcripts_options
from seqtool.commands.options import FORMATS, Shared, column_option, table_command
from seqtool.errors import UsageError
from seqtool.layouts.columns import find_column
from seqtool.layouts.companions import sequences_of
from seqtool.ops.ctc_align import ctc_align, merged_spans
from seqtool.ragged import Ragged
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, as_rows


@dataclass(frozen=True)
class CtcAlign(TranscriptsTransform):
    frame_ms: float | None

    def _lists(
        self, name: str, tokens: pa.Array, spans: Ragged, scores: Array, found: Array
    ) -> pa.Array:
        numbers = {"start": spans.values[:, 0], "end": spans.values[:, 1], "score": scores}
        if self.frame_ms is not None:
            numbers |= {f"{key}_s": numbers[key] * self.frame_ms / 1000 for key in ("start", "end")}
        parts = [tokens, *map(buffers.from_numpy, numbers.values())]
        return Level(spans.offsets, found).wrap(pa.StructArray.from_arrays(parts, [name, *numbers]))

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        problem = self.read_problem(batch)
        nest, vocabulary = problem.logits.nest, self.frames.vocabulary
        with as_rows(nest, self.operands):
            best = ctc_align(
                sequences_of(nest),
                problem.labels,
                optional_last=problem.optional_last,
                **self.settings,
            )
        found = np.isfinite(best.path_score)
        on_path = best.spans.values[:, 1] > 0
        spans = Ragged.unchecked(
            best.spans.values[on_path], offsets_of(on_path)[best.spans.offsets]
        )
        labels, scores = (
            problem.labels.values[on_path].astype(np.int64),
            best.scores.values[on_path],
        )
        columns = [
            buffers.from_numpy(best.path_score, found),
            self._lists("label", buffers.from_numpy(labels), spans, scores, found),
        ]
        if self.given.text is not None and vocabulary is not None:
            texts = vocabulary.decode(Ragged.unchecked(labels, spans.offsets))
            words = pa.array([word for text in texts for word in text.split()], pa.string())
            merged = merged_spans(spans, scores, np.asarray(labels == vocabulary.delimiter))
            columns.append(self._lists("word", words, *merged, found))
        return Outcome(
            [wrap(nest.outline(-1), each) for each in columns], problem.unalignable(~found)
        )


def _for_ctm(
    recording: str | None, frame_ms: float | None, schema: pa.Schema, carry: Carry
) -> Carry:
    if frame_ms is None:
        raise UsageError("CTM is in seconds, so it needs --frame-ms (20 for wav2vec 2.0)")
    if carry.null_bad_rows:
        raise UsageError(
            "CTM has no place for a bad row's cause; write a table with --on-error null"
        )
    name = recording or (carry.keep[0] if carry.keep else "id")
    if pa.types.is_nested(find_column(schema, name, "--id").type):
        raise UsageError(f"column {name!r} cannot name a recording; give another --id")
    return Carry(keep=(name,))


def _plan(
    shared: Shared,
    frames: Frames,
    given: Transcripts,
    frame_ms: float | None,
    recording: str | None,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    layouts = find_ctc_layouts(schema, frames, given)
    notes = layouts[0].record_per_sequence()
    results = [Result.named(shared.name, "path_score", notes), Result("spans", notes=notes)]
    if given.text is not None:
        results.append(Result("words", notes=notes))
    if carry.format == "ctm":
        if layouts[0].companion("offsets") or layouts[0].step_depth > 2:
            raise UsageError("CTM needs one recording a row; pipe it through seqtool pack first")
        carry = _for_ctm(recording, frame_ms, schema, carry)
    elif recording is not None:
        raise UsageError("--id is for --format ctm; other formats take --keep")
    plan = RowPlan(
        CtcAlign(layouts, tuple(results), frames, shared.on, None, given, frame_ms), schema, carry
    )
    plan.own_format = "ctm"
    return plan


@table_command("ctc-align", formats=[*FORMATS, "ctm"])
@frames_options
@transcripts_options
@click.option(
    "--frame-ms", type=float, metavar="MS", help="A frame's length; adds `start_s` and `end_s`."
)
@column_option("--id", "recording", help="What names the recording in CTM; default id.")
def command(
    shared: Shared,
    frames: Frames,
    transcripts: Transcripts,
    frame_ms: float | None,
    recording: str | None,
) -> Planner:
    """Add the best path of each transcript: `path_score`, `spans` and, with --text, `words`.

    A span runs from frame `start` up to frame `end`, and its `score` is the mean probability of
    its frames. A transcript that cannot be aligned gets nulls.

    \b
    Example:
      seqtool ctc-align speech.parquet --text text --vocab vocab.json --frame-ms 20 --format ctm
    """
    if frame_ms is not None and not 0 < frame_ms < math.inf:
        raise UsageError(f"--frame-ms must be a positive number, not {frame_ms}")
    return partial(_plan, shared, frames, transcripts, frame_ms, recording)
