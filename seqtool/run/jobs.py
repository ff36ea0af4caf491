"""Which inputs go to which output, in what format. What could lose data is refused here."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from seqtool.errors import UsageError
from seqtool.tables.files import STANDARD_STREAM, Source, find_sources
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


class Job(NamedTuple):
    sources: tuple[Source, ...]
    output: str
    format: str | None  # None for the input's own.
    is_shard: bool = False  # One of an output for each input file.


def _status(path: str) -> os.stat_result:
    return os.stat(1 if path == STANDARD_STREAM else path)


def _stream_format(path: str, given: str | None) -> str:
    given = given or EXTENSIONS.get(Path(path).suffix.lower())
    if path == STANDARD_STREAM and os.isatty(1):
        if given in ("parquet", "arrow", "npz"):
            raise UsageError(f"{given} is not for a terminal; give -o FILE, or redirect the output")
        return given or "table"
    if stat.S_ISREG(_status(path).st_mode):
        return given or "parquet"
    return "arrow-stream" if given in (None, "arrow") else given


def _single_job(sources: list[Source], path: str, given: str | None) -> Job:
    if is_stream(path):
        return Job(tuple(sources), path, _stream_format(path, given))
    format_ = given or EXTENSIONS.get(Path(path).suffix.lower())
    if format_ is None:
        raise UsageError(
            f"cannot tell a format from the name {path}: end it in .parquet, .arrow, .jsonl or "
            ".tsv, or in / for a folder, or give --format"
        )
    return Job(tuple(sources), path, format_)


def _shard_jobs(sources: list[Source], folder: str | None, given: str | None) -> list[Job]:
    """Into that folder, or else in place."""
    jobs: dict[str, Job] = {}
    for source in sources:
        if not source.is_file:
            need = "--in-place" if folder is None else "an output folder"
            raise UsageError(f"{need} takes files as input, and {source.name} is not one")
        path = source.path if folder is None else os.path.join(folder, source.relative)
        if given is not None and EXTENSIONS.get(Path(path).suffix.lower()) != given:
            path = str(Path(path).with_suffix(".txt" if given == "table" else f".{given}"))
        job = Job((source,), path, given, is_shard=True)
        if (other := jobs.setdefault(os.path.realpath(path), job)) is not job:
            raise UsageError(
                f"{other.sources[0].name} and {source.name} would both be written to {path}"
            )
    return list(jobs.values())


def _refuse_overwriting(jobs: list[Job], sources: list[Source], inputs: Sequence[str]) -> None:
    statuses = {source.name: source.status() for source in sources}
    names = {(s.st_dev, s.st_ino): name for name, s in statuses.items() if stat.S_ISREG(s.st_mode)}
    folders = [Path(path).resolve() for path in inputs if os.path.isdir(path)]
    for job in jobs:
        if job.output == STANDARD_STREAM or os.path.exists(job.output):
            status = _status(job.output)
            if name := names.get((status.st_dev, status.st_ino)):
                raise UsageError(
                    f"the output is also an input ({name}); write another file, or give --in-place"
                )
        for folder in folders:
            if not is_stream(job.output) and Path(job.output).resolve().is_relative_to(folder):
                raise UsageError(
                    f"{job.output} is inside the input folder {folder}, where the next run would "
                    "read it as input; write it elsewhere"
                )


def plan_jobs(
    inputs: Sequence[str],
    output: str | None,
    format_: str | None,
    in_place: bool,
    dense_layout: str | None,
) -> list[Job]:
    if output == "":
        raise UsageError("-o is empty; give a file or a folder")
    sources = find_sources(inputs, dense_layout)
    if in_place:
        if output is not None or format_ is not None:
            raise UsageError("--in-place keeps each file's name and format; drop -o and --format")
        return _shard_jobs(sources, None, None)
    if output not in (None, STANDARD_STREAM) and (output.endswith("/") or os.path.isdir(output)):
        jobs = _shard_jobs(sources, output, format_)
    else:
        jobs = [_single_job(sources, output or STANDARD_STREAM, format_)]
    _refuse_overwriting(jobs, sources, inputs)
    return jobs
