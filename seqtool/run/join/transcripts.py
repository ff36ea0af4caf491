"""Reads text files as a side table: files named after ids, or lines that each start with an id."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TextIO

import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import sizing
from seqtool.errors import DataError
from seqtool.formats.kaldi_text import parse_kaldi_text, split_line
from seqtool.formats.timed.reading import are_subtitles
from seqtool.run.join.keys import stem
from seqtool.run.join.side_table import Part
from seqtool.sources.read_errors import reading
from seqtool.sources.source import Source, map_sources
from seqtool.storage.compression import MAGIC_BYTES, codec_of, decompressed

TEXT_FIELD = pa.field("text", pa.string())
_LISTING_NAME = re.compile(r"(^|/)text$|\.trans\.txt$", re.IGNORECASE)
ABOUT_THE_FOLDER = re.compile(r"(^|/)(readme|licen[cs]e|notice)[^/]*$", re.IGNORECASE)
_KALDI_NAME = re.compile(
    r"(wav\.scp$|\.stm$|(?<![^/])segments$|(?<![a-z])(?:utt|spk|reco)2(?!te?xt)[a-z]{3}[a-z_]*)"
    r"(\.(?![ct]sv|json|parquet|arrow)[^/.]*)?$"
)
_FILES_PER_PART = 4096


def kaldi_kind(path: str) -> str | None:
    """The kind of Kaldi file that the path names, or None for transcripts and any other file.

    >>> kaldi_kind("data/train.utt2spk"), kaldi_kind("utt2spk/text"), kaldi_kind("utt2text")
    ('utt2spk', None, None)
    >>> kaldi_kind("utt2spk.dev"), kaldi_kind("utt2spk.csv"), kaldi_kind("spk2_hello.txt")
    ('utt2spk', None, None)
    """
    return found[1] if (found := _KALDI_NAME.search(path)) else None


def may_be_named_as_id(name: str) -> bool:
    return name.lower().endswith((".txt", ".lab"))


def is_transcript_name(name: str) -> bool:
    """Whether a file with that name in a folder may hold transcripts."""
    return may_be_named_as_id(name) or bool(_LISTING_NAME.search(name))


@contextmanager
def _opened(file: Source, buffering: int = -1) -> Iterator[Any]:
    with reading(file), file.location.open_stream(buffering) as stream:
        try:
            yield stream
        except UnicodeDecodeError:
            raise DataError("it is not UTF-8 text", "save it as UTF-8") from None


@contextmanager
def opened_text(file: Source, errors: str = "strict") -> Iterator[TextIO]:
    with _opened(file) as stream:
        codec = codec_of(stream.read(MAGIC_BYTES))
        stream.seek(0)
        with io.TextIOWrapper(decompressed(stream, codec), "utf-8-sig", errors) as text:
            yield text


def _line_place(file: Source, numbers: Array, row: int) -> str:
    return f"{file.name}, line {numbers[row]}"


def read_keyed_lines(file: Source) -> Iterator[Part]:
    """Reads a file in which each line is a key and its text."""
    first_line = 1
    with opened_text(file) as text:
        while lines := text.readlines(sizing.BATCH_BYTES):
            ids, texts, numbers = parse_kaldi_text(lines, first_line)
            yield Part(ids.cast(pa.large_string()), [texts], partial(_line_place, file, numbers))
            first_line += len(lines)


def _is_kaldi_line(text: str, name: str) -> bool:
    """Whether the text is one Kaldi line: the file's id, then its transcript. Plain names do not
    count, since yes.txt may say "yes please" and 12.txt "12 Angry Men". Nor does the name alone,
    since the picture of a number plate may be named after its text."""
    is_plain = name.isalpha() or re.fullmatch("[1-9][0-9]{0,3}", name)
    if "\n" in text or is_plain or text == name or not text.startswith(name):
        return False
    return stem(text.split(None, 1)[0]) == name


def _whole_text(file: Source) -> str:
    with _opened(file, buffering=0) as stream:
        text: str = stream.read().decode("utf-8-sig")
        text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
        if are_subtitles(text):
            raise DataError(
                "it holds subtitles", "name it .srt or .vtt, in a folder without .txt files"
            )
        if not _is_kaldi_line(text, stem(file.relative)):
            return text
        return str(parse_kaldi_text([text])[1][0].as_py())


def _read_named_files(files: Sequence[Source]) -> Part:
    texts = map_sources(_whole_text, files)
    keys = pa.array(
        [file_key(os.path.splitext(file.relative)[0]) for file in files], pa.large_string()
    )
    return Part(keys, [pa.array(texts, TEXT_FIELD.type)], lambda row: files[row].name)


def file_key(name: str) -> str:
    """A file's name as a key, with any bytes that are not valid text replaced."""
    return name.encode(errors="replace").decode()


def _first_words(file: Source, errors: str = "replace") -> Iterator[str]:
    # A file that turns out to be unused may be in any encoding.
    with opened_text(file, errors) as text:
        yield from (words[0] for line in text if (words := split_line(line)))


def _lists_ids(file: Source, stems: set[str], named: set[str]) -> bool:
    """Whether a file in a folder has one line per id. It might instead be a transcript that happens
    to start with an id, so if other files are named after ids, most lines must start with one."""
    if _LISTING_NAME.search(file.relative):
        return _mentions_an_id(file, stems)
    words = list(map(stem, _first_words(file)))
    ids = sum(word in stems and word not in named for word in words)
    return len(words) > 1 and ids > (len(words) / 2 if named else 0)


def _mentions_an_id(file: Source, stems: set[str]) -> bool:
    return any(stem(word) in stems for word in _first_words(file))


def _unused_keys(file: Source, is_in_folder: bool) -> list[str | None]:
    """A key for each row of an unused file. Only the first, which the summary shows, is not None,
    so that no key repeats."""
    if is_in_folder and not _LISTING_NAME.search(file.relative):
        return [file_key(file.relative)]
    words = _first_words(file, "replace" if is_in_folder else "strict")
    if (first := next(words, None)) is None:
        return []
    return [file_key(file.relative) if is_in_folder else first, *(None for _ in words)]


class Transcripts:
    """Sorts text files into those `named` after an input id and `listings` of one line per id. A
    file that no id asks for is only counted, unless `reads_unused`."""

    def __init__(
        self, files: Sequence[Source], stems: set[str], *, is_folder: bool, reads_unused: bool
    ) -> None:
        self.named: list[Source] = []
        self.listings: list[Source] = []
        self._other_named: list[Source] = []
        self._other_listings: list[Source] = []
        self._unused: list[str | None] = []
        others: list[Source] = []
        named: set[str] = set()
        for file in files:
            if may_be_named_as_id(file.relative) and (name := stem(file.relative)) in stems:
                self.named.append(file)
                named.add(name)
            else:
                others.append(file)
        for file in others:
            if is_folder and kaldi_kind(file.relative):
                self._unused.append(file_key(file.relative))
            elif _lists_ids(file, stems, named) if is_folder else _mentions_an_id(file, stems):
                self.listings.append(file)
            elif reads_unused and not ABOUT_THE_FOLDER.search(file.relative):
                is_listing = not is_folder or _LISTING_NAME.search(file.relative)
                (self._other_listings if is_listing else self._other_named).append(file)
            else:
                self._unused += _unused_keys(file, is_folder)

    def parts(self) -> Iterator[Part]:
        named = [*self.named, *self._other_named]
        for start in range(0, len(named), _FILES_PER_PART):
            yield _read_named_files(named[start : start + _FILES_PER_PART])
        for file in [*self.listings, *self._other_listings]:
            yield from read_keyed_lines(file)
        keys = pa.array(self._unused, pa.large_string())
        yield Part(keys, [pa.nulls(len(keys), TEXT_FIELD.type)], lambda _: "an unused file")
