"""The histogram of the gaps, as SVG."""

from collections.abc import Iterator
from typing import Any

_WIDTH, _HEIGHT = 900, 170
_TOP, _BASE, _SIDE = 20, 146, 16  # The bars lie between these.
_LOWEST = 2  # The least height of a bar, so that one row among millions still shows.


def _short(number: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:.3g}{unit}" if number < 1e12 else "\u221e"
    return f"{number:g}"


def _shapes(bins: list[dict[str, Any]], listed: int) -> Iterator[str]:
    counts = [each["rows"] for each in bins]
    step = (_WIDTH - 2 * _SIDE) / len(bins)

    def bar(index: int, rows: int, kind: str) -> str:
        height = max(_LOWEST, (_BASE - _TOP) * rows / max(counts))
        return (
            f'<rect class="{kind}" x="{_SIDE + index * step + 1:.1f}" y="{_BASE - height:.1f}" '
            f'width="{step - 2:.1f}" height="{height:.1f}"/>'
        )

    def label(index: float, y: float, text: str, kind: str) -> str:
        return f'<text class="{kind}" x="{_SIDE + index * step:.1f}" y="{y:.1f}">{text}</text>'

    for index, (each, rows) in enumerate(zip(bins, counts, strict=True)):
        yield label(index, _HEIGHT - 6, _short(each["from"]), "edge")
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
        top = _BASE - max(_LOWEST, (_BASE - _TOP) * rows / max(counts))
        yield (
            label(index + 0.5, top - 5, f"{rows:,}" if rows < 10_000 else _short(rows), "count")
            + "</g>"
        )
    yield label(len(bins), _HEIGHT - 6, _short(bins[-1]["to"]), "edge")
    yield f'<path d="M{_SIDE} {_BASE}H{_WIDTH - _SIDE}"/>'


def histogram_html(bins: list[dict[str, Any]], listed: int) -> str:
    """Draws the histogram, and highlights the `listed` rows, which have the largest gaps."""
    if not bins:
        return ""
    description = "; ".join(
        f"{b['rows']:,} from {b['from']:g} to {b['to']:g}" for b in bins if b["rows"]
    )
    return (
        f'<figure><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="Rows by gap: {description}">{"".join(_shapes(bins, listed))}</svg>'
        "<figcaption>Rows by gap: what it costs, in nats, to make the speech fit the text. "
        "Solid bars are the rows listed below.</figcaption></figure>"
    )
