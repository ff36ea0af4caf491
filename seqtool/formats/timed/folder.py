"""A folder that gets a file for each recording."""

import os
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from seqtool.errors import DataError, SeqtoolError
from seqtool.formats.remote import parse_uri
from seqtool.formats.sinks import Output, output_for
from seqtool.formats.temporary import temporary_file
from seqtool.formats.timed.recordings import GIVE_NAMES

_NAME_BYTES = 255  # Of a file or a folder, on the common file systems.
_FILES_AT_ONCE = 64  # Each waits for a disk or a server, which can answer many together.


class _File(NamedTuple):
    id: str
    path: str
    output: Output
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
        self._is_local = parse_uri(path) is None
        self._files: dict[str, _File] = {}
        self._spool = temporary_file()

    def _open(self) -> None:
        pass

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
            output = output_for(path, None, make_folder=True)
            file = _File(str(id_), path, output, self._spool.tell(), self._spool.write(content))
            # Some file systems take no notice of case, or of how an accent is encoded.
            key = os.path.realpath(path) if self._is_local else path
            key = unicodedata.normalize("NFC", key).casefold()
            if (other := self._files.setdefault(key, file)) is not file:
                cause = f"the ids {other.id!r} and {id_!r} of two rows name the same file"
                raise DataError(cause, GIVE_NAMES)

    def _on_each(self, step: Callable[[_File], None]) -> None:
        def unless_discarded(file: _File) -> None:
            if not self._discarded:
                step(file)

        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            list(pool.map(unless_discarded, self._files.values()))

    def _stage(self, file: _File) -> None:
        file.output.open()
        file.output.write(os.pread(self._spool.fileno(), file.size, file.start))
        file.output.complete()

    def _upload(self, file: _File) -> None:
        self._stage(file)
        file.output.publish()

    def _complete(self) -> None:
        self._check([file.path for file in self._files.values()])
        self._spool.flush()
        # An unfinished upload holds its buffers, so only local files are all made beforehand.
        if self._is_local:
            os.makedirs(self._folder, exist_ok=True)
            self._on_each(self._stage)
            for file in self._files.values():
                if os.path.isdir(file.path):
                    raise SeqtoolError(f"cannot write {file.path}: it is a folder")

    def _publish(self) -> None:
        self._on_each((lambda file: file.output.publish()) if self._is_local else self._upload)

    def _discard(self) -> None:
        for file in self._files.values():
            file.output.discard()
        self._spool.close()
