"""Which inputs go to which output, in what format. What could lose data is refused here."""

import os
import stat
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from seqtool.errors import UsageError
from seqtool.tables.files import STANDARD_STREAM, Source, as_given, display_name
from seqtool.tables.remote import parse_uri
from seqtool.tables.sinks import is_stream

EXTENSIONS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".arrows": "arrow-stream",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".tsv": "tsv",
    ".ctm": "ctm",
    ".npz": "npz",
}
_BINARY_FORMATS = ("parquet", "arrow", "npz")


class Job(NamedTuple):
    sources: tuple[Source, ...]
    output: str
    format: str | None  # None for the input's own.
    is_shard: bool = False  # One of an output for each input file.

    @property
    def size(self) -> int:
        return sum(source.size or 0 for source in self.sources)


class Destination(NamedTuple):
    output: str | None
    format: str | None
    in_place: bool


def _extension(path: str) -> str:
    return os.path.splitext(display_name(path))[1].lower()


def _identity(path: str) -> PurePosixPath:
    """The same for any two spellings of one place."""
    return PurePosixPath(str(parse_uri(path) or os.path.realpath(path)))


def _stream_format(path: str, given: str | None) -> str:
    given = given or EXTENSIONS.get(_extension(path))
    if path == STANDARD_STREAM and os.isatty(1):
        if given in _BINARY_FORMATS:
            raise UsageError(f"{given} is not for a terminal; give -o FILE, or redirect the output")
        return given or "table"
    if _file_key(path, 1) is not None:
        if (
            given in (None, *_BINARY_FORMATS)
            and os.stat(1 if path == STANDARD_STREAM else path).st_size
        ):
            raise UsageError(
                "this format cannot be appended to a file; join files with seqtool cat"
            )
        return given or "parquet"
    return "arrow-stream" if given in (None, "arrow") else given


def _single_job(sources: list[Source], path: str, given: str | None) -> Job:
    if is_stream(path):
        return Job(tuple(sources), path, _stream_format(path, given))
    format_ = given or EXTENSIONS.get(_extension(path))
    if format_ is None:
        raise UsageError(
            f"cannot tell a format from the name {display_name(path)}: end it in .parquet, "
            ".arrow, .jsonl or .tsv, or in / for a folder, or give --format"
        )
    return Job(tuple(sources), path, format_)


def _shard_jobs(sources: list[Source], folder: str | None, given: str | None) -> list[Job]:
    """Into that folder, or else in place."""
    jobs: dict[PurePosixPath, Job] = {}
    for source in sources:
        if not source.is_file:
            need = "--in-place" if folder is None else "an output folder"
            raise UsageError(f"{need} takes files as input, and {source.name} is not one")
        name = source.relative
        if given is not None and EXTENSIONS.get(_extension(name)) != given:
            name = os.path.splitext(name)[0] + (".txt" if given == "table" else f".{given}")
        if folder is None:
            path = source.path
        else:
            path = (
                uri.child(name).whole if (uri := parse_uri(folder)) else os.path.join(folder, name)
            )
        job = Job((source,), path, given, is_shard=True)
        if (other := jobs.setdefault(_identity(path), job)) is not job:
            raise UsageError(
                f"{other.sources[0].name} and {source.name} would both be written to "
                f"{display_name(path)}"
            )
    return list(jobs.values())


def _file_key(path: str, standard_descriptor: int) -> object:
    """The same for any two names of one file. None for what is not a file."""
    if parse_uri(path):
        return _identity(path)
    try:
        status = os.stat(standard_descriptor if path == STANDARD_STREAM else path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _refuse_overwriting(jobs: list[Job], sources: list[Source], given: Sequence[str]) -> None:
    given = list(map(as_given, given))
    names = {_file_key(path, 0): display_name(path) for path in given}
    names |= {_file_key(source.path, 0): source.name for source in sources}
    folders = {_identity(p): display_name(p) for p in given if parse_uri(p) or os.path.isdir(p)}
    for job in jobs:
        if (key := _file_key(job.output, 1)) is not None and key in names:
            raise UsageError(
                f"the output is also an input ({names[key]}); "
                "write another file, or give --in-place"
            )
        for parent in () if is_stream(job.output) else _identity(job.output).parents:
            if parent in folders:
                raise UsageError(
                    f"{display_name(job.output)} is inside the input folder {folders[parent]}, "
                    "where the next run would read it as input; write it elsewhere"
                )


def plan_jobs(sources: list[Source], destination: Destination, given: Sequence[str]) -> list[Job]:
    """`given` is every file and folder that the user named for reading."""
    output, format_, in_place = destination
    if output == "":
        raise UsageError("-o is empty; give a file or a folder")
    if in_place:
        if output is not None or format_ is not None:
            raise UsageError("--in-place keeps each file's name and format; drop -o and --format")
        if any(parse_uri(source.path) for source in sources):
            raise UsageError("--in-place is for local files; give -o")
        return _shard_jobs(sources, None, None)
    output = as_given(output or STANDARD_STREAM)
    if output != STANDARD_STREAM and (display_name(output).endswith("/") or os.path.isdir(output)):
        jobs = _shard_jobs(sources, output, format_)
    else:
        jobs = [_single_job(sources, output, format_)]
    _refuse_overwriting(jobs, sources, given)
    return jobs
