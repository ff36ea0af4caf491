"""How well each score finds a wrong transcript, and the wrong word in it, on real speech.

Usage: python benchmarks/suspects.py [TRIALS]. It needs ../shared/data/speech, and times nothing.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rapidfuzz.distance.Levenshtein import distance

import seqtool

SPEECH = Path(__file__).resolve().parents[2] / "shared/data/speech"
FAULTS = ("replaced", "similar", "added", "dropped", "swapped")
THRESHOLDS = (5, 10, 15, 20, 30, 50)


def spoil(texts, row, fault, rng):
    """The row's text with that fault, and the places at which the largest gap would be right."""
    words, others = texts[row].split(), " ".join(texts).split()
    at = int(rng.integers(len(words) + (fault == "added")))
    other = rng.choice([word for word in others if word not in words[at : at + 1]])
    if fault == "similar":  # The word of the corpus with the nearest spelling.
        other = min(sorted(set(others) - {words[at]}), key=partial(distance, words[at]))
    if fault in ("replaced", "similar"):
        return " ".join([*words[:at], other, *words[at + 1 :]]), range(at - 1, at + 2)
    if fault == "added":
        return " ".join([*words[:at], other, *words[at:]]), range(at - 1, at + 2)
    if fault == "dropped":
        return " ".join(words[:at] + words[at + 1 :]), range(at - 1, at + 1)
    return texts[(row + rng.integers(1, len(texts))) % len(texts)], ()


def scores_of(table):
    """Each row's scores, and the place of its word with the largest gap."""
    vocab = SPEECH / "vocab.json"
    losses = seqtool.apply(seqtool.CtcLoss(vocab=vocab, scores=True, keep=[]), table)
    aligned = seqtool.apply(seqtool.CtcAlign(vocab=vocab, keep=[]), table)
    gaps = [[word["gap"] for word in row] for row in aligned["words"].to_pylist()]
    scores = {name: losses[name].to_numpy() for name in losses.column_names}
    scores |= {name: aligned[name].to_numpy() for name in ("path_gap", "worst_gap")}
    return scores, [None if None in row else int(np.argmax(row)) for row in gaps]


def chance_above(spoilt, untouched):
    """The area under the ROC curve."""
    return np.mean((spoilt[:, None] > untouched) + 0.5 * (spoilt[:, None] == untouched))


def main(trials):
    table = pq.read_table(SPEECH / "speech.parquet", columns=["logits", "text"])
    texts, rng = table["text"].to_pylist(), np.random.default_rng(0)
    untouched, _ = scores_of(table)
    print(f"gap and loss correlate at {np.corrcoef(untouched['gap'], untouched['loss'])[0, 1]:.2f}")
    print("The chance that a spoilt row scores above an untouched one:\n")
    print("| fault |", " | ".join(untouched), "| largest gap at or beside the word |")
    worst_gaps = {"none": untouched["worst_gap"]}
    for fault in FAULTS:
        rows = rng.choice([i for i, text in enumerate(texts) if " " in text], trials)
        spoilt, places = zip(*(spoil(texts, row, fault, rng) for row in rows), strict=True)
        scores, found = scores_of(table.take(rows).set_column(1, "text", pa.array(spoilt)))
        worst_gaps[fault] = scores["worst_gap"]
        chances = [f"{chance_above(scores[name], untouched[name]):.3f}" for name in untouched]
        located = np.mean([at in right for at, right in zip(found, places, strict=True)])
        print(f"| {fault} |", " | ".join(chances), f"| {located:.1%} |" if places[0] else "| |")
    print("\nThe share of rows whose worst_gap reaches a threshold:\n")
    print("| fault |", " | ".join(map(str, THRESHOLDS)), "|")
    for fault, gaps in worst_gaps.items():
        print(f"| {fault} |", " | ".join(f"{np.mean(gaps >= x):.0%}" for x in THRESHOLDS), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
