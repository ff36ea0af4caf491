"""Every kernel in plain NumPy: the definition that the other providers are held to."""

from itertools import pairwise

import numpy as np

from seqtool.kernels.contract import (
    KERNELS,
    MASKED_LOG_PATHS,
    CtcBatch,
    CtcStatus,
    Kernel,
    Provider,
)
from seqtool.ragged import Array, Offsets


def vmul(out: Array, x: Array, y: Array) -> None:
    out[:] = x * y


def vadd(out: Array, x: Array, y: Array) -> None:
    out[:] = x + y


def vaddrelu(out: Array, x: Array, y: Array) -> None:
    vrelu(out, x + y)


def vsub(out: Array, x: Array, y: Array) -> None:
    out[:] = x - y


def vscal(out: Array, x: Array, factor: float) -> None:
    out[:] = x * x.dtype.type(factor)


def vaddbias(out: Array, x: Array, bias: float) -> None:
    out[:] = x + x.dtype.type(bias)


def vrelu(out: Array, x: Array) -> None:
    out[:] = np.where(x < 0, 0, x)


def videntity(out: Array, x: Array) -> None:
    out[:] = x


def vexp(out: Array, x: Array) -> None:
    out[:] = np.exp(x, dtype=np.float64)


def vsigmoid(out: Array, x: Array) -> None:
    small = np.exp(-np.abs(x), dtype=np.float64)
    out[:] = np.where(x < 0, small, 1) / (1 + small)


def vtanh(out: Array, x: Array) -> None:
    out[:] = np.tanh(x, dtype=np.float64)


def _log_softmax(x: Array) -> Array:
    """Over the last axis, in float64. NaN where a value is NaN or +inf, or all are -inf."""
    shifted = x.astype(np.float64) - x.max(-1, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def softmax(out: Array, x: Array, offsets: Offsets) -> None:
    for start, end in pairwise(offsets):
        out[start:end] = np.exp(_log_softmax(x[start:end]))


def log_softmax(out: Array, x: Array, offsets: Offsets) -> None:
    for start, end in pairwise(offsets):
        out[start:end] = _log_softmax(x[start:end])


def enumerate_windows(
    out: Array, values: Array, offsets: Offsets, out_offsets: Offsets, pad: int
) -> None:
    """Sequence i gets its first out_offsets[i + 1] - out_offsets[i] windows; `out` is [N, win]."""
    win = out.shape[1]
    for (start, end), (first, last) in zip(pairwise(offsets), pairwise(out_offsets), strict=True):
        padded = np.concatenate([values[start:end], np.full(win, pad, values.dtype)])
        out[first:last] = np.lib.stride_tricks.sliding_window_view(padded, win)[: last - first]


def _ctc_status(logits: Array, labels: Array, batch: CtcBatch) -> CtcStatus:
    classes = logits.shape[1] or np.inf
    if ((labels < 0) | (labels >= classes) | (labels == batch.blank)).any():
        return CtcStatus.BAD_LABEL
    if not np.isfinite(logits.max(1, initial=-np.inf)).all():
        return CtcStatus.BAD_LOGIT
    in_range = len(logits) and ((logits >= 0) & (logits <= 1)).all()
    sums_to_one = (abs(logits.sum(1, dtype=np.float64) - 1) <= 0.05).all()
    if batch.refuse_probabilities and in_range and sums_to_one:
        return CtcStatus.PROBABILITIES
    return CtcStatus.OK


def _arrivals(before: Array, states: Array) -> Array:
    """The log-probability of entering each state from `before`: staying, or moving one or two."""
    padded = np.concatenate([[-np.inf, -np.inf], before])
    may_skip = np.concatenate([[False, False], states[2:] != states[:-2]])[: len(states)]
    skipping = np.where(may_skip, padded[:-2], -np.inf)
    return np.asarray(np.logaddexp(np.logaddexp(before, padded[1:-1]), skipping))


def _ctc_row(logits: Array, labels: Array, batch: CtcBatch, gradient: Array | None) -> float:
    # The states are the labels with a blank before, between and after them.
    states = np.full(2 * len(labels) + 1, batch.blank)
    states[1::2] = labels
    final = np.arange(len(states)) >= len(states) - (4 if batch.optional_last else 2)
    log_probs = _log_softmax(logits)

    alpha = np.where(np.arange(len(states)) == 0, 0.0, -np.inf)
    alphas = []
    for frame in log_probs:
        alpha = _arrivals(alpha, states) + frame[states]
        if gradient is not None:
            alphas.append(alpha)
    log_paths = float(np.logaddexp.reduce(alpha[final]))

    if gradient is not None:
        gradient[:] = 0
        if log_paths - log_probs.max(1, initial=-np.inf).sum() > MASKED_LOG_PATHS:
            beta = np.where(final, 0.0, -np.inf)
            for t in reversed(range(len(logits))):
                shares = np.exp(alphas[t] + beta - log_paths)
                gradient[t] = np.exp(log_probs[t]) - np.bincount(states, shares, logits.shape[1])
                beta = _arrivals((beta + log_probs[t, states])[::-1], states[::-1])[::-1]
    return max(0.0, -log_paths)


def ctc_grad(loss: Array, status: Array, gradient: Array | None, batch: CtcBatch) -> None:
    """`loss` is float64 and `status` int8, one a sequence; `gradient` is shaped as the logits."""
    for i in range(len(loss)):
        frames = slice(*batch.frame_offsets[i : i + 2])
        labels = batch.labels[slice(*batch.label_offsets[i : i + 2])]
        status[i] = _ctc_status(batch.logits[frames], labels, batch)
        if status[i] == CtcStatus.OK:
            part = None if gradient is None else gradient[frames]
            loss[i] = _ctc_row(batch.logits[frames], labels, batch, part)


def ctc_loss(loss: Array, status: Array, batch: CtcBatch) -> None:
    ctc_grad(loss, status, None, batch)


def _load(kernel: str, dtype: str, index: int) -> Kernel:
    function: Kernel = enumerate_windows if kernel == "enumerate" else globals()[kernel]
    return np.errstate(all="ignore")(function)


PROVIDERS = [Provider("reference", "cpu", KERNELS, _load)]
