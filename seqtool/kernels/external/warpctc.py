"""CTC loss and gradient by warp-ctc, with the checks that it leaves out.

Each call gives it one sequence, in float64. Its float32 recursion drifts on long sequences, and its
float64 one is safe on threads only where a call has no second sequence to share a workspace with.
"""

from typing import Any

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import SeqtoolError
from seqtool.kernels import reference
from seqtool.kernels.contract import CtcBatch, CtcStatus, Kernel
from seqtool.kernels.external.loader import Library, once, open_library

_VERSION = 2
_NAMES = ("libwarpctc.so", "libwarpctc.dylib")
# cffi cannot pass a union by value, so the options' second field is an integer of its size.
_DECLARATIONS = """
typedef struct { int location; uintptr_t threads; int blank; } Options;
int get_warpctc_version(void);
const char *ctcGetStatusString(int status);
int get_workspace_size_double(const int *labels, const int *frames, int classes, int sequences,
    Options, size_t *bytes);
int compute_ctc_loss_double(const double *logits, double *gradient, const int *ids,
    const int *labels, const int *frames, int classes, int sequences, double *loss,
    void *workspace, Options);
"""
_ON_CPU = 0

# warp-ctc raises every probability to at least exp(-_FLOOR_COST).
_FLOOR_COST = -float(np.log(np.finfo(np.float64).tiny))
# Paths that are exp(_MARGIN) times less likely than the rest do not show in a float64.
_MARGIN = 37
# warp-ctc indexes its tables with C ints.
_MOST_CELLS = np.iinfo(np.intc).max
# How far from 0 a frame's gradient may sum: a tenth of the documented tolerance.
_MOST_DRIFT = 1e-6


@once
def _library() -> Library:
    library = open_library("warp-ctc", "SEQTOOL_WARPCTC_LIB", _NAMES, _DECLARATIONS)
    library.require("get_warpctc_version", title="warp-ctc")
    if (version := library.functions.get_warpctc_version()) != _VERSION:
        raise SeqtoolError(
            f"{library.path} is warp-ctc {version}, and only version {_VERSION} is supported"
        )
    library.require("get_workspace_size_double", "compute_ctc_loss_double", title="warp-ctc")
    return library


def _call(name: str, *arguments: Any) -> None:
    ffi, functions, _ = _library()
    if status := getattr(functions, name)(*arguments):
        cause = ffi.string(functions.ctcGetStatusString(status)).decode()
        raise SeqtoolError(f"warp-ctc's {name} failed: {cause}")


def _compute(logits: Array, labels: Array, blank: int, gradient: Array | None) -> float:
    ffi = _library().ffi
    sizes = [len(labels)], [len(logits)], logits.shape[1], 1
    options = _ON_CPU, 1, blank
    workspace_bytes, loss = ffi.new("size_t *"), ffi.new("double *")
    _call("get_workspace_size_double", *sizes, options, workspace_bytes)
    _call(
        "compute_ctc_loss_double",
        ffi.from_buffer("double[]", logits),
        ffi.NULL if gradient is None else ffi.from_buffer("double[]", gradient),
        ffi.new("int[]", [*labels.tolist(), 0]),  # Never empty, since it refuses a null pointer.
        *sizes,
        loss,
        ffi.from_buffer(np.empty(workspace_bytes[0], np.uint8)),
        options,
    )
    return float(loss[0])


def _floor_matters(logits: Array, classes: Array, loss: float) -> bool:
    """Whether warp-ctc's floor on the probabilities of these classes could change the loss."""
    if loss + np.log(logits.size) + _MARGIN < _FLOOR_COST:
        return False
    # A frame's softmax denominator adds at most the log of its width to a cost.
    costs = logits.max(1) - logits[:, classes].min(1) + np.log(logits.shape[1])
    return bool(costs.max() >= _FLOOR_COST)


def _row(logits: Array, labels: Array, blank: int, gradient: Array | None) -> float | None:
    """The loss, or None where warp-ctc cannot be trusted. `gradient` comes as float64 zeros."""
    # warp-ctc would score an impossible alignment 0, and an empty one inf.
    if len(logits) < len(labels) + np.count_nonzero(labels[1:] == labels[:-1]):
        return np.inf
    if len(logits) == 0:
        return 0.0
    if len(logits) * max(logits.shape[1], 2 * len(labels) + 1) > _MOST_CELLS:
        return None
    logits = logits.astype(np.float64, copy=False)
    loss = _compute(logits, labels, blank, gradient)
    if not np.isfinite(loss) or _floor_matters(logits, np.union1d(labels, [blank]), loss):
        return None
    # A frame's true gradient sums to 0. This one does not after drift, nor where a class is
    # certain: warp-ctc takes the log of its share, exactly 0, to mean that it has none.
    if gradient is not None and not (abs(gradient.sum(1)) <= _MOST_DRIFT).all():
        return None
    return max(0.0, loss)


@np.errstate(over="ignore", invalid="ignore")
def ctc_grad(loss: Array, status: Array, gradient: Array | None, batch: CtcBatch) -> None:
    for i, frames, labels in reference.good_rows(status, batch):
        logits = batch.logits[frames]
        part = None if gradient is None else np.zeros(logits.shape)
        result = _row(logits, batch.labels[labels], batch.blank, part)
        if result is None:
            status[i] = CtcStatus.OUT_OF_RANGE
            continue
        loss[i] = result
        if gradient is not None:
            gradient[frames] = part


def ctc_loss(loss: Array, status: Array, batch: CtcBatch) -> None:
    ctc_grad(loss, status, None, batch)


def why_unusable(optional_last: bool = False, **settings: object) -> str | None:
    _library()
    return "it cannot leave out a last label" if optional_last else None


def load(kernel: str, **settings: object) -> Kernel:
    return ctc_grad if kernel == "ctc_grad" else ctc_loss
