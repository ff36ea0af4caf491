"""Sliding windows, activations and CTC on ragged sequences.

Names are imported on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqtool.errors import (
        BadRowsError as BadRowsError,
        DataError as DataError,
        SeqtoolError as SeqtoolError,
        UsageError as UsageError,
    )
    from seqtool.formats.vocabulary import read_vocabulary as read_vocabulary
    from seqtool.ops.activate import activate as activate
    from seqtool.ops.ctc_align import Alignment as Alignment, ctc_align as ctc_align
    from seqtool.ops.ctc_decode import ctc_decode as ctc_decode
    from seqtool.ops.ctc_loss import ctc_loss as ctc_loss, ctc_loss_and_grad as ctc_loss_and_grad
    from seqtool.ops.dense import pad as pad, unpad as unpad
    from seqtool.ops.enumerate import (
        enumerate_windows as enumerate_windows,
        hash_windows as hash_windows,
    )
    from seqtool.ops.evaluate import evaluate as evaluate
    from seqtool.ops.overlap import overlap as overlap
    from seqtool.ops.quantize import dequantize as dequantize, quantize as quantize
    from seqtool.ragged import Ragged as Ragged
    from seqtool.run.apply import apply as apply
    from seqtool.text.vocabulary import Vocabulary as Vocabulary
    from seqtool.transforms.activate import Activate as Activate
    from seqtool.transforms.cat import Cat as Cat
    from seqtool.transforms.chunk import Chunk as Chunk
    from seqtool.transforms.ctc_align import CtcAlign as CtcAlign
    from seqtool.transforms.ctc_decode import CtcDecode as CtcDecode
    from seqtool.transforms.ctc_loss import CtcLoss as CtcLoss
    from seqtool.transforms.dequantize import Dequantize as Dequantize
    from seqtool.transforms.enumerate import Enumerate as Enumerate
    from seqtool.transforms.eval import Eval as Eval
    from seqtool.transforms.infer import Infer as Infer
    from seqtool.transforms.inspect import Inspect as Inspect
    from seqtool.transforms.overlap import Overlap as Overlap
    from seqtool.transforms.pack import Pack as Pack
    from seqtool.transforms.pad import Pad as Pad, Unpad as Unpad
    from seqtool.transforms.quantize import Quantize as Quantize
    from seqtool.transforms.report import Report as Report
    from seqtool.transforms.unpack import Unpack as Unpack
    from seqtool.transforms.wer import Wer as Wer

__version__ = "0.1.0"

_NAMES = {
    "errors": ["BadRowsError", "DataError", "SeqtoolError", "UsageError"],
    "formats.vocabulary": ["read_vocabulary"],
    "ops.activate": ["activate"],
    "ops.ctc_align": ["Alignment", "ctc_align"],
    "ops.ctc_decode": ["ctc_decode"],
    "ops.ctc_loss": ["ctc_loss", "ctc_loss_and_grad"],
    "ops.dense": ["pad", "unpad"],
    "ops.enumerate": ["enumerate_windows", "hash_windows"],
    "ops.evaluate": ["evaluate"],
    "ops.overlap": ["overlap"],
    "ops.quantize": ["dequantize", "quantize"],
    "ragged": ["Ragged"],
    "run.apply": ["apply"],
    "text.vocabulary": ["Vocabulary"],
    "transforms.activate": ["Activate"],
    "transforms.cat": ["Cat"],
    "transforms.chunk": ["Chunk"],
    "transforms.ctc_align": ["CtcAlign"],
    "transforms.ctc_decode": ["CtcDecode"],
    "transforms.ctc_loss": ["CtcLoss"],
    "transforms.dequantize": ["Dequantize"],
    "transforms.enumerate": ["Enumerate"],
    "transforms.eval": ["Eval"],
    "transforms.infer": ["Infer"],
    "transforms.inspect": ["Inspect"],
    "transforms.overlap": ["Overlap"],
    "transforms.pack": ["Pack"],
    "transforms.pad": ["Pad", "Unpad"],
    "transforms.quantize": ["Quantize"],
    "transforms.report": ["Report"],
    "transforms.unpack": ["Unpack"],
    "transforms.wer": ["Wer"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqtool' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"seqtool.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
