"""The histogram of the gaps, as SVG. Widths are percentages, so that it fits any screen."""

from collections.abc import Iterator
from typing import Any

_HEIGHT, _TOP, _BASE = 150, 20, 126  # The bars lie between the last two.
_LOWEST = 2  # The least height of a bar, so that one row among millions still shows.


def _short(number: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size:
            digits = int(number < 10 * size)
            return f"{round(number / size, digits):g}{unit}" if number < 1e12 else "\u221e"
    return f"{number:g}"


def _shapes(bins: list[dict[str, Any]], listed: int) -> Iterator[str]:
    counts, step = [each["rows"] for each in bins], 100 / len(bins)

    def top(rows: int) -> float:
        return _BASE - max(_LOWEST, (_BASE - _TOP) * rows / max(counts))

    def bar(index: int, rows: int, kind: str) -> str:
        return (
            f'<rect class="{kind}" x="{(index + 0.04) * step:.2f}%" y="{top(rows):.1f}" '
            f'width="{0.92 * step:.2f}%" height="{_BASE - top(rows):.1f}"/>'
        )

    def label(index: float, y: float, number: float, kind: str) -> str:
        return f'<text class="{kind}" x="{index * step:.2f}%" y="{y:.1f}">{_short(number)}</text>'

    # A narrow screen has room only for 1, 3, 10, 30 and so on.
    for index, edge in enumerate([*(each["from"] for each in bins), bins[-1]["to"]]):
        yield label(index, _HEIGHT - 6, edge, "edge" if index % 3 == 1 else "edge minor")
    for index, (each, rows) in enumerate(zip(bins, counts, strict=True)):
        if not rows:
            continue
        below = sum(counts[: index + 1]) / sum(counts)
        yield (
            f"<g><title>{rows:,} from {each['from']:g} to {each['to']:g}; "
            f"{below:.1%} of all lie below {each['to']:g}</title>"
        )
        yield bar(index, rows, "all")
        if (listed_here := min(rows, listed - sum(counts[index + 1 :]))) > 0:
            yield bar(index, listed_here, "listed")
        yield label(index + 0.5, top(rows) - 5, rows, "count") + "</g>"
    yield f'<line x2="100%" y1="{_BASE}" y2="{_BASE}"/>'


def histogram_html(bins: list[dict[str, Any]], listed: int) -> str:
    """Draws the histogram, and highlights the `listed` rows, which have the largest gaps."""
    if not bins:
        return ""
    description = "; ".join(
        f"{b['rows']:,} from {b['from']:g} to {b['to']:g}" for b in bins if b["rows"]
    )
    return (
        f'<svg height="{_HEIGHT}" role="img" aria-label="Rows by gap: {description}">'
        f"{''.join(_shapes(bins, listed))}</svg>"
    )
