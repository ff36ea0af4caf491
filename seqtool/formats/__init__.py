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

    def load(self, which: str) -> Any:
        return resolve_name(f"{__name__}.{which}")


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
        Format("ctm", (".ctm",), "ctm:CtmWriter", is_text=True, takes_any_table=False),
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


def format_of(start: bytes) -> Format:
    return next(each for each in FORMATS.values() if start.startswith(each.magics))


def compression_of(start: bytes) -> str | None:
    return next((name for name, magic in _COMPRESSIONS.items() if start.startswith(magic)), None)
