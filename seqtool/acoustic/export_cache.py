"""Keeps exported models, one file each: the weights, then JSON, its length, and a digest of all.

A file is only ever replaced whole, so a run that has mapped it is safe from the others.
"""

import fcntl
import hashlib
import json
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from seqtool.parallel import map_io_bound, usable_cores

_LENGTH_BYTES, _DIGEST_BYTES = 8, 32
_HASHED_AT_ONCE = 1 << 24


class Entry(NamedTuple):
    weights: memoryview
    settings: dict[str, Any]


def path_of(*key: object) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
    return Path(home, "seqtool", "models", f"{name}.model")


def _digest(content: memoryview) -> bytes:
    def of_part(start: int) -> bytes:
        return hashlib.sha256(content[start : start + _HASHED_AT_ONCE]).digest()

    parts = map_io_bound(of_part, range(0, len(content), _HASHED_AT_ONCE), usable_cores())
    return hashlib.sha256(b"".join(parts)).digest()


def mapped(path: Path) -> memoryview:
    with open(path, "rb") as file:  # OpenVINO takes only memory that may be written.
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def read(path: Path) -> Entry | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, ValueError):
        content = mapped(path)
        if _digest(body := content[:-_DIGEST_BYTES]) == content[-_DIGEST_BYTES:]:
            split = len(body) - _LENGTH_BYTES - int.from_bytes(body[-_LENGTH_BYTES:], "little")
            return Entry(body[:split], json.loads(bytes(body[split:-_LENGTH_BYTES])))
    return None


@contextmanager
def building(path: Path) -> Iterator[Path]:
    """Waits for any other run that builds this entry. Yields the place for a draft of its weights,
    where the next run overwrites what a killed one has left."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_suffix(".lock"), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        draft = path.with_suffix(".draft")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


def publish(draft: Path, settings: dict[str, Any], path: Path) -> None:
    text = json.dumps(settings).encode()
    with open(draft, "ab") as file:
        file.write(text + len(text).to_bytes(_LENGTH_BYTES, "little"))
        file.flush()
        file.write(_digest(mapped(draft)))
    os.replace(draft, path)
