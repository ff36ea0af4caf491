"""Finds files from an earlier run in an output folder, which would be read with the new ones."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

from seqtool.errors import SeqtoolError, UsageError, quoted_list
from seqtool.run import resume
from seqtool.run.jobs import Job
from seqtool.sources.folders import is_bookkeeping, table_stem
from seqtool.sources.source import all_files
from seqtool.storage.location import Folder, Location
from seqtool.transforms.base.tally import Tally


def _files_in(folder: Location, jobs: list[Job], at_any_depth: bool) -> list[str]:
    # A folder that is missing, or that may only be written to, counts as empty.
    with suppress(OSError, SeqtoolError):
        if at_any_depth or folder.is_remote:
            found = folder.look()
            return list(found.names(is_bookkeeping)) if isinstance(found, Folder) else []
        return [
            os.path.join(inner, name)
            for inner in sorted({os.path.dirname(job.sources[0].relative) for job in jobs})
            for name in folder.child(inner).names_inside() or ()
            if not is_bookkeeping(name)
        ]
    return []


def _without_input(outputs: Mapping[Location, str], jobs: list[Job]) -> list[Location]:
    """The outputs whose stem matches no file in the folders of this run's inputs. `outputs` maps
    each to its stem. A file that does match may be the input of another run."""
    roots = {job.sources[0].root for job in jobs}

    @cache
    def stems_in(folder: str) -> set[str]:
        names = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
        return {name[:at] for name in names for at, each in enumerate(name) if each == "."}

    def has_input(stem: str) -> bool:
        places = (os.path.split(root + stem) for root in roots)
        return any(name in stems_in(folder or ".") for folder, name in places)

    return [path for path, stem in outputs.items() if not has_input(stem)]


def _refuse(paths: list[Location], cause: str) -> None:
    if paths:
        raise UsageError(
            f"the output folder already has {quoted_list(list(map(str, paths)))}, {cause}",
            "move or delete that, or write to another folder",
        )


def check_folder(
    folder: Location, jobs: list[Job], used: Iterable[Location], resumes: bool
) -> Tally:
    """Refuses tables that are surely stale, and counts other unrelated ones. It deletes nothing."""
    inputs = (file.location for job in jobs for file in all_files(job.sources))
    own = {each.absolute() for each in (*(job.output for job in jobs), *inputs, *used)}
    others = {
        path: stem
        for name in _files_in(folder, jobs, resumes)
        if (stem := table_stem(name)) and (path := folder.child(name)).absolute() not in own
    }
    new = {table_stem(job.output.name) for job in jobs}
    _refuse(
        [path for path in others if table_stem(path.name) in new],
        "in another format, and its rows would be read in place of the new ones or beside them",
    )
    if resumes:
        _refuse(
            list(filter(resume.origin_of, _without_input(others, jobs))),
            "which seqtool made from an input that is gone or renamed",
        )
    tally = Tally()
    if others:
        first = next(iter(others)).name
        tally.remark("in the output folder not from these inputs", len(others), first, "table")
    return tally
