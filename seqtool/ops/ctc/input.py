"""Checks the input of the CTC operations, and explains what is wrong with a bad row."""

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, on_device, owners, to_host
from seqtool.errors import DataError, Fault, UsageError, check_choice, plural, refuse_rows
from seqtool.kernels.contract import CtcBatch, CtcStatus, are_distributions
from seqtool.ops.dispatch import as_float, whole_number
from seqtool.ragged import Ragged

FRAME_KINDS = ("logits", "probs")
_IF_PADDING = "if it is padding, leave it out", "if it is padding, give `lengths=`"


def frames_needed(labels: Array) -> int:
    """Counts one frame per label, plus one for the blank between each two equal neighbours."""
    return len(labels) + int((labels[1:] == labels[:-1]).sum())


def _log_of_probabilities(probs: Ragged) -> Array:
    values = probs.values.astype(np.float64)
    frames = np.flatnonzero(~to_host(are_distributions(values)))

    def cause(row: int) -> Fault:
        at = frames[np.searchsorted(frames, probs.offsets[row])]
        frame = to_host(values[at])
        fault = (
            f"frame {at - probs.offsets[row]} is not probabilities: its values run from "
            f"{frame.min():.4g} to {frame.max():.4g} and sum to {frame.sum():.4g}"
        )
        if frame.min() == frame.max():
            return Fault(fault, *_IF_PADDING)
        if frame.min() < 0:
            remedy = "logits and log-probabilities take `{}='logits'`"
            return Fault(fault, remedy.format("scores"), remedy.format("from_"))
        return Fault(fault, "if they are weights, divide each frame by its sum")

    refuse_rows(np.unique(owners(probs.offsets, frames)), cause, "logits")
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.maximum(values, 0)), like=values)


def _frame_matrix(logits: Ragged, frame_kind: str | None, keep_float16: bool) -> Array:
    """The logits as floats of shape [frames, classes]."""
    if frame_kind is not None:
        check_choice("scores", frame_kind, FRAME_KINDS)
    values = logits.values
    if values.ndim != 2:
        if len(values):
            raise DataError(f"logits must be of shape [frames, classes], not {values.shape}")
        return as_float(values.reshape(0, 0))
    if values.shape[1] == 0:
        refuse_rows(np.flatnonzero(logits.lengths), lambda _: "its frames are empty", "logits")
    if frame_kind == "probs":
        return _log_of_probabilities(logits)
    return values if keep_float16 and values.dtype == np.float16 else as_float(values)


def blank_class(blank: int, classes: int) -> int:
    blank = whole_number(blank, "blank")
    if classes == 0:
        return max(-1, min(blank, 1 << 62))
    if not -classes <= blank < classes:
        raise UsageError(f"blank {blank} is not one of the {classes} classes")
    return blank % classes


def ctc_batch(
    logits: Ragged,
    labels: Ragged,
    blank: int,
    frame_kind: str | None,
    optional_last: bool,
    keep_float16: bool = False,
) -> CtcBatch:
    if len(logits) != len(labels):
        raise DataError(f"{plural(len(logits), 'logit sequence')}, but {len(labels)} of labels")
    ids = labels.values
    if ids.shape[1:] not in ((), (1,)) or (ids.dtype.kind == "f" and ids.size):
        raise DataError(f"labels must be one integer per step, not {ids.dtype} {ids.shape}")
    if ids.dtype != np.int32 or not on_device(ids):
        ids = ids.astype(np.int64, copy=False)
    matrix = _frame_matrix(logits, frame_kind, keep_float16)
    return CtcBatch(
        matrix,
        logits.offsets,
        ids.ravel(),
        labels.offsets,
        blank_class(blank, matrix.shape[1]),
        refuse_probabilities=frame_kind is None,
        optional_last=optional_last,
    )


def lattice_work(batch: CtcBatch) -> Offsets:
    frames, labels = (x[1:] - x[:-1] for x in (batch.frame_offsets, batch.label_offsets))
    return offsets_of(frames * (batch.logits.shape[1] + 2 * labels + 32))


def _label_fault(labels: Array, classes: int, blank: int) -> Fault:
    bad = (labels < 0) | (labels == blank) | (labels >= (classes or 2.0**63))
    at = int(bad.argmax())
    label = f"label {labels[at]} at position {at}"
    for_arrays = "if it is padding, the sequence's length must leave it out"
    for_tables = f"if it is padding, give `label_pad={labels[at]}`"
    if labels[at] < 0:
        return Fault(f"{label} is negative", for_arrays, for_tables)
    if labels[at] == blank:
        other = "if the model's blank is another class, give `blank=`, and "
        return Fault(f"{label} is the blank", other + for_arrays, other + for_tables)
    return Fault(f"{label} is out of range: the logits have {classes} classes")


def _logit_fault(frames: Array) -> Fault:
    peaks = frames.max(1)
    at = int((~np.isfinite(peaks)).argmax())
    if peaks[at] == -np.inf:
        return Fault(f"frame {at} is all -inf", *_IF_PADDING)
    held = "+inf" if peaks[at] == np.inf else "NaN"
    return Fault(f"frame {at} holds {held}, which is not a logit")


def refuse_bad_status(status: Array, batch: CtcBatch, labels: Ragged) -> None:
    """Raises for the bad labels or for the bad logits, whichever the first failure is in."""
    if not np.count_nonzero(status):  # Faster than `any`.
        return
    bad_labels = status == CtcStatus.BAD_LABEL
    if bad_labels[(status != 0).argmax()]:
        classes = batch.logits.shape[1]
        refuse_rows(
            np.flatnonzero(bad_labels),
            lambda row: _label_fault(to_host(labels[row]).ravel(), classes, batch.blank),
            "labels",
        )

    def cause(row: int) -> Fault:
        if status[row] == CtcStatus.PROBABILITIES:
            remedy = "say which with `{0}='probs'` or `{0}='logits'`"
            reason = "the values look like probabilities, not logits"
            return Fault(reason, remedy.format("scores"), remedy.format("from_"))
        if status[row] == CtcStatus.OUT_OF_RANGE:
            return Fault("this provider cannot compute it exactly", "leave out `kernel=`")
        return _logit_fault(to_host(batch.logits[slice(*batch.frame_offsets[row : row + 2])]))

    refuse_rows(np.flatnonzero((status != 0) & ~bad_labels), cause, "logits")
