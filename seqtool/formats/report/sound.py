"""The audio in the page: a short row's whole recording, or a long row's worst passages."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError, byte_size, plural
from seqtool.formats.audio.columns import Recording, require_extra
from seqtool.formats.report.passages import ListedRow, Span

if TYPE_CHECKING:
    from seqtool.formats.audio.decoding import Decoder

MOST_BYTES = 10_000_000
MOST_PASSAGES = 200  # Of one row.
FIRST_PASSAGES = 5  # Every long row gets this many before any gets more.
_LONGEST_SECONDS = 60
_RATE, _BIT_RATE = 16000, 24000
# The least effort, which is over five times as fast as the most.
_OPUS = {"application": "audio", "compression_level": "0", "vbr": "constrained"}


class Excerpt(NamedTuple):
    span: Span  # Within the row.
    content: str  # Ogg Opus, in base 64.


class _Request(NamedTuple):
    row: int
    passage: int | None  # None for the whole row.
    recording: Recording
    start: float


class RowSound:
    def __init__(self) -> None:
        self.excerpts: dict[int | None, Excerpt] = {}  # By passage, or None for the whole row.
        self.problem = ""


def _recording_of(fields: dict[str, Any]) -> Recording | None:
    if not (content := fields["audio_bytes"] or fields["audio"]):
        return None
    times = fields["offset"] or 0, fields["duration"]
    return Recording(content, *times, fields["channel"], fault=fields["audio_error"] or "")


def _as_opus(samples: Array) -> str:
    import av

    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.rate, frame.pts = _RATE, 0
    with av.open(content := io.BytesIO(), "w", "ogg", {"fflags": "bitexact"}) as file:
        stream = file.add_stream("libopus", _RATE, _OPUS, layout="mono", bit_rate=_BIT_RATE)
        file.mux([*stream.encode(frame), *stream.encode()])
    return base64.b64encode(content.getvalue()).decode()


def _excerpt(decoder: "Decoder", request: _Request) -> Excerpt | DataError:
    blocks, left = [], _LONGEST_SECONDS * _RATE
    try:
        with decoder.read(request.recording, _RATE) as sound:
            while left and (block := next(sound.blocks, None)) is not None:
                blocks.append(block[:left])
                left -= len(blocks[-1])
    except DataError as error:
        return error
    if not len(samples := np.concatenate(blocks)):
        return DataError("it has no samples")
    return Excerpt(Span(request.start, request.start + len(samples) / _RATE), _as_opus(samples))


def _requests(index: int, row: ListedRow, recording: Recording) -> Iterator[tuple[int, _Request]]:
    """Yields each request with its turn. The early turns of all rows are served first."""
    worst = [(i, span) for i in row.ranking[:MOST_PASSAGES] if (span := row.passages[i].span)]
    if row.length <= _LONGEST_SECONDS or not worst:
        yield 0, _Request(index, None, recording, 0)
        return
    for place, (passage, span) in enumerate(worst):
        yield place // FIRST_PASSAGES, _Request(index, passage, recording.part(*span), span.start)


class PageSound:
    """Encodes the rows' audio, until the page has `MOST_BYTES` of it."""

    def __init__(self, rows: Sequence[ListedRow], map_: Callable[..., Iterator[Any]]) -> None:
        self.of_rows, self._size = [RowSound() for _ in rows], 0
        self._left_out: list[_Request] = []
        recordings = [_recording_of(row.fields) for row in rows]
        turns = [
            each
            for index, (row, recording) in enumerate(zip(rows, recordings, strict=True))
            if recording
            for each in _requests(index, row, recording)
        ]
        if not turns:
            return
        for sound, recording in zip(self.of_rows, recordings, strict=True):
            sound.problem = "" if recording else "the row names no file"
        requests = [request for _, request in sorted(turns, key=lambda each: each[0])]
        try:
            require_extra("audio", "audio in a report")
        except SeqtoolError as error:
            for request in requests:
                self.of_rows[request.row].problem = request.recording.named(str(error))
        else:
            self._encode(requests, map_)

    def _encode(self, requests: list[_Request], map_: Callable[..., Iterator[Any]]) -> None:
        from seqtool.formats.audio.decoding import Decoder

        with closing(Decoder()) as decoder:
            # The requests end once the page is full, and those under way are then passed over.
            wanted = (each for each in requests if not self._left_out)
            for place, found in enumerate(map_(partial(_excerpt, decoder), wanted)):
                request, sound = requests[place], self.of_rows[requests[place].row]
                if self._left_out:
                    continue
                if isinstance(found, DataError):
                    sound.problem = request.recording.named(found.reason)
                elif self._size + len(found.content) > MOST_BYTES:
                    self._left_out = requests[place:]
                else:
                    sound.excerpts[request.passage] = found
                    self._size += len(found.content)
        for request in self._left_out:
            if not (sound := self.of_rows[request.row]).excerpts and not sound.problem:
                sound.problem = request.recording.named("the page has no room for more")

    def summary(self) -> str:
        """Empty if the page has no audio."""
        spans = [each.span for sound in self.of_rows for each in sound.excerpts.values()]
        if not spans:
            return ""
        seconds = sum(end - start for start, end in spans)
        text = f"the page contains audio: {seconds:,.0f} s in {byte_size(self._size)}"
        if self._left_out:
            rows = sum(each.passage is None for each in self._left_out)
            counts = {"row": rows, "passage": len(self._left_out) - rows}
            which = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
            text += f". Its limit is {byte_size(MOST_BYTES)}, so there is none for {which}"
        return text
