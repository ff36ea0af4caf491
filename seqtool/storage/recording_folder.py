"""A folder that gets a file for each recording."""

import os
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from seqtool.errors import DataError, SeqtoolError
from seqtool.parallel import map_io_bound
from seqtool.storage.location import Location
from seqtool.storage.outputs import Output, output_for
from seqtool.storage.temporary import Spool

_NAME_BYTES = 255  # The longest file or folder name on the common file systems.
GIVE_NAMES = "give `id=` a column that has a name of its own for each row"
_FILES_AT_ONCE = 64  # Each write waits for a disk or a server, which can serve many at once.


class _File(NamedTuple):
    id: str
    location: Location
    output: Output
    read: Callable[[], bytes]  # Reads the file's content back from the spool.


class RecordingFolder(Output):
    """An output whose `write` takes pairs of an id and a file's content. The contents wait in a
    spool until all files are known and `check` has accepted their paths."""

    def __init__(
        self, folder: Location, extension: str, check: Callable[[list[Location]], None]
    ) -> None:
        super().__init__(folder)
        self._folder, self._extension, self._check = folder, extension, check
        self._is_local = not folder.is_remote
        self._files: dict[str, _File] = {}
        self._spool = Spool()

    def _open(self) -> None:
        pass

    def _location_of(self, id_: str | None) -> Location:
        parts = [part for part in (id_ or "").split("/") if part not in ("", ".")]
        name = "/".join(parts) + self._extension
        is_too_long = any(len(part.encode()) > _NAME_BYTES for part in name.split("/"))
        if not parts or ".." in parts or "\0" in name or is_too_long:
            shown = "a null id" if id_ is None else f"the id {id_[:80]!r}"
            raise DataError(f"{shown} cannot name a file in {self.name}", GIVE_NAMES)
        return self._folder.child(name)

    def _write(self, data: list[tuple[str | None, bytes]]) -> None:
        for id_, content in data:
            location = self._location_of(id_)
            output = output_for(location, make_folder=True)
            file = _File(str(id_), location, output, self._spool.add(content))
            # Some file systems ignore case, or how an accent is encoded.
            key = unicodedata.normalize("NFC", str(location.identity())).casefold()
            if (other := self._files.setdefault(key, file)) is not file:
                cause = f"the ids {other.id!r} and {id_!r} of two rows name the same file"
                raise DataError(cause, GIVE_NAMES)

    def _on_each(self, step: Callable[[_File], None]) -> None:
        def unless_discarded(file: _File) -> None:
            if not self._discarded:
                step(file)

        map_io_bound(unless_discarded, self._files.values(), _FILES_AT_ONCE)

    def _stage(self, file: _File) -> None:
        file.output.open()
        file.output.write(file.read())
        file.output.complete()

    def _upload(self, file: _File) -> None:
        self._stage(file)
        file.output.publish()

    def _complete(self) -> None:
        self._check([file.location for file in self._files.values()])
        # An unfinished upload holds its buffers, so only local files are staged before `publish`.
        if self._is_local:
            os.makedirs(self._folder.name, exist_ok=True)
            self._on_each(self._stage)
            for file in self._files.values():
                if os.path.isdir(file.location.name):
                    raise SeqtoolError(f"cannot write {file.location}: it is a folder")

    def _publish(self) -> None:
        self._on_each((lambda file: file.output.publish()) if self._is_local else self._upload)

    def _discard(self) -> None:
        for file in self._files.values():
            file.output.discard()


class ClipFolder(RecordingFolder):
    """A folder of numbered clips. They replace all those of an earlier run, but nothing else."""

    METADATA = "metadata.jsonl"

    def _open(self) -> None:
        names = self._folder.names_inside() or ()
        self._earlier = {name for name in names if re.fullmatch(r"clip-\d+\.wav", name)}
        start = b""
        if self.METADATA in names:
            with self._folder.child(self.METADATA).open_stream() as file:
                start = file.read(100)
        if (start or self._earlier) and not start.startswith(b'{"file_name":"clip-'):
            reason = f"{self.name} has clips or a {self.METADATA} that seqtool did not write"
            raise SeqtoolError(reason, "write to another folder")

    def refuse_as_source(self, path: str) -> None:
        folder, name = os.path.split(os.path.realpath(path))
        if name in self._earlier and folder == os.path.realpath(self._folder.name):
            raise SeqtoolError(f"the clips would replace {path}", "write to another folder")

    def _complete(self) -> None:
        names = self._earlier - {file.id for file in self._files.values()}
        self._surplus = list(map(self._folder.child, names))
        if self._surplus and (len(self._files) == 1 or not self._is_local):
            cause = ", and this one has none" * self._is_local
            reason = f"{self.name} holds the clips of an earlier run{cause}"
            raise SeqtoolError(reason, "remove them, or write to another folder")
        super()._complete()

    def _publish(self) -> None:
        super()._publish()
        for location in self._surplus:
            os.remove(location.name)
