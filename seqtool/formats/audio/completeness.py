"""Detects a recording that is cut short, which FFmpeg reads as far as it goes without a word."""

import os
import re
from typing import Any, BinaryIO

from seqtool.errors import DataError, byte_size

# These state no length, so FFmpeg estimates one.
_WITHOUT_LENGTH = {"aac", "ac3", "amr", "dts", "eac3", "mpeg", "mpegts", "shn"}
# These state only the length of their longest stream, which may be the video.
_ONE_LENGTH = {"asf", "flv", "matroska"}
# In an MP3, by contrast, what follows the last frame may be a tag.
_ENDING_WITH_A_FRAME = {"aac", "ac3", "caf", "eac3", "flac"}
# How many seconds a whole file may fall short of the length that it states.
_SLACK_OF_AUDIO, _SLACK_OF_ANY_STREAM = 0.08, 0.5
_STREAMED_BYTES = 0x7FFF0000  # The least size that writers put in a header that goes to a pipe.
_SLACK_BYTES = 256  # Some writers count the header as data.
_OGG_PAGE_BYTES = 65307


def _bytes_at(file: BinaryIO, start: int, count: int) -> bytes:
    """Reads bytes without moving the decoder's position in the file."""
    place = file.tell()
    file.seek(start, os.SEEK_SET if start >= 0 else os.SEEK_END)
    content = file.read(count)
    file.seek(place)
    return content


def _mp3_seconds(file: BinaryIO, rate: int) -> float:
    """The length that a Xing or Info header states, or else 0. FFmpeg's own figure is an estimate
    if there is none, and also if a large tag follows the audio."""
    start = 0
    while (head := _bytes_at(file, start, 10)).startswith(b"ID3"):
        start += 10 + sum(byte << 7 * i for i, byte in enumerate(reversed(head[6:])))
    header = re.search(b"(?s)(?:Xing|Info)\0\0\0(.)(....)", _bytes_at(file, start, 2048))
    frames = int.from_bytes(header[2]) if header and header[1][0] & 1 else 0
    return frames * (1152 if rate >= 32000 else 576) / rate


def _check_riff(file: BinaryIO, size: int, audio_end: int) -> None:
    """`audio_end` is the position in the file after the last sample that was read."""
    header = _bytes_at(file, 0, 28)
    stated = int.from_bytes(header[4:8], "little")
    if header.startswith(b"RF64"):
        stated = int.from_bytes(header[20:28], "little")
    elif header.startswith(b"riff") and header[23] < 0x7F:  # Wave64
        stated = int.from_bytes(header[16:24], "little")
    elif not header.startswith(b"RIFF") or stated >= _STREAMED_BYTES:
        return
    if (missing := stated + 8 - size) > _SLACK_BYTES:
        raise DataError(f"it is cut short, by {byte_size(missing)}")
    # A recorder that crashes leaves a header that counts only the start of the audio.
    if header[8:12] == b"WAVE" and (rest := size - audio_end) > _SLACK_BYTES:
        after = _bytes_at(file, audio_end, 9).removeprefix(b"\0")
        is_chunk = re.match(b"[ -~]{4}", after) and int.from_bytes(after[4:8], "little") <= rest
        if not is_chunk and not after.startswith(b"ID3"):
            raise DataError(f"its header counts too little audio: {byte_size(rest)} more follow")


def _check_ogg(file: BinaryIO, size: int) -> None:
    tail = _bytes_at(file, -min(size, _OGG_PAGE_BYTES), _OGG_PAGE_BYTES)
    page = tail[tail.rfind(b"OggS") :]
    is_last = len(page) >= 27 and page[5] & 4
    if not is_last or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
        raise DataError("it is cut short: its last page is missing")


class Completeness:
    """Follows how far a file has been read, to compare that with what its headers state."""

    def __init__(self, file: BinaryIO, size: int, stream: Any, format_: str) -> None:
        self._file, self._size, self._stream, self._format = file, size, stream, format_
        self._other_streams_end, self._audio_end_byte = 0.0, 0
        self._is_last_packet_short = False

    def see(self, packet: Any) -> None:
        if packet.stream_index == self._stream.index:
            if packet.pos is not None:
                self._audio_end_byte = packet.pos + packet.size
                self._is_last_packet_short = packet.is_corrupt
        elif packet.pts is not None:
            end = (packet.pts + (packet.duration or 0)) * packet.time_base
            self._other_streams_end = max(self._other_streams_end, float(end))

    def check(self, audio_end: float, ends_broken: bool) -> None:
        """Call it at the end of the file. `audio_end` is by the file's own clock, in seconds.
        `ends_broken` says whether the last packet could not be decoded."""
        stream, format_ = self._stream, self._format
        if format_ == "ogg":
            _check_ogg(self._file, self._size)
        if format_ in ("avi", "w64", "wav"):
            # A compressed stream's packets do not tell where its chunk ends.
            is_plain = stream.codec_context.name.startswith("pcm")
            _check_riff(self._file, self._size, self._audio_end_byte if is_plain else self._size)
            return
        if format_ in _ENDING_WITH_A_FRAME and (ends_broken or self._is_last_packet_short):
            raise DataError("it is cut short, in the middle of a frame")
        if format_ in _WITHOUT_LENGTH:
            return
        if format_ in _ONE_LENGTH:
            stated, slack = (stream.container.duration or 0) / 1e6, _SLACK_OF_ANY_STREAM
            audio_end = max(audio_end, self._other_streams_end)
        else:
            stated = float(((stream.start_time or 0) + (stream.duration or 0)) * stream.time_base)
            slack = _SLACK_OF_AUDIO
        if format_ == "mp3":
            stated = min(stated, _mp3_seconds(self._file, stream.codec_context.sample_rate))
        if audio_end < stated - slack:
            reason = f"{audio_end:.2f} s of {stated:.2f} s can be read"
            raise DataError(f"it is cut short or damaged: {reason}")
