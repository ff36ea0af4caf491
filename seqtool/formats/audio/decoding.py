"""Reads a recording, or a part of one, as a stream of mono samples."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import av
import numpy as np
import soxr

from seqtool.arrays import Array
from seqtool.errors import DataError, plural
from seqtool.formats.audio.columns import Recording
from seqtool.formats.audio.track import Track

_BLOCK_SAMPLES = 1 << 16
_SEEK_SECONDS = 2  # To reach an earlier start, decoding from the beginning is as quick.
_MOST_OPEN = 16
_ROUNDING_SECONDS = 0.1  # A manifest's times are rounded.
_LONGEST_PAUSE_SECONDS = 3600
_CANCELLED = 0.01  # A mix with less than this share of the channels' energy has lost the sound.


class Sound(NamedTuple):
    rate: int
    seconds: float | None  # Roughly its length, if that is known before it is read.
    blocks: Iterator[Array]  # An error may follow the last block.


def _with_pauses(frames: Iterator[tuple[int, Array]], rate: int) -> Iterator[tuple[int, Array]]:
    """Fills the pauses between frames with silence, and trims frames that overlap."""
    end = 0
    for position, samples in frames:
        if position - end > _LONGEST_PAUSE_SECONDS * rate:
            raise DataError(f"it is damaged: its clock jumps to {position / rate:.0f} s")
        for start in range(end, position, _BLOCK_SAMPLES):
            yield start, np.zeros((len(samples), min(_BLOCK_SAMPLES, position - start)), np.float32)
        yield max(position, end), samples[:, max(0, end - position) :]
        end = max(end, position + samples.shape[1])


def _part(frames: Iterator[tuple[int, Array]], rate: int, part: Recording) -> Iterator[Array]:
    """Yields the samples from the part's start to its end."""
    start = round(part.start * rate)
    length = math.inf if part.duration is None else round(part.duration * rate)
    rounding = _ROUNDING_SECONDS * rate
    reached, beyond = 0, []
    for position, samples in _with_pauses(((at - start, x) for at, x in frames), rate):
        reached = position + samples.shape[1]
        inside = int(max(0, min(reached, length) - position))
        yield samples[:, :inside]
        beyond += [samples[:, inside:]] if reached > length else []
        if reached >= length + rounding * part.may_be_whole:
            return
    if not reached and not start:
        raise DataError("it has no samples")
    if not reached or reached + rounding < length < math.inf:
        end = f"at {(start + reached) / rate:.2f} s, before the row's part of it does"
        raise DataError(
            f"it ends {end if reached else f'before {part.start:g} s, where the row starts'}",
            "give times in seconds; only if they are not those of this file, leave their columns "
            "out with `drop=`",
        )
    yield from beyond


def _gathered(frames: Iterator[Array]) -> Iterator[Array]:
    """Joins frames into blocks. A broadcast may change its number of channels."""
    held: list[Array] = []
    count = 0
    for samples in frames:
        if held and (count >= _BLOCK_SAMPLES or len(samples) != len(held[0])):
            yield np.concatenate(held, axis=1)
            held, count = [], 0
        held.append(samples)
        count += samples.shape[1]
    if held:
        yield np.concatenate(held, axis=1)


def _mono(blocks: Iterator[Array], channel: int | None) -> Iterator[Array]:
    energy = mixed_energy = 0.0
    for block in blocks:
        if channel is not None:
            if channel >= len(block):
                raise DataError(f"it has only {plural(len(block), 'channel')}, counted from 0")
            block = block[channel : channel + 1]
        if not np.isfinite(block).all():
            raise DataError("it has samples that are NaN or infinite")
        if len(block) == 1:
            yield block.ravel()
            continue
        mixed = block.astype(np.float64, order="C").mean(axis=0)
        energy += np.square(block, dtype=np.float64).sum() / len(block) ** 2
        mixed_energy += np.square(mixed).sum()
        yield mixed.astype(np.float32)
    if mixed_energy < _CANCELLED * energy:
        raise DataError("its channels cancel each other out", "take one of them, as by `channel=0`")


def _resampled(blocks: Iterator[Array], rate: int, wanted: int) -> Iterator[Array]:
    if rate == wanted:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, wanted, 1)
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


class Decoder:
    """Reads recordings, on any threads. It keeps recent files without an index open, such as MP3s,
    since FFmpeg then remembers where their frames are."""

    def __init__(self) -> None:
        self._idle: list[tuple[str | bytes, Track]] = []
        self._lock = threading.Lock()

    def close(self, keep: int = 0) -> None:
        with self._lock:
            while len(self._idle) > keep:
                self._idle.pop(0)[1].close()

    def _idle_track(self, content: str | bytes) -> Track | None:
        with self._lock:
            found = [i for i, (other, _) in enumerate(self._idle) if other == content]
            return self._idle.pop(found[-1])[1] if found else None

    @contextmanager
    def _frames(self, recording: Recording) -> Iterator[tuple[Track, Iterator[tuple[int, Array]]]]:
        if recording.start > _SEEK_SECONDS:
            track = self._idle_track(recording.content) or Track(recording.content)
            with ExitStack() as stack:
                stack.enter_context(closing(track))
                if frames := track.seek(round(recording.start * track.rate)):
                    yield track, frames
                    if track.lacks_index:
                        stack.pop_all()
                        self._idle.append((recording.content, track))
                        self.close(keep=_MOST_OPEN)
                    return
        with closing(Track(recording.content)) as track:
            yield track, track.from_start()

    @contextmanager
    def read(self, recording: Recording, rate: int | None = None) -> Iterator[Sound]:
        """Opens the recording at `rate`, or else at its own. Any failure is a DataError."""
        recording.check()
        try:
            with self._frames(recording) as (track, frames):
                blocks = _mono(_gathered(_part(frames, track.rate, recording)), recording.channel)
                rate = rate or track.rate
                seconds = recording.duration or (track.seconds and track.seconds - recording.start)
                yield Sound(rate, seconds, _resampled(blocks, track.rate, rate))
        except av.FFmpegError as error:
            raise DataError(f"it is cut short or damaged ({error.strerror})") from None
        except OSError as error:
            raise DataError(str(error.strerror)) from None

    def samples(self, recording: Recording, rate: int | None = None) -> tuple[Array, int]:
        """All the samples of a short recording, and their rate."""
        with self.read(recording, rate) as sound:
            return np.concatenate(list(sound.blocks)), sound.rate
