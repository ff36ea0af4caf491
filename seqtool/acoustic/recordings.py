"""Reads a recording as a stream of mono samples, at the rate that a model wants."""

import io
import math
import os
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr

from seqtool.acoustic import containers
from seqtool.acoustic.pieces import Recording
from seqtool.arrays import Array
from seqtool.errors import DataError, plural

_BLOCK_FRAMES = 1 << 16
_UNRECOGNISED = 1  # libsndfile's code for a format that it does not know.
_SEEKS_EXACTLY = ("WAV", "WAVEX", "RF64", "W64", "AIFF", "FLAC", "NIST")
_OVERRUN_SECONDS = 0.1  # A manifest's times are rounded.
_CANCELLED = 0.01  # A mix with less than this share of the channels' energy has lost the sound.


class _Sound(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile would seek after each read, which garbles an MP3's next frames."""
        return False


def _open(content: str | bytes) -> BinaryIO:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    if "://" in content or "\0" in content:
        raise DataError("it is not the path of a local file")
    if not stat.S_ISREG(os.stat(content).st_mode):
        raise DataError("it is not a file")
    # Opened by descriptor, since soundfile would take the format from a name's extension.
    return open(os.open(content, os.O_RDONLY), "rb")


def _decoder(file: BinaryIO, size: int) -> Any:
    if not size:
        raise DataError("it is empty")
    file.seek(0)
    sound = _Sound(file)
    if sound.format in ("WAV", "WAVEX"):
        containers.check_wav(file, size)
    if sound.format == "AIFF":
        containers.check_aiff(file, size)
    if sound.format == "MP3" and not containers.mp3_states_length(file):
        sound.close()
        file.seek(0)
        return _Sound(containers.InflatedFile(file))
    return sound


def _blocks(file: BinaryIO, size: int, sound: Any, recording: Recording) -> Iterator[Array]:
    """Yields the wanted part of the recording, in blocks of shape [frames, channels]."""
    rate, offset, duration = sound.samplerate, recording.offset, recording.duration
    if not (0 <= offset < 1e9 and (duration is None or 0 < duration < 1e9)):
        raise DataError(f"an offset of {offset} s with a duration of {duration} s is not within it")
    start = round(offset * rate)
    end = math.inf if duration is None else start + round(duration * rate)
    place = 0
    if sound.format in _SEEKS_EXACTLY and 0 < start < sound.frames < containers.UNKNOWN_LENGTH:
        place = sound.seek(start)
    while place < end:
        block = sound.read(min(_BLOCK_FRAMES, 4 * rate, end - place), "float32", always_2d=True)
        if not len(block):
            containers.check_end(file, size, sound, place)
            if place <= start or place + _OVERRUN_SECONDS * rate < end < math.inf:
                too_early = f"it ends at {place / rate:.2f} s, before the row's part of it does"
                raise DataError(too_early if place else "it has no samples")
            return
        place += len(block)
        if place > start:
            yield block[-(place - start) :]


def _mono(blocks: Iterator[Array], channel: int | None) -> Iterator[Array]:
    energy = mixed_energy = 0.0
    for block in blocks:
        if channel is not None:
            if channel >= block.shape[1]:
                raise DataError(f"it has only {plural(block.shape[1], 'channel')}, counted from 0")
            block = block[:, channel : channel + 1]
        if not np.isfinite(block).all():
            raise DataError("it has samples that are NaN or infinite")
        if block.shape[1] == 1:
            yield block.ravel()
            continue
        mixed = block.T.astype(np.float64, order="C").mean(axis=0)  # Quicker than row by row.
        energy += np.square(block, dtype=np.float64).sum() / block.shape[1] ** 2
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


def read_samples(recording: Recording, rate: int, channel: int | None) -> Iterator[Array]:
    """Yields blocks of `channel`, or of the channels' mean. An error may follow the last block."""
    try:
        with _open(recording.content) as file:
            size = file.seek(0, os.SEEK_END)
            with _decoder(file, size) as sound:
                blocks = _mono(_blocks(file, size, sound, recording), channel)
                yield from _resampled(blocks, sound.samplerate, rate)
    except OSError as error:
        raise DataError(str(error.strerror)) from None
    except soundfile.LibsndfileError as error:
        if error.code == _UNRECOGNISED:
            remedy = "convert it to WAV, FLAC, OGG or MP3, as ffmpeg does"
            raise DataError("it is not audio in a format that seqtool reads", remedy) from None
        raise DataError(f"it is cut short or damaged ({error.error_string.rstrip('.')})") from None
