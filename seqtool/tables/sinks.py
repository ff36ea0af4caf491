"""Where bytes go. A file appears whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from seqtool.errors import SeqtoolError
from seqtool.tables.files import STANDARD_STREAM


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SeqtoolError(f"cannot write {name}: {error.strerror}") from None


def is_stream(path: str) -> bool:
    """Whether it is written to rather than replaced: standard output, a device, a FIFO."""
    if path == STANDARD_STREAM or os.path.abspath(path).startswith(("/dev/fd/", "/dev/std")):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


class Output:
    """Written to as the run goes. `complete` then `publish` end a good run; `discard` ends any."""

    closed = False  # pyarrow asks.

    def __init__(self, path: str) -> None:
        self.name = "standard output" if path == STANDARD_STREAM else path
        self._path = path
        self._descriptor = -1
        self.is_terminal = False

    def _open(self) -> int:
        if self._path == STANDARD_STREAM:
            return os.dup(1)
        return os.open(self._path, os.O_WRONLY | os.O_APPEND)

    def open(self) -> None:
        with _writing(self.name):
            self._descriptor = self._open()
        self.is_terminal = os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        with _writing(self.name):
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        return len(data)

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def complete(self) -> None:
        with _writing(self.name):
            self._close()

    def publish(self) -> None:
        pass

    def discard(self) -> None:
        with suppress(OSError):
            self._close()


class AtomicFile(Output):
    """A hidden file beside the real one, renamed over it. A symbolic link is followed."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._path = os.path.realpath(path)
        folder, name = os.path.split(self._path)
        self._temporary = os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}.tmp")

    def _open(self) -> int:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        if not os.path.exists(self._path):
            return os.open(self._temporary, flags, 0o666)
        if not os.access(self._path, os.W_OK):
            raise SeqtoolError(f"cannot write {self.name}: it is read-only")
        old = os.stat(self._path)
        self._descriptor = os.open(self._temporary, flags, 0o600)
        # Only root may give a file away, but any member of its group may keep that.
        for owner in (-1, old.st_uid):
            with suppress(PermissionError):
                os.fchown(self._descriptor, owner, old.st_gid)
        os.fchmod(self._descriptor, stat.S_IMODE(old.st_mode))
        return self._descriptor

    def complete(self) -> None:
        with _writing(self.name):
            os.fsync(self._descriptor)
        super().complete()

    def publish(self) -> None:
        with _writing(self.name):
            os.replace(self._temporary, self._path)
        # The rename is done; some file systems cannot sync a folder.
        with suppress(OSError):
            folder = os.open(os.path.dirname(self._path), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def discard(self) -> None:
        super().discard()
        with suppress(OSError):
            os.unlink(self._temporary)


def output_for(path: str) -> Output:
    return Output(path) if is_stream(path) else AtomicFile(path)
