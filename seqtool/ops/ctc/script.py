"""Alignment to a script: a text that the speech follows, but not exactly."""

from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, to_host
from seqtool.errors import DataError, UsageError
from seqtool.kernels import pool
from seqtool.kernels.contract import WILDCARD, CtcBatch, ScriptBatch
from seqtool.ops.ctc import script_costs as costs
from seqtool.ops.ctc.anchors import safe_cuts
from seqtool.ops.ctc.best_class import best_classes
from seqtool.ops.ctc.input import ctc_batch, lattice_work, refuse_bad_status
from seqtool.ops.dispatch import dtype_name, split_sequences, target_for
from seqtool.ragged import Ragged


class Script(NamedTuple):
    """The words of each row. A word has one or more readings, as 1887 has, and each is some labels.

    A reading ends with the delimiter, if there is one, unless a part ends there. The label WILDCARD
    stands for a character that the vocabulary cannot encode.
    """

    readings: Ragged  # Each reading's labels.
    reading_offsets: Offsets  # From words to readings.
    word_offsets: Offsets  # From rows to words.
    # For each word:
    characters: Array  # With its space. Count a Chinese character or the like as 3.
    starts_part: Array  # bool: a sentence or a remark starts with it, or a remark ends before it.
    is_optional: Array  # bool: it is in a remark, which need not be spoken.

    @property
    def labels(self) -> Ragged:
        """Each row's labels, of all its readings."""
        offsets = self.readings.offsets[self.reading_offsets[self.word_offsets]]
        return Ragged.unchecked(self.readings.values, offsets)


class ScriptAlignment(NamedTuple):
    """Host arrays. `spans` and `scores` are for each of `Script.labels`, and the other Ragged are
    per frame. A label that was not spoken has the span [0, 0] and the score 0."""

    path_score: Array  # Each best path's log-probability, costs included. There is always a path.
    path_gap: Array  # How far the path lies below the frames' best classes, costs included.
    contrasts: Array  # For each row: about what a wrong label costs.
    spans: Ragged  # [labels, 2]: a label's first frame, and the one after its last.
    scores: Ragged  # The mean probability in the span.
    best: Ragged  # Each frame's best class.
    lost: Ragged  # How far the path lies below that.
    is_unscripted: Ragged  # bool: the frame is speech that is in no word.


def _needs_blank(script: Script) -> Array:
    """For each word, whether it may start with a label in which the word before may end."""
    labels, offsets = script.readings.values, script.readings.offsets
    words = np.repeat(np.arange(len(script.characters)), np.diff(script.reading_offsets))
    firsts, lasts, size = labels[offsets[:-1]], labels[offsets[1:] - 1], labels.max(initial=0) + 2
    clashes = np.isin(words * size + firsts, (words + 1) * size + lasts) & (firsts != WILDCARD)
    return np.bincount(words[clashes], minlength=len(script.characters)) > 0


def _priced(script: Script, rows: CtcBatch, delimiter: int, contrasts: Array) -> ScriptBatch:
    word_contrasts = np.repeat(contrasts, np.diff(script.word_offsets))
    sizes = script.readings.lengths[script.reading_offsets[:-1]] + script.characters
    within_parts = np.append(word_contrasts * ~script.starts_part, 0)
    return ScriptBatch(
        rows,
        script.word_offsets,
        script.reading_offsets,
        script.readings.offsets,
        _needs_blank(script),
        costs.SKIP_COST * word_contrasts * sizes * ~script.is_optional,
        costs.OPENING_COST * within_parts,
        costs.CUTTING_COST * within_parts,
        costs.FREE_COST * contrasts,
        costs.WILDCARD_COST * contrasts,
        delimiter,
    )


def _in_pieces(batch: ScriptBatch, script: Script, best: Array) -> tuple[ScriptBatch, Offsets]:
    """Cuts long rows where the path is certain. Also returns the offsets from rows to pieces."""
    rows, words, frames = batch.rows, batch.word_offsets, batch.rows.frame_offsets
    counts = np.ones(len(words) - 1, np.int64)
    for row, row_words, row_frames in safe_cuts(batch, script.characters, best):
        words, frames = np.append(words, row_words), np.append(frames, row_frames)
        counts[row] += len(row_words)
    words, frames = np.sort(words), np.sort(frames)
    labels = batch.label_offsets[batch.reading_offsets[words]]
    pieces = batch._replace(
        rows=rows._replace(frame_offsets=frames, label_offsets=labels, refuse_probabilities=False),
        word_offsets=words,
        free_costs=np.repeat(batch.free_costs, counts),
        wildcard_costs=np.repeat(batch.wildcard_costs, counts),
    )
    return pieces, offsets_of(counts)


def _in_broken_parts(script: Script, spans: Array) -> Array:
    """The words of each sentence of which some, but not all, were left out."""
    is_read = spans[script.readings.offsets[:-1], 1] > 0
    is_spoken = np.diff(offsets_of(is_read)[script.reading_offsets]) > 0
    parts = np.cumsum(script.starts_part)
    spoken, sizes = np.bincount(parts, is_spoken), np.bincount(parts)
    return np.flatnonzero(((spoken > 0) & (spoken < sizes))[parts] & ~script.is_optional)


def _check(script: Script, rows: CtcBatch, delimiter: int | None) -> None:
    classes = rows.logits.shape[1] or np.inf
    if not script.readings.lengths.all() or not np.diff(script.reading_offsets).all():
        raise DataError("each word needs a reading, and each reading a label")
    if delimiter is not None and not 0 <= delimiter < classes:
        raise UsageError(f"delimiter {delimiter} is not one of the {classes} classes")


def ctc_align_script(
    logits: Ragged,
    script: Script,
    blank: int = 0,
    delimiter: int | None = None,
    *,
    scores: str | None = None,
    device: str | None = None,
    kernel: str | None = None,
    threads: int | None = None,
    may_cut: bool = True,
) -> ScriptAlignment:
    """Finds the best path, allowing for speech between the words, and words that were not spoken.

    The costs are in `script_costs`. The search runs on the host, whatever the `device`. It is exact
    between the cuts that `anchors` finds in a long row, and without `may_cut` there are none.
    """
    is_on_cpu = target_for(device, kernel, threads, logits).device == "cpu"
    target = target_for("cpu", kernel if is_on_cpu else None, threads)
    logits, labels = Ragged.unchecked(to_host(logits.values), logits.offsets), script.labels
    rows = ctc_batch(logits, labels, blank, scores, False)
    _check(script, rows, delimiter)
    best = best_classes(rows, target)
    contrasts = costs.contrasts(rows, best)
    batch = _priced(script, rows, rows.blank if delimiter is None else delimiter, contrasts)
    batch, offsets = (
        _in_pieces(batch, script, best) if may_cut else (batch, np.arange(len(logits) + 1))
    )

    count, pieces = int(offsets[-1]), batch.rows
    score, gap, status = np.zeros(count), np.zeros(count), np.empty(count, np.int8)
    spans, means = np.empty((len(rows.labels), 2), np.int64), np.empty(len(rows.labels))
    lost, is_unscripted = np.empty(len(rows.logits)), np.empty(len(rows.logits), bool)
    run = pool.load("ctc_script", dtype_name(rows.logits.dtype), target)

    def search(a: int, b: int) -> None:
        run(score[a:b], gap[a:b], status[a:b], spans, means, lost, is_unscripted, batch.part(a, b))

    split_sequences(target, count, lambda: lattice_work(pieces), search)
    if status.any():
        worst = Ragged.unchecked(status, offsets).reduce("max")
        refuse_bad_status(worst, rows, labels.keep(rows.labels != WILDCARD))
    # A word that the model barely heard is likelier to have been spoken if its sentence was.
    doubtful = _in_broken_parts(script, spans)
    own_rows = np.searchsorted(script.word_offsets, doubtful, "right") - 1
    lengths = script.readings.lengths[script.reading_offsets[doubtful]]
    least = costs.SKIP_COST_IN_SPOKEN_SENTENCE * contrasts[own_rows] * lengths
    batch.skip_costs[doubtful] = np.maximum(batch.skip_costs[doubtful], least)
    for piece in np.unique(np.searchsorted(batch.word_offsets, doubtful, "right") - 1).tolist():
        search(piece, piece + 1)
    if count > len(logits):
        starts = pieces.frame_offsets[:-1] - np.repeat(logits.offsets[:-1], np.diff(offsets))
        spans += (np.repeat(starts, np.diff(pieces.label_offsets)) * (spans[:, 1] > 0))[:, None]
    path_score, path_gap = (Ragged.unchecked(x, offsets).reduce("sum") for x in (score, gap))
    return ScriptAlignment(
        path_score,
        path_gap,
        contrasts,
        *(Ragged.unchecked(values, labels.offsets) for values in (spans, means)),
        *(Ragged.unchecked(values, logits.offsets) for values in (best, lost, is_unscripted)),
    )
