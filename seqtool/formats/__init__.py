"""Files and pipes to Arrow batches, and back. Every format is a row of FORMATS."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str
    extensions: tuple[str, ...]  # The first is given to a shard that has none of them.
    # "module:name" within this package, imported when it is chosen, since some are slow to load.
    writer: str
    reader: str = ""
    magics: tuple[bytes, ...] = ()  # How a file of it starts.
    is_text: bool = False
    is_stream: bool = False  # Read as it comes, and only once.
    keeps_metadata: bool = False  # In a file, as --resume needs.
    takes_any_table: bool = True
    reads: tuple[str, ...] = ()  # Of timed text: the only columns that its writer looks at.
    is_one_recording: bool = False  # In a file. A folder then gets a file for each row.

    def load(self, which: str) -> Any:
        return resolve_name(f"{__name__}.{which}")


def _timed(
    name: str, extensions: tuple[str, ...], writer: str, reads: str, is_one_recording: bool = False
) -> Format:
    return Format(
        name,
        extensions,
        f"timed.{writer}",
        is_text=True,
        takes_any_table=False,
        reads=("id", *reads.split()),
        is_one_recording=is_one_recording,
    )


# A file's format is the first whose magic it has.
FORMATS = {
    each.name: each
    for each in (
        Format(
            "parquet",
            (".parquet", ".pq", ".parq"),
            "parquet.writer:ParquetWriter",
            "parquet.reader:open_parquet",
            (b"PAR1", b"PARE"),
            keeps_metadata=True,
        ),
        Format(
            "arrow",
            (".arrow", ".feather"),
            "arrow:ArrowFileWriter",
            "arrow:open_arrow_file",
            (b"ARROW1",),
            keeps_metadata=True,
        ),
        Format(
            "arrow-stream",
            (".arrows",),
            "arrow:ArrowStreamWriter",
            "arrow:open_arrow_stream",
            (b"\xff\xff\xff\xff",),
            is_stream=True,
        ),
        Format(
            "npz",
            (".npz",),
            "npz:NpzWriter",
            "npz:open_npz",
            (b"PK\x03\x04",),
            takes_any_table=False,
        ),
        Format(
            "jsonl",
            (".jsonl", ".ndjson"),
            "text:JsonLinesWriter",
            "jsonl:open_jsonl",
            (b"",),
            is_text=True,
        ),
        Format("tsv", (".tsv",), "text:TsvWriter", is_text=True),
        _timed("ctm", (".ctm",), "ctm:CtmWriter", "words spans"),
        _timed("srt", (".srt",), "subtitles:SrtWriter", "words sentences", is_one_recording=True),
        _timed("vtt", (".vtt",), "subtitles:VttWriter", "words sentences", is_one_recording=True),
        _timed(
            "textgrid",
            (".TextGrid", ".textgrid"),
            "textgrid:TextGridWriter",
            "words sentences spans duration",
            is_one_recording=True,
        ),
        # Its extension alone chooses plain JSON Lines, which comes first.
        _timed(
            "manifest",
            (".jsonl",),
            "manifest:ManifestWriter",
            "words sentences unscripted audio audio_filepath offset duration",
        ),
        Format("table", (), "terminal:TableWriter", is_text=True),
    )
}
_COMPRESSIONS = {
    "gzip": b"\x1f\x8b",
    "zstd": b"\x28\xb5\x2f\xfd",
    "bzip2": b"BZh",
    "xz": b"\xfd7zXZ",
    "lz4": b"\x04\x22\x4d\x18",
    "7z": b"7z\xbc\xaf",
}
# What --format offers. Whether Arrow is a stream follows from where it goes.
TABLE_FORMATS = [
    name for name, each in FORMATS.items() if each.takes_any_table and not each.is_stream
]
TIMED_FORMATS = [name for name, each in FORMATS.items() if each.reads]


def format_of(start: bytes) -> Format:
    return next(each for each in FORMATS.values() if start.startswith(each.magics))


def compression_of(start: bytes) -> str | None:
    return next((name for name, magic in _COMPRESSIONS.items() if start.startswith(magic)), None)
