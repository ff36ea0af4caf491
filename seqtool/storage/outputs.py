"""The destinations that a run writes to. A file appears whole or not at all."""

import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from seqtool.errors import SeqtoolError, byte_size
from seqtool.storage.local import LocalPath
from seqtool.storage.location import STANDARD_STREAM, Location
from seqtool.storage.remote import Uri

# An upload buffers whatever it has not yet sent, so the writer waits for it after this many bytes.
_UPLOAD_BYTES = 32 << 20
_WRITE_BACK_BYTES = 4 << 20
# S3 takes 10,000 parts, and pyarrow's are always 10 MiB.
_S3_OBJECT_BYTES = 10_000 * (10 << 20)


def temporary_name(name: str, run_id: str) -> str:
    return f".{name[:50]}.{os.urandom(4).hex()}{run_id}.tmp"


class Output:
    """A destination for bytes. A successful run calls `open`, `write`, `complete` and `publish`.

    `discard` ends any run. It may be called from another thread, and the other methods then fail.
    """

    closed = False  # pyarrow expects a file object to have this.
    is_terminal = is_pipe = False
    _may_block = False  # Whether a write can wait for ever, as one to a pipe does.

    def __init__(self, location: Location) -> None:
        self.name = "standard output" if location.is_standard_stream else location.name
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
        self._discarded = True
        if self._lock.acquire(blocking=not self._may_block):
            try:
                with suppress(OSError):
                    self._discard()
            finally:
                self._lock.release()

    def check_projected_size(self, share: float) -> None:
        """Fails early if the output clearly will not fit, given the `share` of the input done."""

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
    _may_block = True

    def __init__(self, location: LocalPath) -> None:
        super().__init__(location)
        self._path, self._descriptor = location.path, -1

    def _open(self) -> None:
        if self._path == STANDARD_STREAM:
            self._descriptor = os.dup(1)
        else:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        self.is_terminal = os.isatty(self._descriptor)
        self.is_pipe = stat.S_ISFIFO(os.fstat(self._descriptor).st_mode)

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
    """Writes a hidden file beside the real one, then renames it. A symbolic link is followed."""

    _may_block = False

    def __init__(self, location: LocalPath, make_folder: bool, run_id: str) -> None:
        super().__init__(location)
        self._path, self._make_folder = os.path.realpath(location.path), make_folder
        self._folder, name = os.path.split(self._path)
        self._temporary = os.path.join(self._folder, temporary_name(name, run_id))
        self._size = self._sent = 0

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
        # Keep the old group, which any member of it may do, and the old owner, which only root may.
        for owner in (-1, old.st_uid):
            with suppress(PermissionError):
                os.fchown(self._descriptor, owner, old.st_gid)
        os.fchmod(self._descriptor, stat.S_IMODE(old.st_mode))

    def _write(self, data: Any) -> None:
        super()._write(data)
        self._size += len(data)
        if self._size - self._sent >= _WRITE_BACK_BYTES and sys.platform == "linux":
            # This starts writing those bytes to disk without waiting, so the final fsync is short.
            with suppress(OSError):
                span = self._sent, self._size - self._sent
                os.posix_fadvise(self._descriptor, *span, os.POSIX_FADV_DONTNEED)
            self._sent = self._size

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


class IndexedPair(AtomicFile):
    """An index and the file of `values` that it points into. Both are replaced, or neither."""

    def __init__(
        self, index: LocalPath, values_extension: str, make_folder: bool, run_id: str
    ) -> None:
        super().__init__(index, make_folder, run_id)
        self.values = AtomicFile(index.with_extension(values_extension), make_folder, run_id)

    def _open(self) -> None:
        if os.path.isdir(self.values._path):
            raise SeqtoolError(f"cannot write {self.values.name}: it is a folder")
        super()._open()
        self.values.open()

    def _complete(self) -> None:
        self.values.complete()
        super()._complete()

    def _publish(self) -> None:
        # The old index is removed first and the new one is put in place last. So even a power cut
        # cannot leave an index beside the wrong values.
        kept = []
        with ExitStack() as undo:
            for file in (self, self.values):
                if os.path.exists(file._path):
                    kept.append(old := f"{file._temporary}.old.tmp")
                    os.replace(file._path, old)
                    undo.callback(os.replace, old, file._path)
            self.values.publish()
            undo.callback(os.unlink, self.values._path)
            super()._publish()
            undo.pop_all()
        for old in kept:
            os.unlink(old)

    def _discard(self) -> None:
        self.values.discard()
        super()._discard()


class RemoteFile(Output):
    """Uploads a file. S3 and Google Cloud Storage show an object only once its upload is closed. On
    other file systems a hidden file is written and then renamed."""

    def __init__(self, uri: Uri, run_id: str) -> None:
        super().__init__(uri)
        self._uri, self._run_id = uri, run_id
        self._has_temporary = uri.scheme not in ("s3://", "gs://", "gcs://")
        self._limit = _S3_OBJECT_BYTES if uri.scheme == "s3://" else float("inf")
        self._stream: Any = None
        self._size = self._flushed = 0

    @contextmanager
    def _step(self) -> Iterator[None]:
        with super()._step(), self._uri.reporting("write"):
            yield

    def _too_large(self, size: str) -> SeqtoolError:
        return SeqtoolError(
            f"{self.name} would take {size}, and seqtool can write {byte_size(self._limit)} to one "
            "S3 object",
            "write a local file and upload that, or smaller shards with -o FOLDER/",
        )

    def check_projected_size(self, share: float) -> None:
        # The first rows may be the longest, hence the wide margins.
        if self._size > self._limit / 20 and self._size > 2 * self._limit * share > 0:
            raise self._too_large(f"about {byte_size(self._size / share)}")

    def _open(self) -> None:
        self._filesystem, self._path = self._uri.on_file_system()
        self._written = self._path
        if self._has_temporary:
            folder, _, name = self._path.rpartition("/")
            if "/" in folder:  # An Azure container's token may not create the container itself.
                self._filesystem.create_dir(folder)
            self._written = f"{folder}/{temporary_name(name, self._run_id)}"
        self._stream = self._filesystem.open_output_stream(self._written, compression=None)

    def _write(self, data: Any) -> None:
        if self._size + len(data) > self._limit:
            raise self._too_large("too much")
        self._size += self._stream.write(data)
        if self._size - self._flushed > _UPLOAD_BYTES:
            self._stream.flush()
            self._flushed = self._size

    def _publish(self) -> None:
        self._stream.close()
        if self._has_temporary:
            try:
                self._filesystem.move(self._written, self._path)
            except NotImplementedError:  # Azure renames only in a hierarchical namespace.
                self._filesystem.copy_file(self._written, self._path)
                self._filesystem.delete_file(self._written)
        self._stream = None

    def _discard(self) -> None:
        if self._stream is None:
            return
        if self._has_temporary:
            # Close the stream first, since closing it later would create the file again.
            with suppress(OSError):
                self._stream.close()
            self._filesystem.delete_file(self._written)
            return
        import ctypes

        # pyarrow cannot abort an upload, and would publish this half-written one when the stream is
        # freed. So the stream is leaked on purpose.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._stream))


class Compressed:
    """Compresses on the way to an output.

    pyarrow ends a compressed stream properly even when a failed run drops it. So the compressed
    bytes go to a list first, and only `finish` passes the stream's ending on to the output.
    """

    is_terminal = is_pipe = False

    def __init__(self, output: Output, codec: str) -> None:
        self._output = output
        self._waiting: list[bytes] = []
        catcher = SimpleNamespace(write=self._waiting.append, closed=False, close=lambda: None)
        self._stream = pa.CompressedOutputStream(pa.PythonFile(catcher, "w"), codec)

    def _pass_on(self) -> None:
        self._output.write(b"".join(self._waiting))
        self._waiting.clear()

    def write(self, data: Any) -> int:
        self._stream.write(data)
        self._pass_on()
        return len(data)

    def finish(self) -> None:
        self._stream.close()
        self._pass_on()


def output_for(
    location: Location, values_extension: str = "", make_folder: bool = False, run_id: str = ""
) -> Output:
    """Makes the right kind of output for a location.

    With `values_extension`, the output is an index and a second file that has that extension.
    `run_id` goes into the names of temporary files, for a run that may have to clean them up.
    """
    if isinstance(location, Uri):
        return RemoteFile(location, run_id)
    assert isinstance(location, LocalPath)
    if values_extension:
        return IndexedPair(location, values_extension, make_folder, run_id)
    return Stream(location) if location.is_stream else AtomicFile(location, make_folder, run_id)
