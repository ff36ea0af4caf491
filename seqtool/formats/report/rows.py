"""One row of an alignment, as HTML."""

import html
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from seqtool.errors import plural, printable
from seqtool.formats.timed.recordings import AlignedRecording, Entry, is_spoken, without_nulls
from seqtool.formats.timed.sentences import Sentence, sentences_of, written

# A word gets a darker shade for each of these thresholds that its gap reaches.
SHADES = (2, 10, 30)
# A row with up to _IN_ORDER passages shows them all in order. A longer row shows its _MOST worst,
# of which the first _UNFOLDED are visible without a click.
_IN_ORDER, _UNFOLDED, _MOST = 12, 5, 200
_PASSAGE_WORDS = 60  # A text without full stops may be one sentence.
_MOST_CHARACTERS = 600
# Unspoken and unscripted passages have no gap. They are ranked by roughly their alignment cost.
_NATS_PER_CHARACTER = 2


def escaped(text: str | None) -> str:
    text = " ".join((text or "").split())
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS] + "\u2026"
    return html.escape(printable(text))


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{start}:{tenths / 10:04.1f}"


class _Passage(NamedTuple):
    """A sentence or a part of a long one, or else speech that the text lacks."""

    frame: float  # The sort key. An unspoken passage takes the previous passage's frame.
    gap: float
    timed: Sequence[Entry] = ()  # The passage lasts from the first of these entries to the last.
    words: Sequence[tuple[Entry, bool]] = ()  # Each word, and whether a space precedes it.
    missing: str = ""  # "unspoken" or "unscripted", for a passage that only has a `text`.
    text: str = ""


def _passages(sentences: list[Sentence], unscripted: list[Entry]) -> Iterator[_Passage]:
    frame = -1.0
    for sentence in sentences:
        if sentence.entry["start"] is None:
            text = sentence.entry["text"] or ""
            gap = _NATS_PER_CHARACTER * len(text)
            yield _Passage(frame, gap, missing="unspoken", text=text)
            continue
        frame = sentence.entry["start"]
        words = list(zip(sentence.words, sentence.spaces(), strict=True))
        for start in range(0, len(words), _PASSAGE_WORDS):
            part = words[start : start + _PASSAGE_WORDS]
            gap = sum(word["gap"] or 0 for word, _ in part)
            yield _Passage(frame, gap, [word for word, _ in part], part)
    for entry in unscripted:
        text = entry["heard"] or ""
        gap = _NATS_PER_CHARACTER * len(text)
        yield _Passage(entry["start"] or 0, gap, [entry], missing="unscripted", text=text)


class RowHtml:
    """Renders one row of the report. `sources` are the URLs at which to look for its audio."""

    def __init__(self, row: dict[str, Any], sources: list[str]) -> None:
        self._row, self._sources, self._offset = row, sources, row["offset"] or 0

    def _playable(self, kind: str, timed: Sequence[Entry], content: str, more: str = "") -> str:
        """Wraps `content` in a button if it has audio and times to play, or else in a span."""
        timed = list(filter(is_spoken, timed))
        if not self._sources or not timed:
            return f'<span class="{kind}">{content}</span>'
        start, end = timed[0]["start_s"] + self._offset, timed[-1]["end_s"] + self._offset
        times = f'data-start="{start:.3f}" data-end="{end:.3f}"'
        return f'<button class="{kind}" {times}{more}>{content}</button>'

    def _word(self, word: Entry) -> str:
        gap, heard = word["gap"] or 0, word["heard"]
        kind = "word"
        content = escaped(written(word))
        differs = heard is not None and heard.casefold() != (word["word"] or "").casefold()
        if word["start"] is None:
            content = f"<s>{content}</s>"
        elif differs or gap >= SHADES[0]:
            kind += f" shade{sum(gap >= each for each in SHADES)}"
            heard = (escaped(heard) or "<i>nothing</i>") if differs else ""
            number = f" <b>{gap:.0f}</b>" if gap >= SHADES[0] else ""
            content = f"<u>{content}</u><small><bdi>{heard}</bdi>{number}</small>"
        return self._playable(kind, [word], content, ' tabindex="-1"')

    def _passage(self, passage: _Passage) -> str:
        first = next(filter(is_spoken, passage.timed), None)
        time = _clock(first["start_s"] + self._offset) if first else ""
        if passage.missing == "unspoken":
            content = f'<em class="tag">not spoken</em> <s dir="auto">{escaped(passage.text)}</s>'
        elif passage.missing == "unscripted":
            heard = self._playable("heard", passage.timed, escaped(passage.text), ' tabindex="-1"')
            content = f'<em class="tag">not in the text</em> {heard}'
        else:
            content = "".join(" " * space + self._word(word) for word, space in passage.words)
        return (
            f'<div class="passage {passage.missing}">{self._playable("time", passage.timed, time)}'
            f'<p dir="{"ltr" if passage.missing else "auto"}">{content}</p></div>\n'
        )

    def _render(self, passages: list[_Passage]) -> str:
        return "".join(map(self._passage, passages))

    def _body(self) -> str:
        row = self._row
        recording = AlignedRecording(
            words=without_nulls(row["words"]), sentences=without_nulls(row["sentences"])
        )
        passages = list(_passages(sentences_of(recording), without_nulls(row["unscripted"])))
        if not passages:
            return f'<p class="plain" dir="auto">{escaped(row["text"])}</p>' if row["text"] else ""
        if len(passages) <= _IN_ORDER:
            return self._render(sorted(passages, key=attrgetter("frame")))
        worst = sorted(passages, key=attrgetter("gap"), reverse=True)[:_MOST]
        return (
            f'<p class="note">The worst of its {plural(len(passages), "passage")}, worst first.</p>'
            f"{self._render(worst[:_UNFOLDED])}<details><summary>The next {len(worst) - _UNFOLDED}"
            f"</summary>{self._render(worst[_UNFOLDED:])}</details>"
        )

    def article(self, rank: int | None) -> str:
        """The row as an <article>. `rank` is None for a row that could not be aligned."""
        row = self._row
        name, place = escaped(row["id"] or row["place"]), escaped(row["place"] if row["id"] else "")
        header = f'<span class="rank">{rank}</span>' if rank else ""
        header += f'<h3>{name}</h3><span class="place">{place}</span>'
        if self._sources:
            header += f'<button class="whole" data-start="{self._offset:.3f}">Play all</button>'
        if rank:
            header += f'<span class="gap">gap <b>{row["gap"]:,.1f}</b></span>'
        cause = escaped(row["error"]) or "Its frames or its text are missing, or do not fit."
        return (
            f'<article data-audio="{html.escape(" ".join(self._sources))}">'
            f"<header>{header}</header>\n"
            + ("" if rank else f'<p class="note">{cause}</p>')
            + f"{self._body()}</article>\n"
        )
