"""One row of an alignment, as HTML."""

import html
import json
import unicodedata

from seqtool.errors import printable
from seqtool.formats.report.corrections import Correction, is_misheard
from seqtool.formats.report.passages import ListedRow, Passage, Span, Word
from seqtool.formats.report.sound import FIRST_PASSAGES, MOST_PASSAGES, Excerpt, RowSound
from seqtool.formats.timed.sentences import written

# A word gets a darker shade for each of these thresholds that its gap reaches.
SHADES = (2, 10, 30)
_IN_ORDER = 12  # A row with more passages shows its worst first.
_MOST_CHARACTERS = 600
_REVIEW = (
    '<div class="review"><button class="ok" aria-pressed="false">Right</button>'
    '<button class="drop" aria-pressed="false">Drop</button><button class="edit">Correct</button>'
    '<button class="undo" hidden>Undo</button><span class="verdict"></span></div>'
    '<textarea hidden aria-label="The corrected text" dir="{}"></textarea>'
)


def escaped(text: str | None) -> str:
    text = " ".join((text or "").split())
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS] + "\u2026"
    return html.escape(printable(text))


def as_attribute(value: object) -> str:
    """JSON, which keeps the characters that HTML would change."""
    return html.escape(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{start}:{tenths / 10:04.1f}"


def _direction(text: str) -> str:
    """That of most letters. A browser would go by the first, which may be of a foreign name."""
    kinds = list(map(unicodedata.bidirectional, text[:_MOST_CHARACTERS]))
    return "rtl" if kinds.count("R") + kinds.count("AL") > kinds.count("L") else "ltr"


def _playable(kind: str, content: str, span: Span | None, excerpt: Excerpt | None) -> str:
    """A <button> would break the order of text in two directions, so this is always a span."""
    if not span or not excerpt or span.start >= excerpt.span.end:
        return f'<span class="{kind}">{content}</span>'
    start, end = (min(time, excerpt.span.end) - excerpt.span.start for time in span)
    return (
        f'<span class="{kind}" role="button" tabindex="{0 if kind in ("time", "whole") else -1}" '
        f'data-start="{start:.3f}" data-end="{end:.3f}">{content}</span>'
    )


def _sound_attribute(excerpt: Excerpt | None) -> str:
    return f' data-sound="{excerpt.content}"' if excerpt else ""


class RowHtml:
    def __init__(self, row: ListedRow, sound: RowSound, why_no_review: str) -> None:
        self._row, self._sound, self._why_no_review = row, sound, why_no_review

    def _taker(self, content: str, correction: Correction | None, title: str) -> str:
        """A button that makes the correction, or else only the `content`."""
        if not correction or self._why_no_review:
            return content
        return (
            f'<button class="take" tabindex="-1" title="{title}" '
            f'data-correction="{as_attribute(correction)}">{content}</button>'
        )

    def _word(self, word: Word, excerpt: Excerpt | None) -> str:
        entry, text = word.entry, written(word.entry)
        gap, is_spoken = entry["gap"] or 0, entry["start"] is not None
        if is_spoken and not is_misheard(entry) and gap < SHADES[0]:
            return _playable("word", escaped(text), word.span, excerpt)
        tag, below = "u" if is_spoken else "s", ""
        if is_misheard(entry) or not is_spoken:
            heard = f"<bdi>{escaped(entry['heard']) or '<i>nothing</i>'}</bdi>"
            below = self._taker(heard, word.correction, "Take over what was heard")
        below += f" <b>{gap:.0f}</b>" * (gap >= SHADES[0])
        kind = f"word shade{sum(gap >= each for each in SHADES)}"
        above = _playable(kind, f'<{tag} dir="auto">{escaped(text)}</{tag}>', word.span, excerpt)
        # The stack has no direction. Unseen copies of the word's outer letters give it theirs.
        letters = list(filter(str.isalnum, text)) or [""]
        return (
            f'<span class="marked" data-first="{letters[0]}" data-last="{letters[-1]}">'
            f'<span class="stack">{above}<small>{below}</small></span></span>'
        )

    def _passage(self, index: int, rank: int) -> str:
        passage, excerpts = self._row.passages[index], self._sound.excerpts
        excerpt = excerpts.get(index) or excerpts.get(None)
        content = self._content(passage, rank, excerpt)
        offset = self._row.fields["offset"] or 0
        time = "" if passage.time is None else _clock(passage.time + offset)
        return (
            f'<div class="passage {passage.missing}" data-order="{index}" data-rank="{rank}"'
            f"{_sound_attribute(excerpts.get(index))}>"
            f"{_playable('time', time, passage.span, excerpt)}"
            f'<p dir="{_direction(passage.text)}">{content}</p></div>\n'
        )

    def _content(self, passage: Passage, rank: int, excerpt: Excerpt | None) -> str:
        text = escaped(passage.text)
        if passage.missing == "unspoken":
            label = self._taker("not spoken", passage.correction, "Remove it from the text")
            text = _playable("word", f"<s>{text}</s>", passage.span, excerpt)
        elif passage.missing:
            label = self._taker("not in the text", passage.correction, "Add it to the text")
            text = _playable("heard", text, passage.span, excerpt)
        elif rank >= MOST_PASSAGES:
            return text
        else:
            return "".join(" " * x.is_spaced + self._word(x, excerpt) for x in passage.words)
        return f'<em class="tag" dir="ltr">{label}</em> {text}'

    def _body(self) -> str:
        row, count = self._row, len(self._row.passages)
        if not count:
            plain = f'<p class="plain" dir="{_direction(row.text)}">{escaped(row.text)}</p>'
            return plain if row.text else ""
        passages = {index: self._passage(index, rank) for rank, index in enumerate(row.ranking)}
        if count <= _IN_ORDER:
            return "".join(passages[index] for index in range(count))
        return (
            f'<label class="note">Show <select><option value="few">the {FIRST_PASSAGES} worst '
            f'passages</option><option value="worst">the {min(count, MOST_PASSAGES)} worst</option>'
            f'<option value="all">all {count:,}, in the order of the text</option></select></label>'
            f'<div class="passages few">{"".join(passages.values())}</div>'
        )

    def _notes(self, is_aligned: bool) -> list[str]:
        row, excerpts, notes = self._row, self._sound.excerpts, []
        if not is_aligned:
            notes.append(
                row.fields["error"] or "Its frames or its text are missing, or do not fit."
            )
        if self._sound.problem:
            notes.append(
                f"{'Some audio is missing' if excerpts else 'No audio'}: {self._sound.problem}"
            )
        elif None in excerpts and excerpts[None].span.end < row.length - 1:
            notes.append(f"Only its first {excerpts[None].span.end:.0f} s can be played.")
        elif excerpts and None not in excerpts and len(excerpts) < len(row.passages):
            notes.append(f"Only its {len(excerpts)} worst passages can be played.")
        return notes + [self._why_no_review] * bool(self._why_no_review)

    def article(self, rank: int | None) -> str:
        """The row as an <article>. `rank` is None for a row that could not be aligned."""
        fields, text, whole = self._row.fields, self._row.text, self._sound.excerpts.get(None)
        name, place = (fields["id"], fields["place"]) if fields["id"] else (fields["place"], "")
        header = f'<span class="rank">{rank}</span>' if rank else ""
        header += f'<h3>{escaped(name)}</h3><span class="place">{escaped(place)}</span>'
        header += _playable("whole", "Play all", whole.span, whole) if whole else ""
        data = _sound_attribute(whole)
        if rank:
            header += f'<span class="gap">gap <b>{fields["gap"]:,.1f}</b></span>'
            data += f' data-gap="{min(fields["gap"], 1e300)}"'
        notes = "".join(f'<p class="note">{escaped(x)}</p>' for x in self._notes(bool(rank)))
        review = ""
        if not self._why_no_review:
            data += f' data-row="{as_attribute([fields["id"], text])}"'
            review = _REVIEW.format(_direction(text))
        return (
            f'<article tabindex="-1"{data}><header>{header}</header>\n'
            f"{notes}{self._body()}{review}</article>\n"
        )
