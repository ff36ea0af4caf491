"""What `torch.save` writes: a tensor, or a dict or list of them.

PyTorch's restricted loader first builds the tensors without their values, which are then read
from their places as they are needed. Its memory map would keep every page that was read.
"""

import io
import re
import sys
import warnings
import zipfile
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError, damaged, first_line
from seqtool.formats.arrays.npy import data_offset
from seqtool.formats.arrays.one_row import MOST_PARTS, is_length
from seqtool.formats.arrays.stored import (
    BFLOAT16,
    Read,
    Shape,
    Stored,
    check_shape,
    dtype_of,
    item_bytes,
    read_exactly,
    values_in,
)

_TYPES = re.compile(r"bool|bfloat16|float(16|32|64)|u?int(8|16|32|64)")
_SAVE_TENSORS = "save a tensor, or a dict of tensors by their ids"


class _LoadError(DataError):
    """PyTorch fails on a file."""


def _torch() -> Any:
    try:
        import torch
    except ImportError:
        raise SeqtoolError(
            "a .pt file needs PyTorch", "install seqtool with its extra `torch`"
        ) from None
    # Before this version, a file can get past `weights_only`.
    if torch.__version__ < "2.10":
        raise SeqtoolError(f"PyTorch {torch.__version__} is unsafe for it", "install 2.10 or later")
    # It warns of pickles that it then refuses.
    warnings.filterwarnings(
        "ignore", module=r"torch\.(serialization|_weights_only_unpickler|_utils)"
    )
    return torch


torch = _torch()


def _type(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _tensors(stream: Any, device: str) -> tuple[dict[str | None, Any], list[Stored]]:
    """And the plain numbers that are their lengths."""
    try:
        saved = torch.load(stream, map_location=device, weights_only=True, mmap=False)
    except (SeqtoolError, MemoryError):
        raise
    except Exception as error:  # Its messages advise turning the protection off.
        if "torch._dynamo" in str(error) and "torch._dynamo" not in sys.modules:
            import_module("torch._dynamo")  # A jagged tensor needs it, and it takes a second.
            stream.seek(0)
            return _tensors(stream, device)
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            reason = f"it holds the pickled {named[1]}, which could run code and is never loaded"
            raise DataError(reason, _SAVE_TENSORS) from None
        cause = "" if "weights_only" in str(error) else first_line(str(error)).partition(". ")[0]
        reason = "it is damaged, or is not tensors from torch.save"
        raise _LoadError(f"{reason}: {cause}" if cause else reason) from None
    if not isinstance(saved, dict):
        saved = dict(enumerate(saved)) if isinstance(saved, list | tuple) else {None: saved}
    saved = {key if key is None else str(key): entry for key, entry in saved.items()}
    # A text or a number beside the tensors, such as a sampling rate, is no row.
    tensors = {k: v for k, v in saved.items() if not isinstance(v, str | int | float)}
    if not tensors:
        raise DataError("it holds no tensors", _SAVE_TENSORS)
    for key, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor):
            what = "it holds" if key is None else f"its entry {key!r} is"
            raise DataError(f"{what} a {type(tensor).__name__}", _SAVE_TENSORS)
        if tensor.layout != torch.strided and not tensor.is_nested:
            raise DataError("it holds a sparse tensor", "save plain ones")
        if not _TYPES.fullmatch(_type(tensor)):
            raise DataError(f"it holds {_type(tensor)}", "save it as float32")
        if not tensor.is_nested:
            check_shape(tuple(tensor.shape))
    lengths = [
        Stored(key, np.array(number).dtype, (), partial(_number, number))
        for key, number in saved.items()
        if type(number) in (int, float) and any(is_length(key, of or "") for of in tensors)
    ]
    return tensors, lengths


def _number(number: float, file: object) -> Array:
    return np.array(number)


def _stored(key: str | None, tensor: Any, read: Read) -> Stored:
    if not tensor.is_nested:
        return Stored(key, dtype_of(_type(tensor)), tuple(tensor.shape), read)
    try:
        shapes = [tuple(part.shape) for part in tensor.unbind()]
    except RuntimeError as error:
        raise damaged(
            f"a nested tensor points outside its values ({first_line(str(error))})"
        ) from None
    if len({shape[1:] for shape in shapes}) != 1 or () in shapes:
        raise DataError("it holds a nested tensor that is not ragged in its first axis alone")
    lengths = np.array([shape[0] for shape in shapes])
    check_shape(shape := (int(lengths.sum()), *shapes[0][1:]))
    return Stored(key, dtype_of(_type(tensor)), shape, read, lengths=lengths)


def _plain_members(file: pa.NativeFile) -> set[tuple[int, int]]:
    """The place and size of each member, if the file is a zip archive of little-endian values."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if any(m.filename.endswith("/byteorder") and m.file_size != 6 for m in members):
                return set()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return set()
    return {(data_offset(m, file), m.file_size) for m in members if not m.compress_type}


def _read_view(
    offset: int, count: int, type_: str, shape: Shape, strides: Shape, file: pa.NativeFile
) -> Array:
    values = values_in(read_exactly(file, offset, count), type_)
    strides = tuple(stride * values.itemsize for stride in strides)
    # A copy frees what the view skips.
    return np.asarray(np.ndarray(shape, values.dtype, values, 0, strides), order="C")


@lru_cache(4096)  # So that many files of one shape take little memory.
def _view(offset: int, type_: str, shape: Shape, strides: Shape) -> Stored:
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    count = (last + 1) * item_bytes(type_) if all(shape) else 0
    read = partial(_read_view, offset, count, type_, shape, strides)
    return Stored(None, dtype_of(type_), shape, read)


def _located(tensor: Any, members: set[tuple[int, int]]) -> Stored | None:
    """None unless its values lie where PyTorch reckons, as they do not in a file zipped anew."""
    if tensor.is_nested:
        return None
    storage, type_ = tensor.untyped_storage(), _type(tensor)
    place = getattr(storage, "_checkpoint_offset", None)
    if place is None or (place, storage.nbytes()) not in members or tensor.is_neg():
        return None
    offset = place + tensor.storage_offset() * item_bytes(type_)
    return _view(offset, type_, tuple(tensor.shape), tensor.stride())


def _loaded_whole(file: pa.NativeFile) -> tuple[dict[str | None, Any], list[Stored]]:
    tensors, lengths = _tensors(io.BytesIO(read_exactly(file, 0, file.size())), "cpu")
    if any(tensor.is_meta for tensor in tensors.values()):
        raise DataError("it holds a tensor of the meta device, which has no values")
    return tensors, lengths


def _values(tensor: Any, file: object = None) -> Array:
    tensor = torch.cat(tensor.unbind()) if tensor.is_nested else tensor
    values: Array = (tensor.float() if _type(tensor) == BFLOAT16 else tensor).numpy(force=True)
    return values


def _read_again(key: str | None, file: pa.NativeFile) -> Array:
    return _values(_loaded_whole(file)[0][key])


def list_pt(file: pa.NativeFile) -> list[Stored]:
    if members := _plain_members(file):
        file.seek(0)
        # The meta device has no strided nested tensors. Any other fault comes again below.
        with suppress(_LoadError):
            tensors, lengths = _tensors(file, "meta")
            views = {k: view for k, each in tensors.items() if (view := _located(each, members))}
            if len(views) == len(tensors):
                return [view._replace(key=key) for key, view in views.items()] + lengths
    tensors, lengths = _loaded_whole(file)
    # There may be a large folder of files of one row, so their values are not kept.
    is_kept = len(tensors) > MOST_PARTS
    return [
        _stored(key, tensor, partial(_values, tensor) if is_kept else partial(_read_again, key))
        for key, tensor in tensors.items()
    ] + lengths
