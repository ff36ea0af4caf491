"""Alignment to a script: a text that the speech follows, but not exactly."""

from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, owners, to_host
from seqtool.errors import DataError, UsageError
from seqtool.kernels import pool
from seqtool.kernels.contract import UNKNOWN_WORD as UNKNOWN_WORD, ScriptBatch
from seqtool.ops.ctc.best_class import best_classes
from seqtool.ops.ctc.input import ctc_batch, lattice_work, refuse_bad_status
from seqtool.ops.ctc.script_costs import FREE_COST, SKIP_COST, UNKNOWN_WORD_COST, contrasts
from seqtool.ops.ctc.unknown_words import unknown_word_spans
from seqtool.ops.dispatch import dtype_name, on_operands_gpu, split_sequences, target_for
from seqtool.ragged import Ragged


class Script(NamedTuple):
    """The sentences of each row.

    The delimiter, if there is one, comes between the words of a sentence, and not between or after
    sentences. The label UNKNOWN_WORD is a whole word that the vocabulary cannot encode.
    """

    labels: Ragged  # All of a row's sentences, one after another.
    sentence_lengths: Ragged  # Labels per sentence, at least 1. A row may have no sentences.
    sentence_characters: Ragged  # Spaces included. Count a Chinese character or the like as 3.


class ScriptAlignment(NamedTuple):
    """Host arrays. `spans` and `scores` are per label, and the other Ragged are per frame.

    A label that was not spoken has the span [0, 0] and the score 0. That applies to every label of
    a skipped sentence, and to any unknown word for which there is no speech.
    """

    path_score: Array  # Each best path's log-probability, costs included. There is always a path.
    path_gap: Array  # How far the path lies below the frames' best classes, costs included.
    spans: Ragged  # [labels, 2]: a label's first frame, and the one after its last.
    scores: Ragged  # Mean probability in the span; for an unknown word, that of what was heard.
    best: Ragged  # Each frame's best class.
    # Each frame's part of `path_gap`. A skip counts at the frame after the last label before it,
    # or at the row's last frame if that label ends the row.
    lost: Ragged
    is_unscripted: Ragged  # bool: the frame is speech that is in no sentence.


@on_operands_gpu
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
) -> ScriptAlignment:
    """Finds the best path, allowing speech outside the sentences and skipped sentences.

    The search is exact, and breaks ties as `ctc_align` does. Two sentences need a frame between
    them only if equal labels meet, or a sentence between them is skipped. The costs are in
    `script_costs`.

    The search cannot distinguish an unknown word from another, or from unscripted speech next to
    it, so `unknown_word_spans` divides that speech afterwards. Such a word's span runs from the
    first to the last of its frames whose best class is neither the blank nor the delimiter.
    """
    target = target_for(device, kernel, threads, logits, *script)
    script = Script(*(Ragged.unchecked(to_host(part.values), part.offsets) for part in script))
    rows = ctc_batch(logits, script.labels, blank, scores, False)
    _check(script, delimiter, rows.logits.shape[1])
    best = to_host(best_classes(rows, target))
    lengths, contrast = script.sentence_lengths, contrasts(rows, best)
    sizes = Ragged.unchecked(lengths.values + script.sentence_characters.values, lengths.offsets)
    skip_rates = np.repeat(SKIP_COST * contrast, lengths.lengths)
    batch = ScriptBatch(
        rows,
        lengths.offsets,
        _running_totals(lengths),
        skip_rates * _running_totals(sizes),
        rows.blank if delimiter is None else delimiter,
        FREE_COST * contrast,
        UNKNOWN_WORD_COST * contrast,
    )
    path_score, status = np.empty(len(logits)), np.empty(len(logits), np.int8)
    spans, means = np.empty((len(rows.labels), 2), np.int64), np.empty(len(rows.labels))
    lost, is_unscripted = np.empty(len(rows.logits)), np.empty(len(rows.logits), bool)
    run = pool.load("ctc_script", dtype_name(rows.logits.dtype), target)
    split_sequences(
        target,
        len(logits),
        lambda: lattice_work(rows),
        lambda a, b: run(
            path_score[a:b], status[a:b], spans, means, lost, is_unscripted, batch.part(a, b)
        ),
    )
    if status.any():
        refuse_bad_status(status, rows, script.labels.keep(rows.labels != UNKNOWN_WORD))

    path_gap = Ragged.unchecked(lost, logits.offsets).reduce("sum")
    _charge_skips(path_gap, lost, spans, lengths, skip_rates * sizes.values, logits.offsets)
    result = ScriptAlignment(
        path_score,
        path_gap,
        Ragged.unchecked(spans, rows.label_offsets),
        Ragged.unchecked(means, rows.label_offsets),
        Ragged.unchecked(best, logits.offsets),
        Ragged.unchecked(lost, logits.offsets),
        Ragged.unchecked(is_unscripted, logits.offsets),
    )
    unknown_words = np.flatnonzero((rows.labels == UNKNOWN_WORD) & (spans[:, 1] > 0))
    for row in np.unique(owners(rows.label_offsets, unknown_words)):
        _time_unknown_words(result, int(row), script, batch)
    return result


def _running_totals(counts: Ragged) -> Array:
    totals = offsets_of(counts.values)
    return np.asarray(totals[1:] - np.repeat(totals[counts.offsets[:-1]], counts.lengths))


def _check(script: Script, delimiter: int | None, classes: int) -> None:
    labels, lengths, characters = script
    if not np.array_equal(lengths.offsets, characters.offsets) or (characters.values < 0).any():
        raise DataError("each sentence needs a length and a number of characters")
    if (lengths.values < 1).any() or not np.array_equal(lengths.reduce("sum"), labels.lengths):
        raise DataError("a row's sentences must hold all its labels, and one at least each")
    if delimiter is not None and not 0 <= delimiter < (classes or np.inf):
        raise UsageError(f"delimiter {delimiter} is not one of the {classes} classes")


def _charge_skips(
    path_gap: Array, lost: Array, spans: Array, lengths: Ragged, costs: Array, offsets: Offsets
) -> None:
    """Adds the costs of skipped sentences to `path_gap` and `lost`, in place. `lengths` and `costs`
    are per sentence, and `offsets` are the frame offsets."""
    row = np.repeat(np.arange(len(lengths)), lengths.lengths)
    ends = spans[offsets_of(lengths.values)[1:] - 1, 1]
    costs = np.where(ends == 0, costs, 0)
    np.add.at(path_gap, row, costs)
    frames = np.minimum(np.maximum.accumulate(offsets[row] + ends), offsets[row + 1] - 1)
    has_frames = frames >= offsets[row]
    np.add.at(lost, frames[has_frames], costs[has_frames])


def _time_unknown_words(
    result: ScriptAlignment, row: int, script: Script, batch: ScriptBatch
) -> None:
    labels, best, spans = script.labels[row].ravel(), result.best[row], result.spans[row]
    is_speech = (best != batch.rows.blank) & (best != batch.delimiter)
    spans[:] = unknown_word_spans(
        spans,
        labels == UNKNOWN_WORD,
        labels == batch.delimiter,
        script.sentence_lengths[row],
        script.sentence_characters[row],
        np.flatnonzero(is_speech),
    )
    logits = batch.rows.logits[batch.rows.frame_offsets[row] :]
    for word in np.flatnonzero(labels == UNKNOWN_WORD):
        span = slice(*spans[word])
        result.is_unscripted[row][span] = False
        result.scores[row][word] = 0
        if span.stop:
            heard = to_host(logits[span])[is_speech[span]].astype(np.float64)
            denominators = np.exp(heard - heard.max(1, keepdims=True)).sum(1)
            result.scores[row][word] = (1 / denominators).mean()
