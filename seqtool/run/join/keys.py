"""Which column is the key, and what two keys may have in common without being equal."""

import re
import unicodedata
from collections.abc import Hashable

import pyarrow as pa

from seqtool.arrow.plain import plain
from seqtool.errors import DataError, UsageError, listing

KEY_NAMES = ("id", "utt_id", "key", "audio_filepath", "path", "file_name")
# Only these are taken off a name: book.ch1 is not book.ch2.
_EXTENSIONS = frozenset(
    """
    aac ac3 aif aifc aiff alac amr ape au caf flac m4a m4b mka mp2 mp3 oga ogg opus pcm raw rf64
    shn sph spx w64 wav wave weba wma wv wv1 wv2
    ark arrow bin feather h5 hdf5 htk mat npy npz parquet pickle pkl pt pth safetensors
    avif bmp gif heic jp2 jpeg jpg pbm pdf pgm png ppm svg tif tiff webp
    3gp avi flv m4v mkv mov mp4 mpeg mpg ogv webm wmv
    csv ctm htm html json jsonl lab md phn srt stm textgrid tsv txt vtt wrd xml
    bz2 gz xz zst
    """.split()  # noqa: SIM905
)
# As 001, utt1 and my_clip_003 are, but neither 19-198-0001 nor common_voice_en_19571354.
_SPLIT = re.compile(r"(?i)(train|dev|val|valid|validation|test|eval)(?![a-z])")
_COUNTER = re.compile(r"[a-zA-Z]*[-_ ]?\d+|\D*0*\d{1,4}")


def usual_key(schema: pa.Schema) -> str | None:
    """A spreadsheet's `ID` will do, where no name is spelt as usual."""
    folded = {name.strip().lower(): name for name in schema.names}
    found = [name for name in KEY_NAMES if name in schema.names]
    found += [folded[name] for name in KEY_NAMES if name in folded]
    return found[0] if found else None


def input_key(schema: pa.Schema, on: str | None) -> str:
    name = on if on in schema.names else usual_key(schema)
    if name is None:
        raise UsageError(
            "there is no column 'id' to join by",
            f"name the key with `on=`; the columns are {listing(schema.names)}",
        )
    return name


def key_texts(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Keys are compared as text: the number 7 is "7", and not "007"."""
    try:
        return plain(batch[name]).cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        reason = f"column {name!r} holds {batch[name].type}, which cannot be a key"
        raise DataError(reason, "name another with `on=`") from None


def _path(key: str) -> str:
    path = key.strip().replace("\\", "/")
    return path if path.isascii() else unicodedata.normalize("NFC", path)


def stem(key: str) -> str:
    """The last part of a path, without its extensions.

    >>> stem("/data/spk1/book.ch1.wav.txt")
    'book.ch1'
    """
    name = _path(key).rpartition("/")[2]
    while (parts := name.rpartition("."))[0] and parts[2].lower() in _EXTENSIONS:
        name = parts[0]
    return name


def may_recur(key: str, one: str, other: str) -> bool:
    """Whether those two folders may well each have a file of that name."""
    is_split = _SPLIT.match(one) or _SPLIT.match(other)
    return stem(key).isdigit() or bool(is_split and _COUNTER.fullmatch(stem(key)))


def folders(key: str) -> list[str]:
    """From the innermost outwards."""
    return [name for name in _path(key).split("/")[-2::-1] if name not in ("", ".", "..")]


def ending(key: str, depth: int) -> Hashable:
    """The stem, with up to that many of its folders."""
    return (stem(key), *folders(key)[:depth]) if depth else stem(key)
