"""Where bytes go. A file appears whole or not at all."""

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from seqtool.errors import SeqtoolError
from seqtool.tables.files import STANDARD_STREAM, display_name
from seqtool.tables.remote import Uri, parse_uri

# An upload runs behind the writer, holding what it has not sent. It is waited for this often.
_UPLOAD_BYTES = 32 << 20


def is_stream(path: str) -> bool:
    """Whether it is written to rather than replaced: standard output, a device, a FIFO."""
    if path == STANDARD_STREAM or os.path.abspath(path).startswith(("/dev/fd/", "/dev/std")):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def temporary_name(name: str, run_id: str) -> str:
    return f".{name[:50]}.{os.urandom(4).hex()}{run_id}.tmp"


class Output:
    """`open`, `write`, `complete` and `publish` make a good run. `discard` ends any run, and may be
    called from another thread, after which the others fail."""

    closed = False  # pyarrow asks.
    is_terminal = False

    def __init__(self, path: str) -> None:
        self.name = "standard output" if path == STANDARD_STREAM else display_name(path)
        self._lock = threading.Lock()
        self._discarded = False

    @contextmanager
    def _step(self) -> Iterator[None]:
        with self._lock:
            if self._discarded:
                raise SeqtoolError(f"{self.name} was given up")
            try:
                yield
            except BrokenPipeError:
                raise
            except OSError as error:
                raise SeqtoolError(f"cannot write {self.name}: {error.strerror or error}") from None

    def open(self) -> None:
        with self._step():
            self._open()

    def write(self, data: Any) -> int:
        with self._step():
            self._write(data)
        return len(data)

    def complete(self) -> None:
        with self._step():
            self._complete()

    def publish(self) -> None:
        with self._step():
            self._publish()

    def discard(self) -> None:
        with self._lock, suppress(OSError):
            self._discarded = True
            self._discard()

    def _open(self) -> None:
        raise NotImplementedError

    def _write(self, data: Any) -> None:
        raise NotImplementedError

    def _complete(self) -> None:
        pass

    def _publish(self) -> None:
        pass

    def _discard(self) -> None:
        raise NotImplementedError


class Stream(Output):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._path = path
        self._descriptor = -1

    def _open(self) -> None:
        is_standard = self._path == STANDARD_STREAM
        self._descriptor = (
            os.dup(1) if is_standard else os.open(self._path, os.O_WRONLY | os.O_APPEND)
        )
        self.is_terminal = os.isatty(self._descriptor)

    def _write(self, data: Any) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    _complete = _discard = _close


class AtomicFile(Stream):
    """A hidden file beside the real one, renamed over it. A symbolic link is followed."""

    def __init__(self, path: str, make_folder: bool, run_id: str) -> None:
        super().__init__(path)
        self._path, self._make_folder = os.path.realpath(path), make_folder
        self._folder, name = os.path.split(self._path)
        self._temporary = os.path.join(self._folder, temporary_name(name, run_id))

    def _open(self) -> None:
        if self._make_folder:
            os.makedirs(self._folder, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        if not os.path.exists(self._path):
            self._descriptor = os.open(self._temporary, flags, 0o666)
            return
        if not os.access(self._path, os.W_OK):
            raise SeqtoolError(f"cannot write {self.name}: it is read-only")
        old = os.stat(self._path)
        self._descriptor = os.open(self._temporary, flags, 0o600)
        # Only root may give a file away, but any member of its group may keep that.
        for owner in (-1, old.st_uid):
            with suppress(PermissionError):
                os.fchown(self._descriptor, owner, old.st_gid)
        os.fchmod(self._descriptor, stat.S_IMODE(old.st_mode))

    def _complete(self) -> None:
        os.fsync(self._descriptor)
        self._close()

    def _publish(self) -> None:
        os.replace(self._temporary, self._path)
        # The rename is done; some file systems cannot sync a folder.
        with suppress(OSError):
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _discard(self) -> None:
        with suppress(OSError):
            self._close()
        os.unlink(self._temporary)


class RemoteFile(Output):
    """S3 and Google Cloud Storage show an object only once its upload is closed. On other file
    systems a hidden file is renamed."""

    def __init__(self, uri: Uri, run_id: str) -> None:
        super().__init__(uri.whole)
        self._uri, self._run_id = uri, run_id
        self._stream: Any = None
        self._unflushed = 0

    def _open(self) -> None:
        with self._uri.reporting("write"):
            self._filesystem, self._path = self._uri.locate()
            self._written = self._path
            if self._filesystem.type_name not in ("s3", "gcs"):
                folder, _, name = self._path.rpartition("/")
                self._filesystem.create_dir(folder)
                self._written = f"{folder}/{temporary_name(name, self._run_id)}"
            self._stream = self._filesystem.open_output_stream(self._written, compression=None)

    def _write(self, data: Any) -> None:
        self._unflushed += self._stream.write(data)
        if self._unflushed > _UPLOAD_BYTES:
            self._stream.flush()
            self._unflushed = 0

    def _publish(self) -> None:
        self._stream.close()
        if self._written != self._path:
            self._filesystem.move(self._written, self._path)
        self._stream = None

    def _discard(self) -> None:
        if self._stream is None:
            return
        if self._written != self._path:
            self._filesystem.delete_file(self._written)
            return
        import ctypes

        # pyarrow cannot abort an upload, and would close this one, half written, when it is freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._stream))


def output_for(path: str, make_folder: bool = False, run_id: str = "") -> Output:
    """`run_id` goes into the names of temporary files, for a run that may have to find them."""
    if uri := parse_uri(path):
        return RemoteFile(uri, run_id)
    return Stream(path) if is_stream(path) else AtomicFile(path, make_folder, run_id)
