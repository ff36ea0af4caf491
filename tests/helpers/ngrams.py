"""N-gram models as dicts, from a tuple of words to its log10 probability and back-off."""

import math
from pathlib import Path

LN_10 = math.log(10)


def random_model(rng, words, order, count=40, pruned=False):
    """If it is `pruned`, an n-gram's first or last words may be no n-gram."""

    def weights():
        return round(-rng.uniform(0.1, 3), 4), round(-rng.uniform(0, 1), 4)

    model = {(word,): weights() for word in ["<unk>", "<s>", "</s>", *words]}
    for _ in range(count):
        sentence = ["<s>", *rng.choice(words, rng.integers(1, order + 2)).tolist(), "</s>"]
        for n in range(2, order + 1):
            for start in range(len(sentence) - n + 1):
                if not pruned or rng.random() < 0.6:
                    model.setdefault(tuple(sentence[start : start + n]), weights())
    return model


def unigrams(log10s):
    return {(word,): (log10, 0) for word, log10 in {"<unk>": -5, **log10s}.items()}


def arpa_of(model):
    order = max(map(len, model))
    orders = {n: [ngram for ngram in model if len(ngram) == n] for n in range(1, order + 1)}
    lines = ["\\data\\", *(f"ngram {n}={len(ngrams)}" for n, ngrams in orders.items())]
    for n, ngrams in orders.items():
        lines += ["", f"\\{n}-grams:"]
        for ngram in ngrams:
            log10, backoff = model[ngram]
            lines.append(f"{log10}\t{' '.join(ngram)}" + f"\t{backoff}" * (n < order))
    return "\n".join([*lines, "", "\\end\\", ""])


def save_arpa(model, name="lm.arpa"):
    Path(name).write_text(arpa_of(model), encoding="utf-8")
    return str(name)


def read_arpa(path):
    rows = [line.split("\t") for line in Path(path).read_text().splitlines() if "\t" in line]
    return {tuple(words.split()): (float(p), float(*back or [0])) for p, words, *back in rows}


def log10_of(model, words, borders=True):
    """The definition of back-off."""

    def after(context, word):
        if (*context, word) in model:
            return model[*context, word][0]
        return model.get(context, (0, 0))[1] + after(context[1:], word)

    known = [word if (word,) in model else "<unk>" for word in words]
    start, end = ([mark] * (borders and (mark,) in model) for mark in ("<s>", "</s>"))
    known, reach = start + known + end, max(map(len, model)) - 1
    contexts = (tuple(known[max(0, i - reach) : i]) for i in range(len(known)))
    return sum(list(map(after, contexts, known))[len(start) :])


def weighted(model, words, alpha=0.5, beta=1.5):
    """The manual's score of those words."""
    usual = alpha * LN_10 * (max(log10_of(model, ["?"], False), -10) - 10) + beta
    score = alpha * LN_10 * log10_of(model, words) + beta * len(words)
    without_end = {gram: each for gram, each in model.items() if gram != ("</s>",)}
    for at, word in enumerate(words):
        if (word,) not in model:
            own = log10_of(without_end, words[: at + 1]) - log10_of(without_end, words[:at])
            has_spaces = word.isascii() and word != "?"
            score += (
                usual * (len(word) / 12 if usual < 0 and has_spaces else 1)
                - alpha * LN_10 * own
                - beta
            )
    return score
