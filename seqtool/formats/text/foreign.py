"""Names the kinds of file that are no table which seqtool reads."""

import re

from seqtool.errors import DataError

_AS_CSV = "save the sheet as CSV in UTF-8"
_EXPORT = "export it as Parquet, CSV or JSON Lines"
_INFER = "`Infer()` makes logits of audio"
# How each starts, what it is, and what to do.
_KINDS = [
    (rb"\xff\xfe\0\0|\0\0\xfe\xff", "text in UTF-32", "save it as UTF-8"),
    (rb"\xff\xfe|\xfe\xff|([ -~]\0){4}|(\0[ -~]){4}", "text in UTF-16", "save it as UTF-8"),
    (
        rb"PK\x03\x04.*xl/(workbook|worksheets|_rels|theme|styles)",
        "an Excel workbook (.xlsx)",
        _AS_CSV,
    ),
    (rb"PK\x03\x04.*opendocument\.spreadsheet", "an OpenDocument spreadsheet", _AS_CSV),
    (rb"PK\x03\x04.*\[Content_Types\]\.xml", "a Microsoft Office document", _EXPORT),
    (rb"\xd0\xcf\x11\xe0", "an old Excel workbook (.xls) or other Office document", _AS_CSV),
    (rb"\x80[\x02-\x05]", "a Python pickle, which can run code", _EXPORT),
    (rb"\x89HDF", "HDF5", _EXPORT),
    (rb"CDF[\x01\x02\x05]", "NetCDF", _EXPORT),
    (rb"MATLAB \d", "a MATLAB file", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb".{8}DUCK.\0\0", "a DuckDB database", _EXPORT),
    (rb"Obj\x01", "Avro", _EXPORT),
    (rb"ORC[\0-\x08\x11]", "ORC", _EXPORT),
    (rb"FEA1\0", "Feather version 1", _EXPORT),
    (rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]", "R data", _EXPORT),
    (rb".{257}ustar[\0 ]", "a tar archive", "unpack it first"),
    (rb"Rar!\x1a", "a RAR archive", "unpack it first"),
    (rb"(RIFF|RF64)....WAVE", "WAV audio", _INFER),
    (rb"fLaC", "FLAC audio", _INFER),
    (rb"OggS\0", "Ogg audio", _INFER),
    (rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", "MP3 audio", _INFER),
    (rb"FORM....AIF|NIST_1A\n", "audio", _INFER),
    (rb"\0\0..ftyp|\x1aE\xdf\xa3", "MP4 or WebM audio or video", f"convert it to WAV; {_INFER}"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", ""),
    (rb"%PDF-", "a PDF document", ""),
    (rb"\s*<(\?xml|(?i:!doctype|html))", "XML or HTML", _EXPORT),
    (rb"version https://git-lfs", "a Git LFS pointer, not the data", "fetch it with git lfs pull"),
    (rb"[^\n]*\0", "binary data of a kind that seqtool does not read", _EXPORT),
]


def refuse_foreign(start: bytes) -> None:
    """`start` is a file's first few kilobytes."""
    for pattern, kind, remedy in _KINDS:
        if re.match(pattern, start, re.DOTALL):
            raise DataError(f"it is {kind}", remedy)
