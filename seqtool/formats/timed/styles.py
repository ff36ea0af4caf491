"""A cue's text with italics, bold and underlining.

The column `cues` holds such text as WebVTT does: with those three tags, and with & and < escaped.
"""

import html
import re
from collections.abc import Callable

from seqtool.formats.timed.sentences import one_line

_STYLE = re.compile(r"(</?[ibu]>)")


def escaped(text: str) -> str:
    return html.escape(text, quote=False)


def plain(cue: str) -> str:
    return html.unescape(_STYLE.sub("", cue))


def restyled(cue: str, escape: Callable[[str], str]) -> str:
    """Writes the text between the tags with another format's `escape`. No line is left empty."""
    parts = _STYLE.split("\n".join(filter(None, map(one_line, cue.splitlines()))))
    parts[::2] = (escape(_without_breaks(part)) for part in parts[::2])
    return "".join(parts)


def _without_breaks(part: str) -> str:
    """Unescapes the text. An entity such as &#10; must not end a line, or the cue."""
    lines = (re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", html.unescape(x)) for x in part.split("\n"))
    return "\n".join(lines)
