"""A folder that gets a file for each recording."""

import os
import tempfile
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from seqtool.errors import DataError, SeqtoolError
from seqtool.formats.remote import parse_uri
from seqtool.formats.sinks import Output, output_for
from seqtool.formats.timed.recordings import GIVE_NAMES

_NAME_BYTES = 255  # Of a file or a folder, on the common file systems.


class _File(NamedTuple):
    id: str
    path: str
    start: int  # In the spool.
    size: int


def path_in(folder: str, name: str) -> str:
    uri = parse_uri(folder)
    return uri.child(name).whole if uri else os.path.join(folder, name)


class RecordingFolder(Output):
    """`write` takes pairs of an id and a file's content. They wait in a spool until all are known,
    and `check` has passed their paths."""

    def __init__(self, path: str, extension: str, check: Callable[[list[str]], None]) -> None:
        super().__init__(path)
        self._folder, self._extension, self._check = path, extension, check
        self.is_local = parse_uri(path) is None
        self._files: dict[str, _File] = {}
        self._unpublished: list[Output] = []

    def _open(self) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the run)

    def _path_of(self, id_: str | None) -> str:
        parts = [part for part in (id_ or "").split("/") if part not in ("", ".")]
        name = "/".join(parts) + self._extension
        is_too_long = any(len(part.encode()) > _NAME_BYTES for part in name.split("/"))
        if not parts or ".." in parts or "\0" in name or is_too_long:
            shown = "a null id" if id_ is None else f"the id {id_[:80]!r}"
            raise DataError(f"{shown} cannot name a file in {self.name}", GIVE_NAMES)
        return path_in(self._folder, name)

    def _write(self, data: list[tuple[str | None, bytes]]) -> None:
        for id_, content in data:
            path = self._path_of(id_)
            file = _File(str(id_), path, self._spool.tell(), self._spool.write(content))
            # Some file systems take no notice of case, or of how an accent is encoded.
            key = os.path.realpath(path) if self.is_local else path
            key = unicodedata.normalize("NFC", key).casefold()
            if (other := self._files.setdefault(key, file)) is not file:
                cause = f"the ids {other.id!r} and {id_!r} of two rows name the same file"
                raise DataError(cause, GIVE_NAMES)

    def _stage(self, file: _File) -> None:
        output = output_for(file.path, make_folder=True)
        self._unpublished.append(output)
        self._spool.seek(file.start)
        output.open()
        output.write(self._spool.read(file.size))
        output.complete()

    def _complete(self) -> None:
        self._check([file.path for file in self._files.values()])
        if not self.is_local:
            return
        os.makedirs(self._folder, exist_ok=True)
        for file in self._files.values():
            if self._discarded:
                return
            self._stage(file)
        for file in self._files.values():
            if os.path.isdir(file.path):
                raise SeqtoolError(f"cannot write {file.path}: it is a folder")

    def _publish_last(self) -> None:
        self._unpublished[-1].publish()
        self._unpublished.pop()

    def _publish(self) -> None:
        while self._unpublished:
            self._publish_last()
        # An unfinished upload holds its buffers, so remote files go one by one.
        for file in () if self.is_local else self._files.values():
            self._stage(file)
            self._publish_last()

    def _discard(self) -> None:
        for output in self._unpublished:
            output.discard()
