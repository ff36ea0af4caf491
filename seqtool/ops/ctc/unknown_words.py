"""Finds times for unknown words, from the speech between the words that could be encoded."""

from itertools import pairwise

import numpy as np

from seqtool.arrays import Array, offsets_of

# A silence that lasts as long as this many characters of the row's speech ends a phrase.
PAUSE_CHARACTERS = 5


def unknown_word_spans(
    spans: Array,
    is_unknown_word: Array,
    is_delimiter: Array,
    sentence_lengths: Array,
    sentence_characters: Array,
    speech: Array,
) -> Array:
    """Returns one row's spans, with each unknown word given its share of the frames `speech`.

    Inside a sentence, unknown words take all the speech between their neighbours. At its edge they
    take one phrase, and the rest is unscripted. Consecutive ones are split at the longest silences,
    and a delimiter between two takes the frames between them, which may be none. A word for which
    there is no speech gets an empty span.
    """
    sentence = np.repeat(np.arange(len(sentence_lengths)), sentence_lengths)
    is_placed = spans[:, 1] > 0
    is_between_unknown = (
        is_placed & is_delimiter & np.roll(is_unknown_word, 1) & np.roll(is_unknown_word, -1)
    )
    anchors = np.flatnonzero(is_placed & ~is_unknown_word & ~is_between_unknown)
    words = np.flatnonzero(is_placed & is_unknown_word)
    pause = _pause_frames(spans, is_unknown_word, sentence_lengths, sentence_characters)
    spans = spans.copy()
    spans[words] = 0
    following = np.searchsorted(anchors, words)
    for after in np.unique(following):
        run = words[following == after]
        first = np.searchsorted(speech, spans[anchors[after - 1], 1]) if after else 0
        last = np.searchsorted(speech, spans[anchors[after], 0]) if after < len(anchors) else None
        frames = speech[first:last]
        ends_sentence = after > 0 and sentence[anchors[after - 1]] == sentence[run[0]]
        goes_on = after < len(anchors) and sentence[anchors[after]] == sentence[run[-1]]
        groups = np.split(run, np.flatnonzero(np.diff(sentence[run])) + 1)
        phrases = np.split(frames, np.flatnonzero(np.diff(frames) > pause) + 1)
        if len(phrases) < len(groups) or (len(groups) == 1 and ends_sentence and goes_on):
            groups, phrases = [run], [frames]
        # Words that end a sentence take the first phrase. Headings and first words take the last.
        chosen = phrases[-len(groups) :]
        if ends_sentence:
            chosen[0] = phrases[0]
        for group, phrase in zip(groups, chosen, strict=True):
            _divide_frames(spans, group, phrase)
    for i in np.flatnonzero(is_between_unknown):
        spans[i] = (spans[i - 1, 1], spans[i + 1, 0]) if spans[i + 1, 1] else 0
    return spans


def _pause_frames(spans: Array, is_unknown_word: Array, lengths: Array, characters: Array) -> float:
    """Estimates a pause in frames from the known labels' pace, as the frame rate is not given."""
    starts, is_known = spans[:, 0], (spans[:, 1] > 0) & ~is_unknown_word
    is_step = is_known[:-1] & is_known[1:]
    is_step[offsets_of(lengths)[1:-1] - 1] = False
    if not is_step.any():
        return np.inf
    labels_per_character = lengths.sum() / max(1, characters.sum())
    return float(PAUSE_CHARACTERS * np.diff(starts)[is_step].mean() * labels_per_character)


def _divide_frames(spans: Array, words: Array, frames: Array) -> None:
    if len(frames):
        cuts = np.sort(np.argsort(-np.diff(frames), kind="stable")[: len(words) - 1]) + 1
        for word, (start, end) in zip(words, pairwise([0, *cuts, len(frames)]), strict=False):
            spans[word] = frames[start], frames[end - 1] + 1
