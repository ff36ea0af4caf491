"""Alignment to a script: what it gets right, and its time: python alignment.py [PEER_PYTHON].

PEER_PYTHON adds `ctc-segmentation`. It is the Python of an environment of its own:

    python -m venv peer && peer/bin/pip install 'numpy<2' cython setuptools wheel
    peer/bin/pip install --no-build-isolation ctc-segmentation

SUBWORD_LOGITS=FILE adds a real subword model: what `seqtool infer` wrote for the recordings.
"""

import os
import pickle
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import recordings
from harness import SPEECH, against, best_times, heading, ms, processor, row

import seqtool
from seqtool import Ragged
from seqtool.ops.ctc.script import ctc_align_script

SHUFFLES = 100
HOUR_FRAMES = 180_000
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


def within_sentences(models):
    heading(
        "Within a sentence",
        *("model", "beside an aside: within 5 frames"),
        *("beside extra words: within 5 frames", "extra words left out"),
    )
    for name, model in models.items():
        *problem, truth = recordings.with_an_aside(model)
        beside_aside = recordings.share_near(model.word_spans(*problem), truth)
        *problem, truth = recordings.with_extra_words(model)
        spans, is_spoken = model.word_spans(*problem), truth[:, 1] > 0
        beside_extra = recordings.share_near(spans[is_spoken], truth[is_spoken])
        left_out = (spans[~is_spoken, 1] == 0).mean()
        row(name, *(f"{x:.1%}" for x in (beside_aside, beside_extra, left_out)))


def numbers():
    """Writes each spoken number in digits: as it was said, and as two other numbers."""
    heading("Numbers in digits", "written", "rows", "least worst_gap", "median", "greatest")
    names = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
    table = pq.read_table(SPEECH)
    said = [
        (index, words, at)
        for index, words in enumerate(text.lower().split() for text in table["text"].to_pylist())
        for at, word in enumerate(words)
        if word in names
    ]
    rows = table.take([index for index, _, _ in said]).drop_columns("text")
    align = seqtool.CtcAlign(text="text", vocab=SPEECH.with_name("vocab.json"))
    for name, error in {"right": 0, "one more": 1, "1,880 more": 1880}.items():
        texts = [
            " ".join([*words[:at], str(names.index(words[at]) + 1 + error), *words[at + 1 :]])
            for _, words, at in said
        ]
        gaps = seqtool.apply(align, rows.append_column("text", pa.array(texts)))["worst_gap"]
        row(name, len(gaps), *np.quantile(gaps.to_numpy(), [0, 0.5, 1]).round(1))


def boundaries(data):
    heading("Words' times, ms", "times", "words", "starts' bias", "ends' bias", "mean error")
    for name, peaks in {"boundaries": False, "--peaks": True}.items():
        errors = 1000 * recordings.boundary_errors(data, peaks=peaks)
        row(name, len(errors), *errors.mean(0).round(), abs(errors).mean().round())


def long_recordings(model):
    heading("Long recordings", "hours", "seconds", "the search's MB", "equals the full search")
    for hours in (1, 10):
        logits, sentences = recordings.long_recording(model, hours * HOUR_FRAMES)
        problem = Ragged.from_sequences([logits]), model.script([sentences])
        search = partial(ctc_align_script, *problem, 0, model.delimiter)
        [seconds] = best_times(search, rounds=2)
        tracemalloc.start()
        spans = search().spans.values
        megabytes = tracemalloc.get_traced_memory()[1] // 10**6
        tracemalloc.stop()
        is_equal = np.array_equal(spans, search(may_cut=False).spans.values) if hours == 1 else ""
        row(hours, f"{seconds:.2f}", megabytes, is_equal)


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
    if path := os.environ.get("SUBWORD_LOGITS"):
        models["real subwords"] = recordings.inferred(path, data)
    weak = {
        "characters, logits x 0.25": recordings.weakened(real, 0.25),
        "characters, noise of 2 nats": recordings.weakened(real, noise=2),
        "characters, noise of 4 nats": recordings.weakened(real, noise=4),
    }
    accuracy(models | weak)
    within_sentences(models)
    numbers()
    boundaries(data)
    book = recordings.book(data)
    error = abs(own_spans(real, book) - book.truth).max() * 0.02
    print(f"\nThe book's sentences are within {error:.2f} s.")
    if len(sys.argv) > 1:
        peer(sys.argv[1], models)
    speed(real)
    long_recordings(real)


if __name__ == "__main__":
    main()
