"""Files in an output folder that an earlier run has left, and that would be read with the new."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

from seqtool.errors import SeqtoolError, UsageError, listing
from seqtool.formats.files import as_given, display_name
from seqtool.formats.folders import is_bookkeeping, names_under, table_stem
from seqtool.formats.remote import files_at, parse_uri
from seqtool.formats.timed.folder import path_in
from seqtool.run import resume
from seqtool.run.jobs import Job
from seqtool.transforms.aggregate import Tally


def _files_in(folder: str, jobs: list[Job], at_any_depth: bool) -> list[str]:
    # A folder that is missing, or that may only be written to, has nothing to tell.
    with suppress(OSError, SeqtoolError):
        if uri := parse_uri(folder):
            names = (name for name, _ in files_at(uri) or ())
            return [name for name in names if not any(map(is_bookkeeping, name.split("/")))]
        if at_any_depth:
            return list(names_under(folder, is_bookkeeping))
        written = {os.path.dirname(job.sources[0].relative) for job in jobs}
        return [
            os.path.join(inner, name)
            for inner in sorted(written)
            if os.path.isdir(path := os.path.join(folder, inner))
            for name in sorted(os.listdir(path))
            if not is_bookkeeping(name)
        ]
    return []


def _without_input(outputs: Mapping[str, str], jobs: list[Job]) -> list[str]:
    """Of these outputs, given with their stems: those for which no file of that name lies beside
    this run's inputs. Another run may be given such a file."""
    roots = {job.sources[0].path.removesuffix(job.sources[0].relative) for job in jobs}

    @cache
    def stems_in(folder: str) -> set[str]:
        names = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
        return {name[:at] for name in names for at, each in enumerate(name) if each == "."}

    def has_input(stem: str) -> bool:
        places = (os.path.split(root + stem) for root in roots)
        return any(name in stems_in(folder or ".") for folder, name in places)

    return [path for path, stem in outputs.items() if not has_input(stem)]


def _refuse(paths: list[str], cause: str) -> None:
    if paths:
        raise UsageError(
            f"the output folder already has {listing(list(map(display_name, paths)))}, {cause}",
            "move or delete that, or write to another folder",
        )


def check_folder(folder: str, jobs: list[Job], used: Iterable[str], resumes: bool) -> Tally:
    """Refuses the tables that are surely stale, and counts the others. Nothing is deleted."""
    folder = as_given(folder)
    inputs = (file.path for job in jobs for file in (*job.sources, *job.sources[0].parts))
    own = set(map(os.path.abspath, [*(job.output for job in jobs), *inputs, *used]))
    others = {
        path: stem
        for name in _files_in(folder, jobs, resumes)
        if (stem := table_stem(name)) and os.path.abspath(path := path_in(folder, name)) not in own
    }
    new = {table_stem(display_name(job.output)) for job in jobs}
    _refuse(
        [path for path in others if table_stem(display_name(path)) in new],
        "in another format, and its rows would be read in place of the new ones or beside them",
    )
    if resumes:
        _refuse(
            list(filter(resume.origin_of, _without_input(others, jobs))),
            "which seqtool made from an input that is gone or renamed",
        )
    tally = Tally()
    if others:
        first = display_name(next(iter(others)))
        tally.remark("in the output folder not from these inputs", len(others), first, "table")
    return tally
