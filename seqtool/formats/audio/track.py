"""The sound of one file, decoded by FFmpeg and placed on the clock that a player would show."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import accumulate, chain, islice
from statistics import median
from typing import Any, BinaryIO

import av
import numpy as np

from seqtool.arrays import Array
from seqtool.errors import DataError
from seqtool.formats.audio.completeness import Completeness

# The sound of these may pause. In any other format, a jump of the clock means lost data.
_WITH_TIMELINE = ("asf", "avi", "flv", "matroska", "mov", "mpeg", "mpegts", "mxf")
_CONTINUOUS = "aac ac3 aiff amr ape au caf dts eac3 flac mp3 nistsphere ogg shn tta voc w64 wav wv"
# Playlists and scripts are formats too. These settings keep a file from naming anything to open.
_ONLY_THIS_FILE = {
    "format_whitelist": ",".join([*_WITH_TIMELINE, *_CONTINUOUS.split()]),
    "protocol_whitelist": "none",
}
_WARM_UP_SECONDS = 1  # After a seek, a decoder's first frames lack what the earlier ones held.
_JITTER_SECONDS = 0.05  # A frame's time stamp may be this far off, though no sound is missing.
_LONGEST_OVERLAP_SECONDS = 1
_FRAMES_FOR_CLOCK = 15


def _open_file(content: str | bytes) -> BinaryIO:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    if content.rstrip().endswith("|"):
        remedy = "name the audio file itself, and give the `channel` in a column if need be"
        raise DataError("it is a command, and seqtool runs none", remedy)
    if "://" in content or "\0" in content:
        raise DataError("it is not the path of a local file")
    if not stat.S_ISREG(os.stat(content).st_mode):
        raise DataError("it is not a file")
    # Opened by descriptor, so that the content decides the format, and not the name.
    return open(os.open(content, os.O_RDONLY), "rb")


def _samples_of(frame: Any) -> Array:
    """The frame as float32 of shape [channels, samples]."""
    samples: Array = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    scaled = samples.astype(np.float32) / np.float32(1 << 8 * samples.itemsize - 1)
    return scaled - 1 if samples.dtype.kind == "u" else scaled


class Track:
    """A file's default audio track. Sample 0 is the start of the file, which in a video may come
    before the first sound."""

    def __init__(self, content: str | bytes) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(_open_file(content))
            if not (size := file.seek(0, os.SEEK_END)):
                raise DataError("it is empty")
            file.seek(0)
            try:
                self._container = container = stack.enter_context(
                    av.open(file, "r", container_options=_ONLY_THIS_FILE)
                )
            except av.FFmpegError:
                raise DataError("it is not audio or video, or is cut short or damaged") from None
            if not (tracks := container.streams.audio):
                raise DataError("it has no sound")
            is_default = av.stream.Disposition.default
            self._stream = next((x for x in tracks if x.disposition & is_default), tracks[0])
            if not self._stream.codec_context or not self._stream.codec_context.sample_rate:
                raise DataError("its sound is damaged, or in a codec that FFmpeg lacks")
            self.close = stack.pop_all().close
        self.rate: int = self._stream.codec_context.sample_rate
        self.seconds: float | None = container.duration and container.duration / 1e6  # A guide.
        # Without an index, a seek reads all packets before its target that have not yet been seen.
        self.lacks_index = bool(container.format.flags & av.format.Flags.generic_index.value)
        self._format = container.format.name.split(",")[0]
        self._origin = (container.start_time or 0) / 1e6
        self._completeness = Completeness(file, size, self._stream, self._format)

    def _decoded(self) -> Iterator[Any]:
        """What cannot be decoded is a tag if it comes before or after all sound, or else damage."""
        end, is_broken = None, False
        for packet in self._container.demux():
            self._completeness.see(packet)
            if packet.stream.index != self._stream.index:
                continue
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames, is_broken = [], end is not None
            for frame in frames:
                if is_broken:
                    raise self._joined("it cannot be decoded", end or 0)
                if frame.rate != self.rate:
                    raise self._joined("its sample rate changes", end or 0)
                end = ((end or 0) if frame.time is None else frame.time) + frame.samples / self.rate
                yield frame
        if end is not None:
            self._completeness.check(end, is_broken)

    def _joined(self, symptom: str, time: float) -> DataError:
        return DataError(
            f"{symptom} at {time - self._origin:.2f} s, as if it were damaged or several files",
            "give the parts, or encode the whole again",
        )

    def _placed(self) -> Iterator[tuple[int, Array]]:
        """Yields each frame's samples, after the position of the first of them."""
        frames, rate = self._decoded(), self.rate
        first = list(islice(frames, _FRAMES_FOR_CLOCK))
        # A single time stamp may be rounded or a little off, so several set the clock.
        before = accumulate((frame.samples for frame in first), initial=0)
        starts = [
            x.time - n / rate for x, n in zip(first, before, strict=False) if x.pts is not None
        ]
        starts = [x for x in starts if abs(x - starts[0]) <= _JITTER_SECONDS]  # Not after a pause.
        start = median(starts) - self._origin if starts else 0
        position = round(start * rate) if abs(start) > 0.001 else 0
        for frame in chain(first, frames):
            jump = 0 if frame.pts is None else frame.time - self._origin - position / rate
            if abs(jump) > _JITTER_SECONDS:
                if self._format not in _WITH_TIMELINE or jump < -_LONGEST_OVERLAP_SECONDS:
                    raise self._joined("its clock jumps", self._origin + position / rate)
                position += round(jump * rate)
            yield position, _samples_of(frame)
            position += frame.samples

    def seek(self, position: int) -> Iterator[tuple[int, Array]] | None:
        """The frames from well before `position`. None if FFmpeg cannot get there, after which the
        track is of no more use."""
        if self._stream.codec_context.name.startswith("adpcm"):  # Its time stamps would be wrong.
            return None
        time = position / self.rate - _WARM_UP_SECONDS
        with suppress(av.FFmpegError, StopIteration, DataError):
            stamp = int((self._origin + time) / self._stream.time_base)
            self._container.seek(stamp, stream=self._stream)
            first = next(frames := self._placed())
            if first[0] <= (time + _WARM_UP_SECONDS / 2) * self.rate:
                return chain([first], frames)
        return None

    def from_start(self) -> Iterator[tuple[int, Array]]:
        """The frames of a track that has not been read yet."""
        return self._placed()
