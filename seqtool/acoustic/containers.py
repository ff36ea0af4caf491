"""Detects damaged audio files, which libsndfile would silently read only in part."""

import os
import re
from typing import Any, BinaryIO

from seqtool.errors import DataError, byte_size

# What libsndfile reports for an unknown length, and the least size that writers put in the
# header of a WAV that goes to a pipe.
UNKNOWN_LENGTH = 2**63 - 1
_STREAMED_WAV_BYTES = 0x7FFF0000
_SLACK_BYTES = 256  # Some writers count the header as data.
_TAG_BYTES = 4096
_OGG_PAGE_BYTES = 65307


def _bytes_at(file: BinaryIO, start: int, count: int) -> bytes:
    """Reads bytes without moving the decoder's position in the file."""
    place = file.tell()
    file.seek(start)
    content = file.read(count)
    file.seek(place)
    return content


def mp3_states_length(file: BinaryIO) -> bool:
    """Whether the MP3's first frame, after any ID3 tags, is a Xing or Info header."""
    start = 0
    while (head := _bytes_at(file, start, 10)).startswith(b"ID3"):
        start += 10 + sum(byte << 7 * i for i, byte in enumerate(reversed(head[6:])))
    return re.search(b"Xing|Info", _bytes_at(file, start, 2048)) is not None


class InflatedFile:
    """Wraps a file to report 100 times its size. If an MP3 does not state its length, libsndfile
    guesses it from the first frame's bit rate and stops there, too early if the rate varies."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._is_measured = file, False
        self.readinto = file.readinto  # type: ignore[attr-defined]

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._is_measured = (offset, whence) == (0, os.SEEK_END)
        self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell() * (100 if self._is_measured else 1)


def check_wav(file: BinaryIO, size: int) -> None:
    """Checks the header's size. The file must be at its first sample, as it is after opening."""
    start = file.tell()
    header = _bytes_at(file, max(0, start - 8), 8)
    stated = int.from_bytes(header[4:], "little")
    if _bytes_at(file, 0, 4) != b"RIFF" or not header.startswith(b"data"):
        return
    rest = size - start - stated
    if rest < -_SLACK_BYTES and stated < _STREAMED_WAV_BYTES:
        raise DataError(f"it is cut short, by {byte_size(-rest)}")
    if rest > _SLACK_BYTES:
        after = _bytes_at(file, start + stated, 9).removeprefix(b"\0" * (stated % 2))
        is_chunk = re.match(b"[ -~]{4}", after) and int.from_bytes(after[4:8], "little") <= rest
        if not is_chunk and not after.startswith(b"ID3"):
            counted, more = byte_size(stated), byte_size(rest)
            raise DataError(f"its header counts {counted} of audio, but {more} more follow")


def check_aiff(file: BinaryIO, size: int) -> None:
    missing = int.from_bytes(_bytes_at(file, 4, 4), "big") + 8 - size
    if _SLACK_BYTES < missing < _STREAMED_WAV_BYTES - size:
        raise DataError(f"it is cut short, by {byte_size(missing)}")


def _ends_with_last_page(tail: bytes) -> bool:
    page = tail[tail.rfind(b"OggS") :]
    if len(page) < 27:
        return False
    is_last, segments = page[5] & 4, page[26]
    return bool(is_last) and len(page) >= 27 + segments + sum(page[27 : 27 + segments])


def check_end(file: BinaryIO, size: int, sound: Any, frames_read: int) -> None:
    """Checks that the whole file was decoded. Call it when the decoder has no more samples."""
    is_stated = sound.frames != UNKNOWN_LENGTH and not isinstance(sound.name, InflatedFile)
    if is_stated and frames_read < sound.frames:
        read, stated = frames_read / sound.samplerate, sound.frames / sound.samplerate
        raise DataError(f"it is cut short or damaged: {read:.2f} s of {stated:.2f} s can be read")
    if sound.format == "OGG":
        tail = _bytes_at(file, max(0, size - _OGG_PAGE_BYTES), _OGG_PAGE_BYTES)
        if not _ends_with_last_page(tail):
            raise DataError("it is cut short: its last page is missing")
    rest = size - file.tell()
    is_tag = re.search(b"APETAGEX|LYRICSBEGIN", _bytes_at(file, file.tell(), _TAG_BYTES))
    if sound.format in ("OGG", "MP3") and rest > _TAG_BYTES and not is_tag:
        raise DataError(
            f"{byte_size(rest)} follow its end, as if files had been joined",
            "give the parts, or encode the whole again",
        )
