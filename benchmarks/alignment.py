"""Alignment to a script: what it gets right, and its time: python alignment.py [PEER_PYTHON].

PEER_PYTHON adds `ctc-segmentation`. It is the Python of an environment of its own:

    python -m venv peer && peer/bin/pip install 'numpy<2' cython setuptools wheel
    peer/bin/pip install --no-build-isolation ctc-segmentation
"""

import pickle
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import recordings
from harness import SPEECH, against, best_times, heading, ms, processor, row

import seqtool
from seqtool import Ragged
from seqtool.kernels.contract import UNKNOWN_WORD
from seqtool.ops.ctc.script import ctc_align_script

SHUFFLES = 100
HOUR_COPIES = 17  # Of the speech.
# ctc-segmentation places every sentence, and leaves it to its user to drop those that score badly.
PEER_THRESHOLDS = (-np.inf, -5, -2, -1)


def share(count, total):
    return f"{count:,} of {total:,}"


def totals(joined):
    is_spoken = np.concatenate([recording.truth[:, 1] > 0 for recording in joined])
    return is_spoken.sum(), (~is_spoken).sum()


def own_spans(model, recording):
    return model.sentence_spans([recording.logits], [recording.sentences])


def accuracy(models):
    heading(
        f"Sentences (joined: {SHUFFLES} shuffles)",
        *("model", "right text placed", "swapped text placed"),
        *("joined: spoken within 5 frames", "joined: unspoken left out"),
        *("1 wrong word of 6: placed", "1 of 3: placed", "3 swapped words: placed"),
    )
    for name, model in models.items():

        def placed(logits, texts, model=model):
            return share(model.count_placed(logits, texts), len(texts))

        joined = [recordings.joined(model, seed) for seed in range(SHUFFLES)]
        right = sum(each.count_right(own_spans(model, each)) for each in joined)
        row(
            name,
            placed(*recordings.paired(model.utterances)),
            placed(*recordings.swapped(model.utterances)),
            *map(share, right, totals(joined)),
            *(placed(*recordings.with_a_wrong_word(model, words)) for words in (6, 3)),
            placed(*recordings.swapped(recordings.openings(model, 3))),
        )


def count_timed(model, place):
    """Of the utterances whose word at that place is written as a number, those that time it right.
    Each lies between two others that the text lacks."""
    said, right = model.utterances, 0
    for before, own, after in zip(said[-1:] + said[:-1], said, said[1:] + said[:1], strict=True):
        words = own.text.split()
        words[place] = "1887"
        script = model.script([[" ".join(words)]])
        logits = Ragged.from_sequences([np.concatenate([x.logits for x in (before, own, after)])])
        spans = ctc_align_script(logits, script, 0, model.delimiter).spans.values
        [span] = spans[script.labels.values == UNKNOWN_WORD] - len(before.logits)
        right += abs(span - own.words[place][1:]).max() <= recordings.TOLERANCE
    return right


def unknown(models):
    heading("An unknown word within 5 frames", "model", "first word", "second word", "last word")
    for name, model in models.items():
        row(name, *(share(count_timed(model, at), len(model.utterances)) for at in (0, 1, -1)))


def speed(model):
    heading("Time on one thread", "work", "strict, ms", "script, ms", "ratio", "script's MB")
    said = model.utterances * HOUR_COPIES
    logits, texts = recordings.paired(said)
    hour, words = [np.concatenate(logits)], " ".join(texts).split()
    workloads = {
        f"{len(said)} short rows": (logits, [[text] for text in texts]),
        f"an hour, {len(texts)} sentences": (hour, [texts]),
        f"an hour, {len(words):,} sentences of one word": (hour, [words]),
        "an hour, its text backwards": (hour, [[text[::-1] for text in texts]]),
    }
    for name, (frames, rows) in workloads.items():
        frames, whole = Ragged.from_sequences(frames), model.script([[" ".join(r)] for r in rows])
        strict = partial(seqtool.ctc_align, frames, whole.labels, threads=1)
        script = partial(
            ctc_align_script, frames, model.script(rows), 0, model.delimiter, threads=1
        )
        before, after = best_times(strict, script, rounds=2)
        tracemalloc.start()
        script()
        megabytes = tracemalloc.get_traced_memory()[1] // 10**6
        tracemalloc.stop()
        row(name, ms(before), ms(after), against(after / before, 3, at_most=True), megabytes)


def run_peer(python, model, joined):
    """For each recording: its sentences' spans, their scores, and the seconds that it took."""
    problems = []
    for recording in joined:
        frames = Ragged.from_sequences([recording.logits])
        log_probs = seqtool.activate(frames, "log-softmax").values
        sentences = list(map(model.spell, recording.sentences))
        problems.append((log_probs.tolist(), sentences, model.frame_seconds))
    command = [python, Path(__file__).with_name("alignment_peer.py")]
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(problems)))


def peer(python, models, shuffles=20):
    heading(
        f"Joined recordings beside ctc-segmentation ({shuffles} shuffles)",
        *("model", "method", "spoken within 5 frames", "unspoken left out", "ms a recording"),
    )
    for name, model in models.items():
        joined = [recordings.joined(model, seed) for seed in range(shuffles)]
        start = time.process_time()
        right = sum(each.count_right(own_spans(model, each)) for each in joined)
        seconds = (time.process_time() - start) / shuffles
        row(name, "seqtool", *map(share, right, totals(joined)), ms(seconds))
        found = run_peer(python, model, joined)
        seconds = np.mean([result[2] for result in found])
        for threshold in PEER_THRESHOLDS:
            right = sum(
                recording.count_right(np.array(spans) * (np.array(scores) > threshold)[:, None])
                for recording, (spans, scores, _) in zip(joined, found, strict=True)
            )
            method = f"ctc-segmentation, scores above {threshold}"
            row(name, method, *map(share, right, totals(joined)), ms(seconds))


def main():
    print(processor())
    data = SPEECH.parents[1]
    real = recordings.characters(data)
    models = {
        "characters, 20 ms": real,
        "subwords, 40 ms": recordings.subwords(real, 2),
        "subwords, 80 ms": recordings.subwords(real, 4),
    }
    weak = {
        "characters, logits x 0.25": recordings.weakened(real, 0.25),
        "characters, noise of 2 nats": recordings.weakened(real, noise=2),
        "characters, noise of 4 nats": recordings.weakened(real, noise=4),
    }
    accuracy(models | weak)
    unknown(models)
    book = recordings.book(data)
    error = abs(own_spans(real, book) - book.truth).max() * 0.02
    print(f"\nThe book's sentences are within {error:.2f} s.")
    if len(sys.argv) > 1:
        peer(sys.argv[1], models)
    speed(real)


if __name__ == "__main__":
    main()
