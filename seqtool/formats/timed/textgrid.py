"""Praat's TextGrid, in its long text form."""

from collections.abc import Callable, Iterator, Sequence

from seqtool.formats.timed.recordings import AlignedRecording, Entry, is_spoken
from seqtool.formats.timed.sentences import one_line, written
from seqtool.formats.timed.single import Interval, SingleRecordingWriter, in_ticks

_TICKS = 1_000_000  # Ticks per second.
_SHORTEST = _TICKS // 1000  # Praat refuses a grid of length 0.
_Tier = list[tuple[int, int, str]]


def _tier(entries: Sequence[Entry], text_of: Callable[[Entry], str]) -> _Tier:
    spoken = (
        Interval(each["start_s"], each["end_s"], one_line(text_of(each)))
        for each in filter(is_spoken, entries)
    )
    return list(in_ticks((each for each in spoken if each.text), _TICKS))


def _token(span: Entry) -> str:
    """A span's token, or else its label. The delimiter is a space, so its interval is empty."""
    return str(span["label"] if span["token"] is None else span["token"])


def _filled(tier: _Tier, length: int) -> _Tier:
    """Fills the gaps with empty intervals, since a tier must cover the whole grid."""
    filled, now = [], 0
    for start, end, text in [*tier, (length, length, "")]:
        filled += [(now, start, ""), (start, end, text)]
        now = end
    return [(start, end, text) for start, end, text in filled if end > start]


def _extent(start: int, end: int, indent: int) -> Iterator[str]:
    for name, ticks in (("xmin", start), ("xmax", end)):
        yield f"{' ' * indent}{name} = {ticks / _TICKS:.6f}".rstrip("0").rstrip(".")


def _lines(tiers: dict[str, _Tier], length: int) -> Iterator[str]:
    yield from ('File type = "ooTextFile"', 'Object class = "TextGrid"', "")
    yield from _extent(0, length, 0)
    yield from ("tiers? <exists>", f"size = {len(tiers)}", "item []:")
    for number, (name, tier) in enumerate(tiers.items(), 1):
        intervals = _filled(tier, length)
        yield f"    item [{number}]:"
        yield '        class = "IntervalTier"'
        yield f'        name = "{name}"'
        yield from _extent(0, length, 8)
        yield f"        intervals: size = {len(intervals)}"
        for index, (start, end, text) in enumerate(intervals, 1):
            yield f"        intervals [{index}]:"
            yield from _extent(start, end, 12)
            yield '            text = "' + text.replace('"', '""') + '"'


class TextGridWriter(SingleRecordingWriter):
    """Writes a tier for each of `sentences`, `words` and `spans` that the table has."""

    format_name, product = "textgrid", "a TextGrid"
    needed, wanted = ("words", "spans"), ("sentences",)

    def text_of(self, recording: AlignedRecording) -> str:
        tiers = {}
        if "sentences" in self.reader.lists:
            tiers["sentences"] = _tier(recording.sentences, lambda sentence: sentence["text"])
        if "words" in self.reader.lists:
            tiers["words"] = _tier(recording.words, written)
        if "spans" in self.reader.lists:
            tiers["labels"] = _tier(recording.spans, _token)
        ends = [tier[-1][1] for tier in tiers.values() if tier]
        length = max(_SHORTEST, round(recording.length * _TICKS), *ends)
        return "\n".join(_lines(tiers, length)) + "\n"
