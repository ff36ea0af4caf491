"""Files and pipes to Arrow batches, and back. Every format is a row of FORMATS."""

import re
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
    # A pattern for the start of a file that has no magic, or shares it with another format.
    signature: bytes = b""
    lister: str = ""  # Gives the arrays in a file.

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


def _arrays(name: str, extensions: tuple[str, ...], lister: str, signature: bytes) -> Format:
    """Never written. The reader takes any number of files, and makes one table of them."""
    lister = f"array_files.{lister}"
    return Format(
        name, extensions, "", "gathering:open_gathered", signature=signature, lister=lister
    )


_AUDIO = "aac ac3 aif aifc aiff amr ape au caf flac m4a m4b mka mp2 mp3 mp4 nist oga ogg opus rf64"
_AUDIO += " snd sph spx voc w64 wav wave webm wma wv"
_KEY = rb"[^\s\0\[{,;\"]+"  # Of Kaldi's, and unlike the start of JSON or CSV.

# A file's format is the first whose magic or signature it has.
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
            "megatron",
            (".idx",),
            "megatron:MegatronWriter",
            "megatron:open_megatron",
            (b"MMIDIDX\0\0",),
            takes_any_table=False,
        ),
        _arrays("npy", (".npy",), "npy:list_npy", rb"\x93NUMPY"),
        _arrays(
            "pt",
            (".pt", ".pth"),
            "pytorch:list_pt",
            rb"PK\x03\x04.{26}[^\0/]*/data\.pkl|\x80.(\x95.{8})?\x8a\nl\xfc\x9cF",
        ),
        Format(
            "npz",
            (".npz",),
            "npz:NpzWriter",
            "npz:open_npz",
            (b"PK\x03\x04",),
            takes_any_table=False,
        ),
        _arrays("npz-arrays", (".npz",), "npy:list_npz", b""),  # Any that is not padded sequences.
        _arrays(
            "safetensors", (".safetensors",), "safetensors:list_safetensors", rb'.{4}\0{4}\{["}]'
        ),
        _arrays(
            "ark",
            (".ark",),
            "ark:list_ark",
            rb"[^\s\0]+ \0B|" + _KEY + rb" +\[\s([-+.\de\s]*\]\r?\n|[-+.\de\s]{200})",
        ),
        _arrays("scp", (".scp",), "scp:list_scp", _KEY + rb" +\S+\.ark:\d+(\[[\d:,]*\])?\r?\n"),
        Format(
            "audio", tuple(f".{name}" for name in _AUDIO.split()), "", "gathering:open_gathered"
        ),
        Format(
            "jsonl",
            (".jsonl", ".ndjson"),
            "text.writers:JsonLinesWriter",
            "text.reader:open_text",  # It also reads the next three.
            (b"",),
            is_text=True,
        ),
        Format("json", (".json",), "text.writers:JsonArrayWriter", is_text=True),
        Format("tsv", (".tsv",), "text.writers:TsvWriter", is_text=True),
        Format("csv", (".csv",), "text.writers:CsvWriter", is_text=True),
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
        Format(
            "html",
            (".html", ".htm"),
            "report.writer:ReportWriter",
            is_text=True,
            takes_any_table=False,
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
    name
    for name, each in FORMATS.items()
    if each.writer and each.takes_any_table and not each.is_stream
]
TIMED_FORMATS = [name for name, each in FORMATS.items() if each.reads]
SIGNATURE_BYTES = 512


def format_of(start: bytes) -> Format:
    return next(
        each
        for each in FORMATS.values()
        if start.startswith(each.magics)
        or (each.signature and re.match(each.signature, start[:SIGNATURE_BYTES], re.DOTALL))
    )


def compression_of(start: bytes) -> str | None:
    return next((name for name, magic in _COMPRESSIONS.items() if start.startswith(magic)), None)
