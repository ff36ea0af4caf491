"""Sliding windows, activations and CTC on ragged sequences.

Names are imported on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqtool.errors import BadRowsError, DataError, SeqtoolError, UsageError
    from seqtool.formats.vocabulary import read_vocabulary
    from seqtool.ops.activate import activate
    from seqtool.ops.ctc_align import Alignment, ctc_align
    from seqtool.ops.ctc_decode import ctc_decode
    from seqtool.ops.ctc_loss import ctc_loss, ctc_loss_and_grad
    from seqtool.ops.dense import pad, unpad
    from seqtool.ops.enumerate import enumerate_windows
    from seqtool.ops.evaluate import evaluate
    from seqtool.ops.quantize import dequantize, quantize
    from seqtool.ragged import Ragged
    from seqtool.text.vocabulary import Vocabulary

__version__ = "0.1.0"

_HOMES = {
    "Alignment": "ops.ctc_align",
    "BadRowsError": "errors",
    "DataError": "errors",
    "Ragged": "ragged",
    "SeqtoolError": "errors",
    "UsageError": "errors",
    "Vocabulary": "text.vocabulary",
    "activate": "ops.activate",
    "ctc_align": "ops.ctc_align",
    "ctc_decode": "ops.ctc_decode",
    "ctc_loss": "ops.ctc_loss",
    "ctc_loss_and_grad": "ops.ctc_loss",
    "dequantize": "ops.quantize",
    "enumerate_windows": "ops.enumerate",
    "evaluate": "ops.evaluate",
    "pad": "ops.dense",
    "quantize": "ops.quantize",
    "read_vocabulary": "formats.vocabulary",
    "unpad": "ops.dense",
}

__all__ = [
    "Alignment",
    "BadRowsError",
    "DataError",
    "Ragged",
    "SeqtoolError",
    "UsageError",
    "Vocabulary",
    "activate",
    "ctc_align",
    "ctc_decode",
    "ctc_loss",
    "ctc_loss_and_grad",
    "dequantize",
    "enumerate_windows",
    "evaluate",
    "pad",
    "quantize",
    "read_vocabulary",
    "unpad",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqtool' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"seqtool.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
