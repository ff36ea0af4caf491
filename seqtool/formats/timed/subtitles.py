"""Writes SubRip and WebVTT subtitles."""

import re
from collections.abc import Iterator

from seqtool.formats.options import CueOptions
from seqtool.formats.timed import styles
from seqtool.formats.timed.cues import cues_of
from seqtool.formats.timed.recordings import AlignedRecording
from seqtool.formats.timed.single import SingleRecordingWriter, in_ticks

# SubRip has no escapes. So an invisible word joiner goes into what a player would take for a tag,
# an entity, a code such as \N, or the times of another cue.
_MARKUP = re.compile(r"<(?=[^>]*>)|&(?=#?\w+;)|\\(?=[Nnh])|\d\s*--(?=>)|\d:(?=\d+[.,]\d)")
# Players that draw with libass hide whatever stands in braces, so those become full-width ones.
_BRACES = str.maketrans("{}", "\uff5b\uff5d")


def _clock(milliseconds: int, point: str) -> str:
    seconds, milliseconds = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds:03}"


def _cues(
    recording: AlignedRecording, options: CueOptions, point: str
) -> Iterator[tuple[str, str]]:
    """Yields each cue's line of times, and its styled text."""
    for start, end, text in in_ticks(cues_of(recording, options), 1000):
        yield f"{_clock(start, point)} --> {_clock(end, point)}", text


def _without_markup(text: str) -> str:
    return _MARKUP.sub("\\g<0>\u2060", text.translate(_BRACES))


class SrtWriter(SingleRecordingWriter):
    format_name, product, needed, wanted = "srt", "an SRT file", ("words",), ("sentences", "cues")

    def text_of(self, recording: AlignedRecording) -> str:
        cues = enumerate(_cues(recording, self.options.cues, ","), 1)
        return "".join(
            f"{number}\n{times}\n{styles.restyled(text, _without_markup)}\n\n"
            for number, (times, text) in cues
        )


class VttWriter(SingleRecordingWriter):
    format_name, product, needed, wanted = "vtt", "a WebVTT file", ("words",), ("sentences", "cues")

    def text_of(self, recording: AlignedRecording) -> str:
        cues = _cues(recording, self.options.cues, ".")
        return "WEBVTT\n\n" + "".join(
            f"{times}\n{styles.restyled(text, styles.escaped)}\n\n" for times, text in cues
        )
