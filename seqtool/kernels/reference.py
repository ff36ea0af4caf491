"""Every kernel in plain NumPy: the definition that the other providers are held to."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.kernels import window_hash
from seqtool.kernels.contract import (
    KERNELS,
    MASKED_LOG_PATHS,
    WILDCARD,
    CtcBatch,
    CtcStatus,
    Kernel,
    Provider,
    ScriptBatch,
    Windows,
    are_distributions,
)
from seqtool.kernels.graph import DEFAULT_ALPHAS, FUNCTIONS, OPERATORS, Backend, Node
from seqtool.kernels.reference_script import ScriptLattice


def vmul(out: Array, x: Array, y: Array) -> None:
    out[:] = x * y


def vadd(out: Array, x: Array, y: Array) -> None:
    out[:] = x + y


def vaddrelu(out: Array, x: Array, y: Array) -> None:
    vrelu(out, x + y)


def vsub(out: Array, x: Array, y: Array) -> None:
    out[:] = x - y


def vdiv(out: Array, x: Array, y: Array) -> None:
    out[:] = x / y


def vmaximum(out: Array, x: Array, y: Array) -> None:
    out[:] = np.where((y > x) | np.isnan(y), y, x)


def vminimum(out: Array, x: Array, y: Array) -> None:
    out[:] = np.where((y < x) | np.isnan(y), y, x)


def vclip(out: Array, x: Array, low: float, high: float) -> None:
    """The bounds are not NaN."""
    vmaximum(out, x, np.full_like(x, low))
    vminimum(out, out, np.full_like(x, high))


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


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x), dtype=np.float64)
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def vsigmoid(out: Array, x: Array) -> None:
    out[:] = _sigmoid(x)


def _gated(x: Array, gate: Array) -> Array:
    """x * gate, with the limit 0 at -inf."""
    return np.where(gate == 0, 0, x * gate)


def vgelu(out: Array, x: Array) -> None:
    out[:] = _gated(x, np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]))


def vgelu_tanh(out: Array, x: Array) -> None:
    # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision on the negative tail.
    cubic = x + 0.044715 * x.astype(np.float64) ** 3
    out[:] = _gated(x, _sigmoid(2 * math.sqrt(2 / math.pi) * cubic))


def vsilu(out: Array, x: Array) -> None:
    out[:] = _gated(x, _sigmoid(x))


def vsoftplus(out: Array, x: Array) -> None:
    out[:] = np.logaddexp(0, x, dtype=np.float64)


def vlog_sigmoid(out: Array, x: Array) -> None:
    out[:] = -np.logaddexp(0, -x, dtype=np.float64)


def vleaky_relu(out: Array, x: Array, alpha: float | Array) -> None:
    out[:] = np.where(x < 0, _gated(x, np.asarray(alpha, x.dtype)), x)


def velu(out: Array, x: Array, alpha: float | Array) -> None:
    out[:] = np.where(x < 0, np.asarray(alpha, x.dtype) * np.expm1(x, dtype=np.float64), x)


def vtanh(out: Array, x: Array) -> None:
    out[:] = np.tanh(x, dtype=np.float64)


def vlog(out: Array, x: Array) -> None:
    out[:] = np.log(x, dtype=np.float64)


def vabs(out: Array, x: Array) -> None:
    out[:] = np.abs(x)


def vsqrt(out: Array, x: Array) -> None:
    out[:] = np.sqrt(x)


def _apply(inputs: tuple[Array, ...], node: Node, *operands: Array) -> Array:
    out = np.empty_like(inputs[0])
    globals()[f"v{node.op}"](out, *operands)
    return out


_GRAPH_BACKEND: Backend[Array] = Backend(
    {
        "input": lambda inputs, node: inputs[int(node.number)],
        "constant": lambda inputs, node: np.full_like(inputs[0], node.number),
        **dict.fromkeys((*FUNCTIONS, *OPERATORS, *DEFAULT_ALPHAS), _apply),
    }
)


def run_graph(graph: Node, out: Array, *inputs: Array) -> None:
    """All arrays are flat, and of one length and dtype. The graph uses every input."""
    out[:] = _GRAPH_BACKEND.convert(graph, inputs)


def log_sum_exp(out: Array, x: Array, offsets: Offsets) -> None:
    """`out` is float64 [segments, 2], on the host: each segment's peak, and the log of its sum of
    exp(x - peak). Where that is NaN, as softmax is, or the segment is empty, any peak will do."""
    for i, (start, end) in enumerate(pairwise(offsets)):
        peak = x[start:end].max(initial=-np.inf)
        out[i] = peak, np.log(np.exp(x[start:end].astype(np.float64) - peak).sum())


def entropy(out: Array, x: Array, offsets: Offsets) -> None:
    """Like `log_sum_exp`, but the second number is the entropy of the segment's softmax."""
    log_sum_exp(out, x, offsets)
    for i, (start, end) in enumerate(pairwise(offsets)):
        surprise = out[i, 1] - (x[start:end] - out[i, 0])
        out[i, 1] = _gated(surprise, np.exp(-surprise)).sum() if start < end else np.nan


def reduce_sum(out: Array, x: Array, offsets: Offsets) -> None:
    """`x` is [steps, channels]. `out` is float64 [sequences, channels], on the host."""
    for i, (start, end) in enumerate(pairwise(offsets)):
        out[i] = x[start:end].sum(0, dtype=np.float64)


def reduce_max(out: Array, x: Array, offsets: Offsets) -> None:
    """Takes the same arrays as `reduce_sum`. Any NaN makes the maximum NaN."""
    for i, (start, end) in enumerate(pairwise(offsets)):
        out[i] = x[start:end].max(0, initial=-np.inf)


def reduce_min(out: Array, x: Array, offsets: Offsets) -> None:
    for i, (start, end) in enumerate(pairwise(offsets)):
        out[i] = x[start:end].min(0, initial=np.inf)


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


def _window_starts(windows: Windows) -> Iterator[tuple[slice, slice, Array]]:
    """Each sequence's steps, its windows, and the steps within it at which those start."""
    bounds = zip(pairwise(windows.offsets), pairwise(windows.out_offsets), strict=True)
    for (start, end), (first, last) in bounds:
        starts = windows.first + windows.stride * np.arange(last - first)
        yield slice(start, end), slice(first, last), starts


def enumerate_windows(out: Array, values: Array, windows: Windows, pad: int) -> None:
    """`out` is [N, win]. Outside its sequence a window holds `pad`."""
    padding = np.full(windows.win, pad, values.dtype)
    for steps, out_rows, starts in _window_starts(windows):
        padded = np.concatenate([padding, values[steps], padding])
        out[out_rows] = np.lib.stride_tricks.sliding_window_view(padded, windows.win)[
            windows.win + starts
        ]


def hash_windows(
    out: Array, values: Array, windows: Windows, is_signed: bool, buckets: int
) -> None:
    """Hashes full windows into `out` (uint64), modulo `buckets` unless that is 0."""
    prime, base = window_hash.PRIME, window_hash.BASE
    top = pow(base, windows.win, prime)
    for steps, out_rows, starts in _window_starts(windows):
        tokens = values[steps].view(f"i{values.itemsize}") if is_signed else values[steps]
        prefixes = [0]
        for token in tokens.tolist():
            high, low = divmod(token % 2**64, 2**32)
            prefixes.append((prefixes[-1] * base + low + high * window_hash.HIGH_WEIGHT) % prime)
        sums = [(top + prefixes[i + windows.win] - top * prefixes[i]) % prime for i in starts]
        x = np.array(sums, np.uint64)
        x = (x ^ x >> 30) * window_hash.SCRAMBLERS[0]
        x = (x ^ x >> 27) * window_hash.SCRAMBLERS[1]
        x ^= x >> 31
        out[out_rows] = x % buckets if buckets else x


def extremes(low: Array, high: Array, x: Array, offsets: Offsets) -> None:
    """Finds each sequence's minimum and maximum per channel, counting 0 as one of its values.
    `x` is [steps, channels]; `low` and `high` are float64 [sequences, channels], on the host.
    Where a value is not finite, `high` is NaN and `low` is unspecified."""
    for i, (start, end) in enumerate(pairwise(offsets)):
        steps = np.where(np.isfinite(x[start:end]), x[start:end], np.nan)
        low[i], high[i] = steps.min(0, initial=0), steps.max(0, initial=0)


def quantize(q: Array, x: Array, offsets: Offsets, scales: Array, round_down: bool) -> None:
    """`x` is finite, and `q` one of SCALED_INTEGERS; both are [steps, channels]. `scales` is
    positive float64 [sequences, channels], on the host. Rounding to nearest takes ties to even."""
    held = np.iinfo(q.dtype)
    for scale, (start, end) in zip(scales, pairwise(offsets), strict=True):
        rounded = (np.floor if round_down else np.rint)(x[start:end] * scale)
        q[start:end] = rounded.clip(held.min, held.max)


def dequantize(x: Array, q: Array, offsets: Offsets, scales: Array) -> None:
    for scale, (start, end) in zip(scales, pairwise(offsets), strict=True):
        x[start:end] = q[start:end] / scale


def _ctc_status(logits: Array, labels: Array, batch: CtcBatch) -> CtcStatus:
    classes = logits.shape[1] or np.inf
    if ((labels < 0) | (labels >= classes) | (labels == batch.blank)).any():
        return CtcStatus.BAD_LABEL
    if not np.isfinite(logits.max(1, initial=-np.inf)).all():
        return CtcStatus.BAD_LOGIT
    if batch.refuse_probabilities and (fits := are_distributions(logits)).any():
        is_padding = (logits == logits[:, :1]).all(1) & (classes > 1)
        if (fits | is_padding).all():
            return CtcStatus.PROBABILITIES
    return CtcStatus.OK


def _states(labels: Array, blank: int) -> Array:
    """The labels, with a blank before, between and after them."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    return states


def _moves(before: Array, states: Array) -> Array:
    """The scores that enter each state from `before`, by staying, and by moving one or two."""
    padded = np.concatenate([[-np.inf, -np.inf], before])
    differs = states[2:] != states[:-2]
    may_skip = np.concatenate([[False, False], differs])[: len(states)]
    return np.stack([before, padded[1:-1], np.where(may_skip, padded[:-2], -np.inf)])


def _arrivals(before: Array, states: Array) -> Array:
    return np.asarray(np.logaddexp.reduce(_moves(before, states)))


def _ctc_row(logits: Array, labels: Array, batch: CtcBatch, gradient: Array | None) -> float:
    states = _states(labels, batch.blank)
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


def good_rows(
    status: Array, batch: CtcBatch, allow_wildcards: bool = False
) -> Iterator[tuple[int, slice, slice]]:
    """Fills `status` (int8), and gives each good sequence with its frames and its labels."""
    for i in range(len(status)):
        first = (batch.frame_offsets if batch.frame_starts is None else batch.frame_starts)[i]
        length, step = batch.frame_offsets[i + 1] - batch.frame_offsets[i], batch.frame_step
        frames = slice(first, first + length * step, step)
        labels = slice(batch.label_offsets[i], batch.label_offsets[i + 1])
        ids = batch.labels[labels]
        checked = ids[ids != WILDCARD] if allow_wildcards else ids
        status[i] = _ctc_status(batch.logits[frames], checked, batch)
        if status[i] == CtcStatus.OK:
            yield i, frames, labels


def ctc_grad(loss: Array, status: Array, gradient: Array | None, batch: CtcBatch) -> None:
    """`loss` is float64, one per sequence; `gradient` is shaped as the logits."""
    for i, frames, labels in good_rows(status, batch):
        part = None if gradient is None else gradient[frames]
        loss[i] = _ctc_row(batch.logits[frames], batch.labels[labels], batch, part)


def ctc_loss(loss: Array, status: Array, batch: CtcBatch) -> None:
    ctc_grad(loss, status, None, batch)


def _best_path(logits: Array, states: Array, optional_last: bool) -> Array | None:
    """The state at each frame. It adds logit - peak in float64, frame by frame: every provider then
    compares the same bits, and softmax's rounding cannot break a tie."""
    scores = np.where(np.arange(len(states)) == 0, 0.0, -np.inf)
    steps_back = []
    for frame in logits.astype(np.float64):
        moves = _moves(scores, states)
        steps_back.append(moves.argmax(0).astype(np.int8))  # A tie prefers staying, then one move.
        scores = moves.max(0) + (frame[states] - frame.max())
    # In a tie, the path ends without the optional label, and in the blank.
    ends = len(states) - np.array([3, 4, 1, 2] if optional_last else [1, 2])
    state = int(max(ends[ends >= 0], key=lambda end: scores[end]))
    if scores[state] == -np.inf:
        return None
    path = np.zeros(len(logits), np.int64)
    for t in reversed(range(len(logits))):
        path[t] = state
        state -= int(steps_back[t][state])
    return path


def _write_spans(spans: Array, means: Array, path: Array, log_probs: Array) -> None:
    for state in np.unique(path[path % 2 == 1]):
        start, end = np.searchsorted(path, [state, state + 1])
        spans[state // 2] = start, end
        means[state // 2] = np.exp(log_probs[start:end]).mean()


def ctc_align(score: Array, status: Array, spans: Array, means: Array, batch: CtcBatch) -> None:
    """`score` (float64) is the best path's log-probability, or -inf. For each of `batch.labels`,
    `spans` (int64, [labels, 2]) has its first frame and the one after its last, and `means`
    (float64) their mean probability. Both are 0 for a label that is on no path, or left out."""
    for i, frames, labels in good_rows(status, batch):
        logits, states = batch.logits[frames], _states(batch.labels[labels], batch.blank)
        path = _best_path(logits, states, batch.optional_last)
        score[i], spans[labels], means[labels] = -np.inf, 0, 0
        if path is not None:
            log_probs = _log_softmax(logits)[np.arange(len(path)), states[path]]
            score[i] = log_probs.sum()
            _write_spans(spans[labels], means[labels], path, log_probs)


def ctc_script(
    score: Array,
    gap: Array,
    status: Array,
    spans: Array,
    means: Array,
    lost: Array,
    is_unscripted: Array,
    batch: ScriptBatch,
) -> None:
    """Like `ctc_align`, for a script; `reference_script.py` has the lattice.

    `gap` (float64) is how far the path lies below the frames' peaks, and like `score` includes all
    costs. For each frame, `lost` (float64) is what its state loses against the peak, and
    `is_unscripted` (bool) whether an aside took it as speech.
    """
    for i, frames, labels in good_rows(status, batch.rows, allow_wildcards=True):
        logits = batch.rows.logits[frames]
        path, taken, is_unscripted[frames], best = ScriptLattice(batch, i).best_path(logits)
        log_peaks = _log_softmax(logits).max(1, initial=-np.inf)
        score[i], gap[i], lost[frames] = best + log_peaks.sum(), 0 - best, 0 - taken
        spans[labels], means[labels] = 0, 0
        for label in np.unique(path[path >= 0]):
            [own] = np.nonzero(path == label)
            spans[labels][label] = own[0], own[-1] + 1
            means[labels][label] = np.exp(taken + log_peaks)[own].mean()


def ctc_argmax(best: Array, status: Array, batch: CtcBatch) -> None:
    """`best` (int64) is each frame's first highest class. The batch's label sequences are empty."""
    for _, frames, _ in good_rows(status, batch):
        if frames.start < frames.stop:
            best[frames] = batch.logits[frames].argmax(1)


def _load(
    kernel: str, dtype: str, index: int, graph: Node | None = None, **settings: object
) -> Kernel:
    if graph is not None:
        return np.errstate(all="ignore")(partial(run_graph, graph))
    function: Kernel = enumerate_windows if kernel == "enumerate" else globals()[kernel]
    return np.errstate(all="ignore")(function)


PROVIDERS = [Provider("reference", "cpu", KERNELS, _load)]
