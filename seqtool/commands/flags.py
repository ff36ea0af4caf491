"""Rewrites the advice in the library's errors for the command line.

The advice is written for Python, with options in backticks: `label_pad=-100`, `runs=True`,
`lengths=`, and `Pack(by=COL)` for another command.
"""

import re

_OPTION = r"([a-z_]+)=('[^`']*'|[^`)]*)"


def flag(field: str) -> str:
    return "--" + field.rstrip("_").replace("_", "-")


def _option(field: str, value: str) -> str:
    needs_quotes = re.search(r"[ ;|&<>()$*]", value)  # In a shell.
    shown = value if needs_quotes else value.strip("'")
    return flag(field) if value in ("", "True") else f"{flag(field)} {shown}"


def _command(match: re.Match[str]) -> str:
    name = re.sub(r"(?<=.)([A-Z])", r"-\1", match[1]).lower()
    return f"seqtool {name} {_option(match[2], match[3])}" if match[2] else f"seqtool {name}"


def with_flags(text: str) -> str:
    text = re.sub(rf"`([A-Z]\w+)\((?:{_OPTION})?\)`", _command, text)
    return re.sub(f"`{_OPTION}`", lambda match: _option(match[1], match[2]), text)
