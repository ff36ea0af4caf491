"""Reads files and pipes as Arrow batches, and writes them. `FORMATS` lists every format."""

import re
from pkgutil import resolve_name
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str
    extensions: tuple[str, ...]  # A shard's output gets the first if it has none of them.
    # "module:name" within this package. Each is imported on use, since some are slow to load.
    writer: str
    reader: str = ""
    magics: tuple[bytes, ...] = ()  # The bytes that such a file may start with.
    is_text: bool = False
    is_stream: bool = False  # Whether it is read as it arrives, and only once.
    keeps_metadata: bool = False  # Whether a file stores metadata, which --resume needs.
    takes_any_table: bool = True
    reads: tuple[str, ...] = ()  # For timed text: the only columns that its writer looks at.
    is_one_recording: bool = False  # A file holds one recording, so a folder gets a file per row.
    has_clips: bool = False  # For timed text: whether it also reads the columns of the audio.
    is_folder: bool = False  # Whether it is several files, which its writer names.
    # A pattern for the start of a file that has no magic, or shares it with another format.
    signature: bytes = b""
    lister: str = ""  # For a file of arrays: the function that lists them.
    is_untyped: bool = False  # Every cell is text, so rewriting a file may change how cells look.
    is_kaldi: bool = False  # Each key is an id, and a file may have millions.
    compresses_itself: bool = False  # Compression is built in, and `--compact` strengthens it.
    values_extension: str = ""  # The extension of the values file, if the main file is an index.
    stream_form: str = ""  # The format that is written instead if the output is a pipe.
    names_by_first_column: bool = False  # For timed text: the first column may be the id.

    def load(self, which: str) -> Any:
        """Imports its `reader`, `writer` or `lister`."""
        return resolve_name(f"{__name__}.{which}")


def _timed(
    name: str, extensions: tuple[str, ...], writer: str, reads: str, **traits: Any
) -> Format:
    return Format(
        name,
        extensions,
        f"timed.{writer}",
        is_text=True,
        takes_any_table=False,
        reads=("id", *reads.split()),
        **traits,
    )


def _arrays(
    name: str, extensions: tuple[str, ...], lister: str, signature: bytes, **traits: Any
) -> Format:
    """A read-only format of arrays. `sources/array_files.py` makes one table of many such files."""
    return Format(name, extensions, "", signature=signature, lister=f"arrays.{lister}", **traits)


_AUDIO = "aac ac3 aif aifc aiff amr ape au caf flac m4a m4b mka mp2 mp3 mp4 nist oga ogg opus rf64"
_AUDIO += " snd sph spx tta voc w64 wav wave weba wma wv"
_AUDIO += " 3gp avi flv m2ts m4v mkv mov mpeg mpg mts mxf ogv ts webm wmv"
_AUDIO_START = (
    rb"(RIFF|RF64|FORM)....(WAVE|AVI |AIF[FC])|riff\x2e\x91"
    rb"|(fLaC|OggS|caff|\.snd|FLV\x01)[\0-\5\x80]"
    rb"|ID3[\2-\4]\0|\0...(ftyp|moov|wide)|\x1a\x45\xdf\xa3|\xff[\xe2-\xfd]|NIST_1A\n|#!AMR"
    rb"|\x30\x26\xb2\x75|\0\0\x01\xba|G[\x40-\x5f].[\x10-\x3f]\0.{183}G"
)
_FOR_CLIPS = "words sentences unscripted offset start end duration channel verdict"
_KEY = rb"[^\s\0\[{,;\"]+"  # A Kaldi key, without the characters that suggest JSON or CSV.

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
            compresses_itself=True,
            keeps_metadata=True,
        ),
        Format(
            "arrow",
            (".arrow", ".feather"),
            "arrow:ArrowFileWriter",
            "arrow:open_arrow_file",
            (b"ARROW1",),
            stream_form="arrow-stream",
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
            values_extension=".bin",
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
            "arrays.padded:NpzWriter",
            "arrays.padded:open_npz",
            (b"PK\x03\x04",),
            takes_any_table=False,
        ),
        _arrays("npz-arrays", (".npz",), "npy:list_npz", b""),  # An .npz that is not padded.
        _arrays(
            "safetensors", (".safetensors",), "safetensors:list_safetensors", rb'.{4}\0{4}\{["}]'
        ),
        _arrays(
            "ark",
            (".ark",),
            "ark:list_ark",
            rb"[^\s\0]+ \0B|" + _KEY + rb" +\[\s([-+.\de\s]*\]\r?\n|[-+.\de\s]{200})",
            is_kaldi=True,
        ),
        _arrays(
            "scp",
            (".scp",),
            "scp:list_scp",
            _KEY + rb" +\S+\.ark:\d+(\[[\d:,]*\])?\r?\n",
            is_kaldi=True,
        ),
        Format("audio", tuple(f".{name}" for name in _AUDIO.split()), ""),
        Format(
            "jsonl",
            (".jsonl", ".ndjson"),
            "json.writer:JsonLinesWriter",
            "text_tables:open_text",  # It also reads the next three.
            (b"",),
            is_text=True,
        ),
        Format("json", (".json",), "json.writer:JsonArrayWriter", is_text=True),
        Format("tsv", (".tsv",), "csv.writer:TsvWriter", is_text=True, is_untyped=True),
        Format("csv", (".csv",), "csv.writer:CsvWriter", is_text=True, is_untyped=True),
        _timed("ctm", (".ctm",), "ctm:CtmWriter", "words spans", names_by_first_column=True),
        _timed(
            "srt",
            (".srt",),
            "subtitles:SrtWriter",
            "words sentences cues duration",
            is_one_recording=True,
        ),
        _timed(
            "vtt",
            (".vtt",),
            "subtitles:VttWriter",
            "words sentences cues duration",
            is_one_recording=True,
        ),
        _timed(
            "textgrid",
            (".TextGrid", ".textgrid"),
            "textgrid:TextGridWriter",
            "words sentences spans duration",
            is_one_recording=True,
        ),
        # Only --format selects this. The extension .jsonl selects plain JSON Lines, listed above.
        _timed("manifest", (".jsonl",), "manifest:ManifestWriter", _FOR_CLIPS, has_clips=True),
        _timed(
            "clips", (), "clip_folder:ClipFolderWriter", _FOR_CLIPS, has_clips=True, is_folder=True
        ),
        Format(
            "html",
            (".html", ".htm"),
            "report.writer:ReportWriter",
            is_text=True,
            takes_any_table=False,
        ),
        Format("table", (), "terminal.table:TableWriter", is_text=True),
    )
}
# The choices of --format. The destination decides whether Arrow is written as a stream.
TABLE_FORMATS = [
    name
    for name, each in FORMATS.items()
    if each.writer and each.takes_any_table and not each.is_stream
]
TIMED_FORMATS = [name for name, each in FORMATS.items() if each.reads]
SIGNATURE_BYTES = 512


def is_audio(start: bytes) -> bool:
    """Whether a file that is not named as a recording, such as a pipe, starts like one."""
    return re.match(_AUDIO_START, start, re.DOTALL) is not None


def format_of(start: bytes) -> Format:
    return next(
        each
        for each in FORMATS.values()
        if start.startswith(each.magics)
        or (each.signature and re.match(each.signature, start[:SIGNATURE_BYTES], re.DOTALL))
    )
