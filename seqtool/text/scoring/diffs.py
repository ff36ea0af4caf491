"""Two aligned texts as three lines: the reference, the hypothesis, and a mark for each word."""

from collections.abc import Sequence

from rich.cells import cell_len

Pair = tuple[str, ...]  # A word of the reference, one of the hypothesis, and their mark.
LINE_LABELS = ("ref:", "hyp:", "    ")


def padded(pair: Pair) -> Pair:
    """Pads the words to equal width on a screen, where a Chinese character takes two cells."""
    widths = [len(word) if word.isascii() else cell_len(word) for word in pair]
    return tuple(
        word + " " * (max(widths) - width) for word, width in zip(pair, widths, strict=True)
    )


def as_diff(pairs: Sequence[Pair]) -> str:
    """
    >>> print(as_diff([("nine", "night", "S"), ("go", "***", "D")]))
    ref: nine  go
    hyp: night ***
         S     D
    """
    return "\n".join(
        " ".join(line).rstrip() for line in zip(LINE_LABELS, *map(padded, pairs), strict=True)
    )


def pairs_of(diff: str) -> list[Pair]:
    lines = (filter(None, line[len(LINE_LABELS[0]) :].split(" ")) for line in diff.split("\n"))
    return list(zip(*lines, strict=False))
