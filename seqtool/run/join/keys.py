"""Finds the key column, and compares keys that are paths by their stems and folders."""

import operator
import unicodedata
from collections.abc import Hashable

import pyarrow as pa

from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import DataError, UsageError, quoted_list
from seqtool.layouts.columns import usual_key
from seqtool.storage.compression import CODECS

# Only known extensions are taken off a name: book.ch1 is not book.ch2. A recording, its arrays and
# its transcript share a name,
_RECORDING_EXTENSIONS = (
    frozenset(
        """
    aac ac3 aif aifc aiff alac amr ape au caf flac m4a m4b mka mp2 mp3 oga ogg opus pcm raw rf64
    shn sph spx w64 wav wave weba wma wv wv1 wv2
    3gp avi flv m4v mkv mov mp4 mpeg mpg ogv webm wmv
    ark arrow bin feather h5 hdf5 htk mat npy npz parquet pickle pkl pt pth safetensors
    ctm gt lab phn srt stm textgrid txt vtt wrd
    """.split()  # noqa: SIM905
    )
    | {extension[1:] for codec in CODECS if codec.can_read for extension in codec.extensions}
)
# but scan1.png and scan1.jpg are two images.
_DOCUMENT_EXTENSIONS = frozenset(
    """
    avif bmp gif heic jp2 jpeg jpg pbm pdf pgm png ppm svg tif tiff webp
    csv htm html json jsonl md tsv xml
    """.split()  # noqa: SIM905
)
_EXTENSIONS = _RECORDING_EXTENSIONS | _DOCUMENT_EXTENSIONS


def input_key(schema: pa.Schema, on: str | None) -> str:
    name = on if on in schema.names else usual_key(schema)
    if name is None:
        raise UsageError(
            "there is no column 'id' to join by",
            f"name the key with `on=`; the columns are {quoted_list(schema.names)}",
        )
    return name


def key_texts(batch: pa.RecordBatch, name: str) -> pa.Array:
    """The key column as text, which is how keys are compared: the number 7 is "7", not "007"."""
    try:
        return unwrapped(batch[name]).cast(pa.large_string())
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


def document_type(key: str) -> str:
    """The extension of an image or another document, or "" for any other key.

    >>> document_type("scan1.PNG.txt"), document_type("take1.wav")
    ('png', '')
    """
    extensions = _path(key).rpartition("/")[2].removeprefix(stem(key)).lower().split(".")
    return next((each for each in extensions if each in _DOCUMENT_EXTENSIONS), "")


def folders(key: str) -> list[str]:
    """The folders of a path, from the innermost outwards."""
    return [name for name in _path(key).split("/")[-2::-1] if name not in ("", ".", "..")]


def ending(key: str, depth: int, with_type: bool) -> Hashable:
    """The stem with up to `depth` of its folders, and with its document type if `with_type`."""
    name = (stem(key), document_type(key)) if with_type else stem(key)
    return (name, *folders(key)[:depth]) if depth else name


def is_same_file(one: str, other: str) -> bool:
    """Whether one of two paths with the same stem is the end of the other.

    >>> is_same_file("ann/1", "/data/ann/1.wav"), is_same_file("ann/1", "bob/1.wav")
    (True, False)
    """
    if "." in one and "." in other and len({document_type(one), document_type(other)} - {""}) > 1:
        return False
    has_folders = "/" in one or "\\" in one
    return not has_folders or all(map(operator.eq, folders(one), folders(other)))
