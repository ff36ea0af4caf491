"""Praat's TextGrid, in its long text form."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.base import Options, Sink
from seqtool.formats.timed.recordings import Entry, Recording, is_spoken
from seqtool.formats.timed.sentences import one_line, written
from seqtool.formats.timed.single import Interval, SingleRecordingWriter, in_ticks
from seqtool.layouts.model import noted_model

_TICKS = 1_000_000  # In a second.
_SHORTEST = _TICKS // 1000  # Praat takes no grid without a length.
_Tier = list[tuple[int, int, str]]


def _tier(entries: Sequence[Entry], text_of: Callable[[Entry], str]) -> _Tier:
    spoken = (
        Interval(each["start_s"], each["end_s"], one_line(text_of(each)))
        for each in filter(is_spoken, entries)
    )
    return list(in_ticks((each for each in spoken if each.text), _TICKS))


def _filled(tier: _Tier, length: int) -> _Tier:
    """A tier covers the whole grid, with empty intervals where nothing is said."""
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
    """With a tier for each of those lists that the table has."""

    format_name, product = "textgrid", "a TextGrid"
    needed, wanted = ("words", "spans"), ("sentences",)

    def __init__(self, sink: Sink, schema: pa.Schema, options: Options) -> None:
        super().__init__(sink, schema, options)
        self._model = noted_model(schema.field("spans")) if "spans" in self.reader.lists else None

    def _token(self, span: Entry) -> str:
        label = span["label"]
        if self._model is None:
            return str(label)
        if label not in range(len(self._model.tokens)):
            raise DataError(f"column 'spans' has a label {label}, which its model lacks")
        return "" if label == self._model.delimiter else self._model.tokens[label]

    def text_of(self, recording: Recording) -> str:
        tiers = {}
        if "sentences" in self.reader.lists:
            tiers["sentences"] = _tier(recording.sentences, lambda sentence: sentence["text"])
        if "words" in self.reader.lists:
            tiers["words"] = _tier(recording.words, written)
        if "spans" in self.reader.lists:
            tiers["labels"] = _tier(recording.spans, self._token)
        ends = [tier[-1][1] for tier in tiers.values() if tier]
        length = max(_SHORTEST, round(recording.length * _TICKS), *ends)
        return "\n".join(_lines(tiers, length)) + "\n"
