"""Makes words.arpa, a trigram model of the sentences below, by absolute discounting."""

import math
from collections import Counter, defaultdict
from pathlib import Path

ORDER, DISCOUNT = 3, 0.7
# They have the words of the sample speech, and none of its sentences.
TEXT = """
the train left the old bridge ten minutes after the storm
the morning market was closed
my brother was late for the morning train
she planted a small garden along the wall
they planted beans before the rain
please bring some beans and some bread for lunch
our neighbor's children walked home through the market
our neighbor's dog was hidden under the table
the dog sleeps on a warm coat in the kitchen
he left the key on the kitchen table
nobody counted the empty boxes
he remembered where the boat was hidden
a green boat drifted slowly toward the bridge
snow fell softly on the island
rain fell twice before the morning
the children painted the garden fence
she painted the boxes bright green
my brother is learning to repair the fence
they repair old clocks
nobody walked through the snow after lunch
"""


def model_of(sentences):
    """Each n-gram's probability, and each context's back-off."""
    followers = defaultdict(Counter)
    for words in (["<s>", *sentence.split(), "</s>"] for sentence in sentences):
        for end in range(1, len(words)):
            for start in range(max(0, end - ORDER + 1), end + 1):
                followers[tuple(words[start:end])][words[end]] += 1
    followers[()]["<unk>"] = 1
    probabilities, backoffs = {("<s>",): 1e-99}, {}
    for context, counts in sorted(followers.items(), key=lambda item: len(item[0])):
        discount, total = DISCOUNT if context else 0, counts.total()
        backoffs[context] = discount * len(counts) / total
        for word, count in counts.items():
            shorter = probabilities[*context[1:], word] if context else 0
            probabilities[*context, word] = (count - discount) / total + backoffs[context] * shorter
    return probabilities, backoffs


def arpa_of(probabilities, backoffs):
    orders = {n: sorted(g for g in probabilities if len(g) == n) for n in range(1, ORDER + 1)}
    lines = ["\\data\\", *(f"ngram {n}={len(ngrams)}" for n, ngrams in orders.items())]
    for n, ngrams in orders.items():
        lines += ["", f"\\{n}-grams:"]
        for ngram in ngrams:
            backoff = f"\t{math.log10(backoffs.get(ngram, 1)):.4f}" if n < ORDER else ""
            lines.append(f"{math.log10(probabilities[ngram]):.4f}\t{' '.join(ngram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])


if __name__ == "__main__":
    model = model_of(TEXT.strip().splitlines())
    Path(__file__).with_name("words.arpa").write_text(arpa_of(*model))
