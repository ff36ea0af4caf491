"""Sliding windows, activations and CTC on ragged sequences.

Names are imported on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqtool.errors import BadRowsError, DataError, SeqtoolError, UsageError
    from seqtool.ops.activate import activate
    from seqtool.ops.ctc_loss import ctc_loss, ctc_loss_and_grad
    from seqtool.ops.enumerate import enumerate_windows
    from seqtool.ragged import Ragged

_HOMES = {
    "BadRowsError": "errors",
    "DataError": "errors",
    "Ragged": "ragged",
    "SeqtoolError": "errors",
    "UsageError": "errors",
    "activate": "ops.activate",
    "ctc_loss": "ops.ctc_loss",
    "ctc_loss_and_grad": "ops.ctc_loss",
    "enumerate_windows": "ops.enumerate",
}

__all__ = [
    "BadRowsError",
    "DataError",
    "Ragged",
    "SeqtoolError",
    "UsageError",
    "activate",
    "ctc_loss",
    "ctc_loss_and_grad",
    "enumerate_windows",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqtool' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"seqtool.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
