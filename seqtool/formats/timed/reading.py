"""Reads the texts of SubRip and WebVTT cues, and of Whisper's segments. Times are not used."""

import html
import json
import re

from seqtool.errors import DataError
from seqtool.formats.timed.styles import escaped

_CLOCK = r"(?:\d+:)?\d+:\d+(?:[,.:]\d+)?"
_TIMES = re.compile(rf"[ \t]*-?{_CLOCK}[ \t]*-+>[ \t]*-?{_CLOCK}")
_START = re.compile(rf"\s*(WEBVTT\b|(\d+[ \t]*\n)?{_TIMES.pattern})")
_SEGMENTS = re.compile(r'\s*\{.*"(?:segments|transcription)"\s*:\s*\[', re.DOTALL)
# SubRip has no escapes, so only the tags that players know are tags. In WebVTT every < starts one.
_SRT_TAG = re.compile(
    r"<(/?)(?:([ibu])|s|font\b[^<>]*)>|\{(/?)([ibu])\}|\{\\[^{}]*\}", re.IGNORECASE
)
_VTT_TAG = re.compile(r"<rt\b.*?</rt>|<(/?)(?:([ibu])(?:\.[^<>]*)?|[^<>\s][^<>]*)>")
_ASS_STYLE = re.compile(r"\{\\([ibu])([01])\}")


def are_subtitles(start: str) -> bool:
    return bool(_START.match(start))


def _styled(text: str, is_vtt: bool) -> str:
    """Keeps the tags that `styles.py` describes, and drops the others."""
    if not is_vtt:
        text = _ASS_STYLE.sub(lambda code: f"<{'/' * (code[2] == '0')}{code[1]}>", text)
        text = text.replace("\\N", "\n").replace("\u2060", "")
    parts, done = [], 0
    for tag in (_VTT_TAG if is_vtt else _SRT_TAG).finditer(text):
        name = "".join(filter(None, tag.groups())).lower()
        parts += [text[done : tag.start()], f"<{name}>" if name.strip("/") else ""]
        done = tag.end()
    parts.append(text[done:])
    parts[::2] = (escaped(html.unescape(part)) for part in parts[::2])
    return "\n".join(filter(None, map(str.strip, "".join(parts).split("\n"))))


def cues_in(text: str) -> list[str]:
    """Returns each cue's styled text.

    >>> cues_in("1\\n00:00:01,000 --> 00:00:02,000\\n<I>Q&A</I>\\n<font size=2>now</font>\\n")
    ['<i>Q&amp;A</i>\\nnow']
    """
    is_vtt, cues = text.startswith("WEBVTT"), list[list[str]]()
    own: list[str] = []  # The lines of the current cue, or else of something that is left out.
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if _TIMES.match(line):
            if own and own[-1].strip().isdecimal() and lines[number - 1] == own[-1]:
                own.pop()  # This cue's number.
            cues.append(own := [])
        elif "-->" in line and line.lstrip()[:1].isdecimal():
            raise DataError(f"line {number + 1} is like a cue's times, but they cannot be read")
        elif line.strip():
            own.append(line)
        elif is_vtt:  # What follows is a cue's name, a note or a style. SubRip has none of them.
            own = []
    return [_styled("\n".join(each), is_vtt) for each in cues]


def segments_in(text: str) -> list[str] | None:
    """Returns the texts of Whisper's or whisper.cpp's segments, or None for any other text."""
    try:
        found = json.loads(text) if _SEGMENTS.match(text) else {}
        segments = found["segments" if "segments" in found else "transcription"]
        return [segment["text"].strip() for segment in segments]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None
