"""Decides which inputs go to which output, in what format. Refuses plans that could lose data."""

import os
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from seqtool.errors import UsageError
from seqtool.formats import FORMATS, TABLE_FORMATS, Format
from seqtool.sources.saved_dataset import refuse_replacing
from seqtool.sources.source import Source, all_files
from seqtool.storage import locate
from seqtool.storage.compression import CODEC_BY_EXTENSION, MAGIC_BYTES, codec_of, split_name
from seqtool.storage.location import STANDARD_STREAM, Location
from seqtool.storage.outputs import Output, output_for


class Job(NamedTuple):
    """One output, and the sources that are written to it."""

    sources: tuple[Source, ...]
    output: Location
    format: str | None  # None to keep the input's format.
    is_shard: bool = False  # Whether each input file has its own output, and this is one.

    @property
    def size(self) -> int:
        return sum(source.size or 0 for source in self.sources)

    def open_output(self, run_id: str = "") -> Output:
        values_extension = FORMATS[self.format].values_extension if self.format else ""
        return output_for(self.output, values_extension, self.is_shard, run_id)


class Destination(NamedTuple):
    """The options that determine where and how a run writes."""

    output: str | None
    format: str | None
    in_place: bool = False
    compact: bool = False

    @property
    def location(self) -> Location:
        return locate(self.output or STANDARD_STREAM)

    @property
    def is_folder(self) -> bool:
        if (output := self.location).is_standard_stream:
            return False
        return output.name.endswith("/") or (not output.is_remote and os.path.isdir(output.name))

    @property
    def is_by_recording(self) -> bool:
        """Whether each row, or each clip of it, is written to a separate file."""
        format_ = FORMATS.get(self.format or "")
        return bool(
            format_ and (format_.is_folder or (self.is_folder and format_.is_one_recording))
        )

    @property
    def is_sharded(self) -> bool:
        """Whether each input file gets a separate output."""
        return self.in_place or (self.is_folder and not self.is_by_recording)


def format_named(name: str) -> str | None:
    """The format that an output's extension asks for."""
    extension = split_name(name)[1]
    written = (each for each in FORMATS.values() if each.writer)
    return next((each.name for each in written if extension in each.extensions), None)


def output_codec(job: Job, format_: Format) -> str | None:
    """The compression that the output's name promises, or else that of the file it replaces."""
    name = job.output.name
    if not (suffix := split_name(name)[2]):
        if not job.is_shard or job.output != job.sources[0].location:
            return None
        with job.output.open() as file:
            if not (old := codec_of(file.read(MAGIC_BYTES))):
                return None
        suffix = old.extensions[0]
    codec = CODEC_BY_EXTENSION[suffix]
    if format_.is_text:
        if not codec.can_write:
            raise UsageError(f"seqtool cannot write {suffix}", "use .gz or .zst", name)
        return codec.name
    # x.parquet.gzip is pandas' name for plain Parquet. But .gz and .zst promise a file that gunzip
    # or unzstd opens, unless this is a shard, which takes that name from its input.
    names_pages = codec.is_in_parquet and (job.is_shard or suffix not in (".gz", ".zst"))
    if format_.compresses_itself and names_pages:
        return None
    raise UsageError(f"{format_.name} is not written as {suffix}", "take that off the name", name)


def _stream_format(output: Location, given: str | None) -> str:
    """The format to write to standard output, a pipe or a device."""
    given = given or format_named(output.name)
    is_text = given is not None and FORMATS[given].is_text
    if output.is_standard_stream and os.isatty(1):
        if given and not is_text:
            raise UsageError(
                f"{given} is not for a terminal", "give -o FILE, or redirect the output"
            )
        return given or "table"
    if output.file_id(1) is not None:  # It was redirected to a file.
        if not is_text and os.stat(1 if output.is_standard_stream else output.name).st_size:
            raise UsageError("this format cannot be appended to a file", "join files with `Cat()`")
        return given or "parquet"
    format_ = FORMATS[given or "arrow"]
    return format_.stream_form or format_.name


def _single_job(sources: list[Source], output: Location, given: str | None) -> Job:
    if output.is_stream:
        return Job(tuple(sources), output, _stream_format(output, given))
    format_ = given or format_named(output.name)
    if format_ is None:
        *others, last = (x for name in TABLE_FORMATS for x in FORMATS[name].extensions[:1])
        raise UsageError(
            f"cannot tell a format from the name {output}: end it in "
            f"{', '.join(others)} or {last}, or in / for a folder, or give --format"
        )
    return Job(tuple(sources), output, format_)


def _takes_no_columns(source: Source) -> bool:
    """Whether the source has no place for a result, as with arrays, audio and Megatron's files."""
    return bool(source.format or source.parts)


def _shard_name(source: Source, format_: str | None) -> str:
    stem, extension, suffix = split_name(source.relative)
    if format_ is not None and format_named(source.relative) != format_:
        return stem + next(iter(FORMATS[format_].extensions), ".txt")
    codec = CODEC_BY_EXTENSION.get(suffix)
    is_read_only = codec and codec.can_read and not codec.can_write
    return stem + extension if is_read_only else source.relative


def _shard_jobs(sources: list[Source], folder: Location | None, given: str | None) -> list[Job]:
    """One job per input file, which writes into `folder`, or else replaces the input."""
    jobs: dict[PurePosixPath, Job] = {}
    for source in sources:
        if not source.is_file:
            need = "--in-place" if folder is None else "an output folder"
            raise UsageError(f"{need} takes files as input, and {source.name} is not one")
        format_ = given or ("parquet" if _takes_no_columns(source) else None)
        output = folder.child(_shard_name(source, format_)) if folder else source.location
        job = Job((source,), output, format_, is_shard=True)
        if (other := jobs.setdefault(output.identity(), job)) is not job:
            raise UsageError(
                f"{other.sources[0].name} and {source.name} would both be written to {output}"
            )
    return list(jobs.values())


def _files_written(job: Job) -> list[Location]:
    if not (job.format and (extension := FORMATS[job.format].values_extension)):
        return [job.output]
    if job.output.is_remote or job.output.is_stream or not job.output.name.endswith(".idx"):
        raise UsageError("Megatron's format is two local files", "give -o NAME.idx")
    return [job.output, job.output.with_extension(extension)]


def _could_be_in_place(job: Job, output: Location) -> bool:
    """Whether --in-place could do this job. It cannot join files, or replace a vocabulary, a CSV
    file or a remote file."""
    source, format_ = job.sources[0], job.format or format_named(output.name)
    is_own = (
        len(job.sources) == 1 and source.is_file and source.location.file_id(0) == output.file_id(1)
    )
    is_untyped = format_ is not None and FORMATS[format_].is_untyped
    return is_own and not (output.is_remote or is_untyped or _takes_no_columns(source))


def refuse_overwriting(jobs: list[Job], sources: list[Source], given: Sequence[Location]) -> None:
    """Refuses an output that is one of the inputs, or lies inside an input folder."""
    inputs = {x.file_id(0): x for x in (*given, *(file.location for file in all_files(sources)))}
    folders = {x.identity(): x for x in given if x.is_remote or os.path.isdir(x.name)}
    for job in jobs:
        for output in _files_written(job):
            if (key := output.file_id(1)) is not None and key in inputs:
                raise UsageError(
                    f"the output is also an input ({inputs[key]}); write another file"
                    + (", or give --in-place instead" if _could_be_in_place(job, output) else "")
                )
            for parent in () if output.is_stream else output.identity().parents:
                if parent in folders:
                    raise UsageError(
                        f"{output} is inside the input folder {folders[parent]}, "
                        "where the next run would read it as input",
                        "write it elsewhere",
                    )


def _in_place_jobs(sources: list[Source], destination: Destination) -> list[Job]:
    if destination.output is not None or destination.format is not None:
        raise UsageError(
            "--in-place keeps each file's name and format", "drop it, or drop -o and --format"
        )
    for source in sources:
        if source.location.is_remote:
            raise UsageError("--in-place is for local files", "give -o instead")
        if _takes_no_columns(source):
            kind = "is only read" if source.format else "has no place for other columns"
            raise UsageError(
                f"--in-place cannot add to {source.name}, a kind of file that {kind}",
                "give -o FILE or -o FOLDER/ instead",
            )
        refuse_replacing(source.name)
    return _shard_jobs(sources, None, None)


def plan_jobs(
    sources: list[Source], destination: Destination, given: Sequence[Location]
) -> list[Job]:
    """The jobs of a run. `given` is every file and folder that the user named for reading."""
    if destination.output == "":
        raise UsageError("-o is empty", "give a file or a folder")
    if destination.in_place:
        return _in_place_jobs(sources, destination)
    output, format_ = destination.location, destination.format
    if destination.is_by_recording and not destination.is_folder:
        raise UsageError(f"--format {format_} writes several files", "give -o FOLDER/")
    if destination.is_by_recording:
        # Its files are checked once their names are known. The slash keeps out.gz/ uncompressed.
        return [Job(tuple(sources), output.child(""), format_)]
    if destination.is_sharded:
        jobs = _shard_jobs(sources, output, format_)
    else:
        jobs = [_single_job(sources, output, format_)]
    refuse_overwriting(jobs, sources, given)
    return jobs
