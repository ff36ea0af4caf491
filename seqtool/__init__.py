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
    from seqtool.formats.model_files.vocabulary import read_vocabulary as read_vocabulary
    from seqtool.ops.activate import activate as activate
    from seqtool.ops.ctc.align import Alignment as Alignment, ctc_align as ctc_align
    from seqtool.ops.ctc.greedy import ctc_decode as ctc_decode
    from seqtool.ops.ctc.loss import ctc_loss as ctc_loss, ctc_loss_and_grad as ctc_loss_and_grad
    from seqtool.ops.dense import pad as pad, unpad as unpad
    from seqtool.ops.enumerate import (
        enumerate_windows as enumerate_windows,
        hash_windows as hash_windows,
    )
    from seqtool.ops.expressions.evaluate import evaluate as evaluate
    from seqtool.ops.overlap import overlap as overlap
    from seqtool.ops.quantize import dequantize as dequantize, quantize as quantize
    from seqtool.ragged import Ragged as Ragged
    from seqtool.run.apply import apply as apply
    from seqtool.text.vocabulary.vocabulary import Vocabulary as Vocabulary
    from seqtool.transforms.activate import Activate as Activate
    from seqtool.transforms.cat import Cat as Cat
    from seqtool.transforms.chunk.transform import Chunk as Chunk
    from seqtool.transforms.ctc.align import CtcAlign as CtcAlign
    from seqtool.transforms.ctc.decode import CtcDecode as CtcDecode
    from seqtool.transforms.ctc.loss import CtcLoss as CtcLoss
    from seqtool.transforms.dequantize import Dequantize as Dequantize
    from seqtool.transforms.enumerate import Enumerate as Enumerate
    from seqtool.transforms.expressions.eval import Eval as Eval
    from seqtool.transforms.infer.transform import Infer as Infer
    from seqtool.transforms.inspect import Inspect as Inspect
    from seqtool.transforms.overlap.transform import Overlap as Overlap
    from seqtool.transforms.pack.pack import Pack as Pack
    from seqtool.transforms.pack.unpack import Unpack as Unpack
    from seqtool.transforms.pad import Pad as Pad, Unpad as Unpad
    from seqtool.transforms.quantize import Quantize as Quantize
    from seqtool.transforms.report import Report as Report
    from seqtool.transforms.tokenize import Tokenize as Tokenize
    from seqtool.transforms.wer.transform import Wer as Wer

__version__ = "0.3.0"

_NAMES = {
    "errors": ["BadRowsError", "DataError", "SeqtoolError", "UsageError"],
    "formats.model_files.vocabulary": ["read_vocabulary"],
    "ops.activate": ["activate"],
    "ops.ctc.align": ["Alignment", "ctc_align"],
    "ops.ctc.greedy": ["ctc_decode"],
    "ops.ctc.loss": ["ctc_loss", "ctc_loss_and_grad"],
    "ops.dense": ["pad", "unpad"],
    "ops.enumerate": ["enumerate_windows", "hash_windows"],
    "ops.expressions.evaluate": ["evaluate"],
    "ops.overlap": ["overlap"],
    "ops.quantize": ["dequantize", "quantize"],
    "ragged": ["Ragged"],
    "run.apply": ["apply"],
    "text.vocabulary.vocabulary": ["Vocabulary"],
    "transforms.activate": ["Activate"],
    "transforms.cat": ["Cat"],
    "transforms.chunk.transform": ["Chunk"],
    "transforms.ctc.align": ["CtcAlign"],
    "transforms.ctc.decode": ["CtcDecode"],
    "transforms.ctc.loss": ["CtcLoss"],
    "transforms.dequantize": ["Dequantize"],
    "transforms.enumerate": ["Enumerate"],
    "transforms.expressions.eval": ["Eval"],
    "transforms.infer.transform": ["Infer"],
    "transforms.inspect": ["Inspect"],
    "transforms.overlap.transform": ["Overlap"],
    "transforms.pack.pack": ["Pack"],
    "transforms.pad": ["Pad", "Unpad"],
    "transforms.quantize": ["Quantize"],
    "transforms.report": ["Report"],
    "transforms.pack.unpack": ["Unpack"],
    "transforms.tokenize": ["Tokenize"],
    "transforms.wer.transform": ["Wer"],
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
