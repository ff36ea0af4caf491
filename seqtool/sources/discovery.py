"""Expands the user's input paths and URIs into a list of files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath

from seqtool.errors import DataError, SeqtoolError, UsageError, errors_from
from seqtool.formats import FORMATS, SIGNATURE_BYTES, format_of, kaldi_folder
from seqtool.sources.folders import (
    is_bookkeeping,
    is_hidden,
    is_ignored,
    is_never_a_shard,
    is_numbered,
    natural_sorted,
    parquet_shards,
    suffix_of,
    table_files,
    unread_data_files,
)
from seqtool.sources.partitions import partitions_of
from seqtool.sources.saved_dataset import files_of_saved_dataset
from seqtool.sources.source import Source, map_sources
from seqtool.storage.compression import split_name
from seqtool.storage.local import LocalPath
from seqtool.storage.location import FileInfo, Folder, Location

_PARQUET_SUFFIXES = FORMATS["parquet"].extensions
_MEGATRON = FORMATS["megatron"]
_PARQUET_MAGICS = FORMATS["parquet"].magics
_ARRAY_FORMATS = {x: each.name for each in FORMATS.values() if each.lister for x in each.extensions}
_AUDIO_SUFFIXES = frozenset(FORMATS["audio"].extensions)


def _file_at(location: Location, relative: str) -> Source:
    if not isinstance(info := location.look(), FileInfo):
        raise UsageError("there is no such file", source=location.name)
    return Source(location, relative, *info)


def _is_parquet(source: Source) -> bool | None:
    """Whether a file is Parquet. None for an empty or zeroed file, which may once have been."""
    stem, extension, _ = split_name(source.relative)
    if extension in _PARQUET_SUFFIXES:
        return True
    if is_never_a_shard(os.path.basename(stem).lower() + extension):
        return False
    # Hive and Trino write files without an extension, and a dot need not start one.
    if not source.size:
        return None if source.is_file else False
    with source.location.reporting("read"), source.open() as file:
        start = file.read(4)
        if start in _PARQUET_MAGICS or file.read_at(4, max(0, source.size - 4)) in _PARQUET_MAGICS:
            return True
    return None if b"PAR1".startswith(start.rstrip(b"\0")) else False


def _is_an_index(script: Source, names: set[str]) -> bool:
    """Whether an .scp only points to files of those names, or to Kaldi's audio."""
    from seqtool.formats.arrays.scp import lines_of

    if os.path.basename(script.relative) == kaldi_folder.RECORDINGS:
        return True
    with errors_from(script.name), script.open() as file:
        return all(os.path.basename(line.path) in names for line in lines_of(file))


def _with_parts(source: Source) -> Source:
    """Adds the archives that an .scp file points into. Any other file is returned as it is."""
    if source.format != "scp":
        return source
    from seqtool.formats.arrays.scp import find_archive, lines_of

    parts: dict[str, Source] = {}
    with errors_from(source.name), source.open() as file:
        if source.location.is_remote:
            raise DataError("an .scp is read only from a local file", "give its .ark instead")
        for line in lines_of(file):
            if line.path not in parts:
                parts[line.path] = _file_at(LocalPath(find_archive(line, source.name)), line.path)
    return source._replace(parts=tuple(parts.values()))


def _with_values_file(index: Source) -> Source:
    """Adds X.bin to Megatron's X.idx, which points into it. Any other file is returned as it is."""
    stem, extension = os.path.splitext(index.relative)
    if extension not in _MEGATRON.extensions:
        return index
    values = index.location.with_extension(_MEGATRON.values_extension)
    if not isinstance(info := values.look(), FileInfo):
        raise DataError(f"its values, {values.name}, are missing", source=index.name)
    return index._replace(parts=(Source(values, stem + _MEGATRON.values_extension, *info),))


def is_kaldi_folder(source: Source) -> bool:
    """A Kaldi data folder is represented by its wav.scp."""
    return source.is_file and source.relative == kaldi_folder.RECORDINGS


def _with_kaldi_files(recordings: Source) -> Source:
    names = kaldi_folder.SEGMENTS, *kaldi_folder.COLUMN_OF_FILE
    files = {name: recordings.location.parent.child(name) for name in names}
    parts = (_file_at(file, name) for name, file in files.items() if file.look() is not None)
    return recordings._replace(parts=tuple(parts))


class _InputFolder:
    """Chooses the files of a folder that make up its table."""

    def __init__(self, location: Location, folder: Folder) -> None:
        self._location, self._folder = location, folder

    def _names(self, is_skipped: Callable[[str], bool]) -> Iterable[str]:
        def checked(name: str) -> bool:
            if name == "_delta_log":
                raise DataError(
                    f"{self._location} holds a Delta Lake table, whose files include deleted rows",
                    "export its current version as Parquet",
                )
            return is_skipped(name)

        return self._folder.names(checked)

    def _sources(self, names: Iterable[str], formats: Mapping[str, str] = {}) -> Iterator[Source]:
        """`formats` gives the format of each extension, for arrays and audio."""
        for name in names:
            format_ = formats.get(suffix_of(name), "")
            try:
                info = self._folder.info(name)
            except OSError:  # A broken link matters only where it stands for data.
                if format_ == "audio":
                    info = FileInfo(0)  # It becomes a bad row.
                elif format_ or suffix_of(name) in _PARQUET_SUFFIXES or is_numbered(PurePath(name)):
                    raise
                else:
                    continue
            if info.size is not None or not format_:
                yield Source(self._location.child(name), name, *info, format=format_)

    def _files_in_formats(self, formats: Mapping[str, str]) -> list[Source]:
        names = natural_sorted(
            name for name in self._names(is_hidden) if suffix_of(name) in formats
        )
        return list(self._sources(names, formats))

    def _choose_files(self, wants_audio: bool) -> list[Source]:
        """Chooses audio if it is wanted, else Parquet, else arrays, else other tables."""
        if wants_audio and (
            audio := self._files_in_formats(dict.fromkeys(_AUDIO_SUFFIXES, "audio"))
        ):
            return audio
        known = _AUDIO_SUFFIXES.union(_ARRAY_FORMATS)
        others = list(
            self._sources(n for n in self._names(is_bookkeeping) if suffix_of(n) not in known)
        )
        verdicts = map_sources(_is_parquet, others)
        if not any(verdicts) and (arrays := self._files_in_formats(_ARRAY_FORMATS)):
            here = {os.path.basename(source.relative) for source in arrays}
            data_files = [s for s in arrays if s.format != "scp" or not _is_an_index(s, here)]
            return list(map(_with_parts, data_files or arrays))
        by_name = {source.relative: source for source in others}
        if shards := parquet_shards(dict(zip(by_name, verdicts, strict=True))):
            return [by_name[name] for name in shards]
        remedy = "name other kinds of file one by one"
        if any(suffix_of(name) in _AUDIO_SUFFIXES for name in self._names(is_hidden)):
            remedy = "seqtool infer makes logits of its audio"
        elif not wants_audio and (tables := table_files(by_name, self._location)):
            return [_with_values_file(by_name[name]) for name in tables]
        wanted = "audio or Parquet files" if wants_audio else "tables or arrays"
        raise DataError(f"{self._location} holds no {wanted}", remedy)

    def sources(self, wants_audio: bool) -> list[Source]:
        if not self._location.is_remote and (saved := files_of_saved_dataset(self._location.name)):
            return list(self._sources(saved))
        if wants_audio and (recordings := self._location.child(kaldi_folder.RECORDINGS)).look():
            return [_with_kaldi_files(_file_at(recordings, kaldi_folder.RECORDINGS))]
        first, *others = chosen = self._choose_files(wants_audio)
        unread = unread_data_files(self._names(is_ignored), (source.relative for source in chosen))
        unread_files = tuple(file.location for file in self._sources(unread) if file.size)
        return [first._replace(unread_files=unread_files), *others]


def is_padded_npz(source: Source) -> bool:
    import zipfile  # These are slow to import.

    from seqtool.formats.arrays.npy import is_padded

    # A file that is no archive of arrays counts as padded, so that that reader reports the error.
    with suppress(Exception), source.open() as file, zipfile.ZipFile(file) as archive:
        return is_padded(archive, file) or not any(n.endswith(".npy") for n in archive.namelist())
    return True


def with_array_format(source: Source) -> Source:
    """Sets `format` if the file holds arrays, and adds the files that it points into. The file's
    name decides only where its content is ambiguous."""
    named = _ARRAY_FORMATS.get(suffix_of(source.relative), "")
    try:
        with source.open() as file:
            found = format_of(file.read_at(SIGNATURE_BYTES, 0))
            if found.name == "npz" and named != "pt" and not is_padded_npz(source):
                found = FORMATS["npz-arrays"]
    except (OSError, SeqtoolError):
        return source  # The error is reported when the file is opened as a table.
    if found.values_extension:
        return _with_values_file(source)
    if named and (found.is_text or (found.name, named) == ("npz", "pt")):
        found = FORMATS[named]
    return _with_parts(source._replace(format=found.name)) if found.lister else source


def _named_file(source: Source, wants_audio: bool) -> Source:
    """Checks and identifies a file that the user named directly, and not through its folder."""
    if not source.is_file:
        return source
    if source.relative.endswith(_MEGATRON.values_extension):
        index = source.location.with_extension(_MEGATRON.extensions[0])
        if isinstance(index.look(), FileInfo):
            raise UsageError(
                "it holds only Megatron's values", f"give {index} instead", source.name
            )
    if wants_audio and suffix_of(source.relative) in _AUDIO_SUFFIXES:
        return source._replace(format="audio")
    if wants_audio and is_kaldi_folder(source):
        return _with_kaldi_files(source)
    return with_array_format(source)


def _with_partitions(sources: list[Source]) -> list[Source]:
    # The folders of an array or a recording are part of its id instead.
    found = partitions_of(["" if source.format else source.relative for source in sources])
    return [
        source._replace(partitions=partitions) if partitions else source
        for source, partitions in zip(sources, found, strict=True)
    ]


def find_sources(inputs: Sequence[Location], wants_audio: bool = False) -> list[Source]:
    """The files that the user's inputs stand for, in the order in which they are read."""
    if sum(location.is_standard_stream for location in inputs) > 1:
        raise UsageError("standard input can be read only once")
    sources = []
    for location in inputs:
        found = location.look()
        if found is None:
            raise UsageError("there is no such file or folder", source=location.name)
        if isinstance(found, Folder):
            sources += _InputFolder(location, found).sources(wants_audio)
        else:
            relative = "" if location.is_standard_stream else location.base_name
            sources.append(_named_file(Source(location, relative, *found), wants_audio))
    return _with_partitions(sources)
