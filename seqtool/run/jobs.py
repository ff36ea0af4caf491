"""Which inputs go to which output, in what format. What could lose data is refused here."""

import os
import stat
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from seqtool.errors import UsageError
from seqtool.formats import FORMATS, TABLE_FORMATS, Format, compression_of
from seqtool.formats.files import (
    PAGE_CODEC_SUFFIXES,
    STANDARD_STREAM,
    Source,
    as_given,
    display_name,
    values_file_of,
)
from seqtool.formats.remote import parse_uri
from seqtool.formats.saved_dataset import refuse_replacing
from seqtool.formats.sinks import is_stream

_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_COMPRESSION_SUFFIXES = (*PAGE_CODEC_SUFFIXES, ".7z", ".br", ".bz2", ".lzma", ".xz", ".z", ".zip")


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
    in_place: bool = False
    compact: bool = False

    @property
    def is_folder(self) -> bool:
        output = as_given(self.output or STANDARD_STREAM)
        is_folder = display_name(output).endswith("/") or os.path.isdir(output)
        return output != STANDARD_STREAM and is_folder

    @property
    def is_by_recording(self) -> bool:
        """Whether each row gets a file of its own."""
        return self.is_folder and self.format is not None and FORMATS[self.format].is_one_recording

    @property
    def is_sharded(self) -> bool:
        """Whether each input file gets an output of its own."""
        return self.in_place or (self.is_folder and not self.is_by_recording)


def _split_name(name: str) -> tuple[str, str, str]:
    """x.JSONL.gz gives x, .jsonl and .gz. Either suffix may be empty."""
    stem, compression = os.path.splitext(name)
    if compression.lower() not in _COMPRESSION_SUFFIXES:
        stem, compression = name, ""
    stem, extension = os.path.splitext(stem)
    return stem, extension.lower(), compression.lower()


def format_named(path: str) -> str | None:
    extension = _split_name(display_name(path))[1]
    written = (each for each in FORMATS.values() if each.writer)
    return next((each.name for each in written if extension in each.extensions), None)


def codec_of(job: Job, format_: Format) -> str | None:
    """The compression that the output's name promises, or else that of the file it replaces."""
    name = display_name(job.output)
    suffix = _split_name(name)[2]
    if not suffix and job.is_shard and job.output == job.sources[0].path:
        with open(job.output, "rb") as file:
            return compression_of(file.read(4))
    if not suffix:
        return None
    if format_.is_text:
        if suffix not in _CODECS:
            raise UsageError(f"seqtool cannot write {suffix}", "use .gz or .zst", name)
        return _CODECS[suffix]
    # x.parquet.gzip is pandas' name for plain Parquet. But .gz and .zst promise a file that gunzip
    # or unzstd opens, unless the input was Parquet by that very name.
    names_pages = suffix in PAGE_CODEC_SUFFIXES and (job.is_shard or suffix not in (".gz", ".zst"))
    if format_.name == "parquet" and names_pages:
        return None
    raise UsageError(f"{format_.name} is not written as {suffix}", "take that off the name", name)


def _identity(path: str) -> PurePosixPath:
    """The same for any two spellings of one place."""
    uri = parse_uri(path)
    return PurePosixPath(uri.place if uri else os.path.realpath(path))


def _stream_format(path: str, given: str | None) -> str:
    given = given or format_named(path)
    is_text = given is not None and FORMATS[given].is_text
    if path == STANDARD_STREAM and os.isatty(1):
        if given and not is_text:
            raise UsageError(
                f"{given} is not for a terminal", "give -o FILE, or redirect the output"
            )
        return given or "table"
    if _file_key(path, 1) is not None:
        if not is_text and os.stat(1 if path == STANDARD_STREAM else path).st_size:
            raise UsageError("this format cannot be appended to a file", "join files with `Cat()`")
        return given or "parquet"
    return "arrow-stream" if given in (None, "arrow") else given


def _single_job(sources: list[Source], path: str, given: str | None) -> Job:
    if is_stream(path):
        return Job(tuple(sources), path, _stream_format(path, given))
    format_ = given or format_named(path)
    if format_ is None:
        *others, last = (x for name in TABLE_FORMATS for x in FORMATS[name].extensions[:1])
        raise UsageError(
            f"cannot tell a format from the name {display_name(path)}: end it in "
            f"{', '.join(others)} or {last}, or in / for a folder, or give --format"
        )
    return Job(tuple(sources), path, format_)


def _shard_jobs(sources: list[Source], folder: str | None, given: str | None) -> list[Job]:
    """Into that folder, or else in place."""
    jobs: dict[PurePosixPath, Job] = {}
    for source in sources:
        if not source.is_file:
            need = "--in-place" if folder is None else "an output folder"
            raise UsageError(f"{need} takes files as input, and {source.name} is not one")
        takes_no_columns = bool(source.format or source.parts)
        if takes_no_columns and folder is None:
            kind = "is only read" if source.format else "has no place for other columns"
            raise UsageError(
                f"--in-place cannot add to {source.name}, a kind of file that {kind}",
                "give -o FILE or -o FOLDER/ instead",
            )
        name, format_ = source.relative, given or ("parquet" if takes_no_columns else None)
        if format_ is not None and format_named(name) != format_:
            name = _split_name(name)[0] + next(iter(FORMATS[format_].extensions), ".txt")
        path = source.path
        if folder is not None:
            uri = parse_uri(folder)
            path = uri.child(name).whole if uri else os.path.join(folder, name)
        job = Job((source,), path, format_, is_shard=True)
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


def _values_job(job: Job) -> Job:
    """For the second file of Megatron's pair."""
    if parse_uri(job.output) or is_stream(job.output) or not job.output.endswith(".idx"):
        raise UsageError("Megatron's format is two local files", "give -o NAME.idx")
    return job._replace(output=values_file_of(job.output))


def refuse_overwriting(jobs: list[Job], sources: list[Source], given: Sequence[str]) -> None:
    given = list(map(as_given, given))
    names = {_file_key(path, 0): display_name(path) for path in given}
    names |= {_file_key(file.path, 0): file.name for s in sources for file in (s, *s.parts)}
    folders = {_identity(p): display_name(p) for p in given if parse_uri(p) or os.path.isdir(p)}
    for job in [*jobs, *(_values_job(job) for job in jobs if job.format == "megatron")]:
        if (key := _file_key(job.output, 1)) is not None and key in names:
            # --in-place neither joins files, nor replaces a vocabulary or a remote file.
            own = [_file_key(s.path, 0) for s in job.sources if s.is_file] == [key]
            is_writable = not parse_uri(job.output) and not (
                job.sources[0].format or job.sources[0].parts
            )
            may_replace = own and len(job.sources) == 1 and is_writable
            raise UsageError(
                f"the output is also an input ({names[key]}); write another file"
                + (", or give --in-place instead" if may_replace else "")
            )
        for parent in () if is_stream(job.output) else _identity(job.output).parents:
            if parent in folders:
                raise UsageError(
                    f"{display_name(job.output)} is inside the input folder {folders[parent]}, "
                    "where the next run would read it as input",
                    "write it elsewhere",
                )


def plan_jobs(sources: list[Source], destination: Destination, given: Sequence[str]) -> list[Job]:
    """`given` is every file and folder that the user named for reading."""
    output, format_, in_place, _ = destination
    if output == "":
        raise UsageError("-o is empty", "give a file or a folder")
    if in_place:
        if output is not None or format_ is not None:
            raise UsageError(
                "--in-place keeps each file's name and format", "drop it, or drop -o and --format"
            )
        if any(parse_uri(source.path) for source in sources):
            raise UsageError("--in-place is for local files", "give -o instead")
        for source in sources:
            refuse_replacing(source.path)
        return _shard_jobs(sources, None, None)
    output = as_given(output or STANDARD_STREAM)
    if destination.is_by_recording:
        # Its files are checked once their names are known. The slash keeps out.gz a mere name.
        folder = output if parse_uri(output) else os.path.join(output, "")
        return [Job(tuple(sources), folder, format_)]
    if destination.is_sharded:
        jobs = _shard_jobs(sources, output, format_)
    else:
        jobs = [_single_job(sources, output, format_)]
    refuse_overwriting(jobs, sources, given)
    return jobs
