"""PyTorch's `ctc_loss` and `CTCLoss`, on seqtool's kernels. No other module imports PyTorch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqtool.arrays import as_array, device_of, offsets_of
from seqtool.errors import BadRowsError, DataError, UsageError
from seqtool.kernels.contract import CtcStatus
from seqtool.ops.ctc.input import ctc_batch, refuse_bad_status
from seqtool.ops.ctc.loss import run_ctc
from seqtool.ops.dense import checked_lengths
from seqtool.ops.dispatch import target_for
from seqtool.ragged import Ragged

__all__ = ["CTCLoss", "ctc_loss"]


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """A replacement for `torch.nn.functional.ctc_loss`, with the same arguments.

    `log_probs` is [T, N, C] or [T, C], and `targets` is [N, S] or concatenated. `input_lengths` and
    `target_lengths` give each sequence's number of frames and labels. `reduction` is "none", "mean"
    or "sum", and `zero_infinity` replaces an infinite loss by 0.

    Unlike PyTorch's, it applies log-softmax itself, refuses probabilities and targets that are the
    blank or out of range, and gives a sequence that cannot be aligned a gradient of zeros.
    """
    if reduction not in ("none", "mean", "sum"):
        raise UsageError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    if log_probs.ndim not in (2, 3) or not log_probs.is_floating_point() or not log_probs.numel():
        raise DataError(
            "log_probs must be floats of shape [T, N, C] or [T, C], and not empty, "
            f"not {log_probs.dtype} {tuple(log_probs.shape)}"
        )
    batch = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    # Half precision is widened, as autocast does for PyTorch's ctc_loss.
    batch = batch if batch.dtype == torch.float64 else batch.float()
    frame_counts, label_counts = _flat_tensor(input_lengths), _flat_tensor(target_lengths)
    with_gradient = torch.is_grad_enabled() and log_probs.requires_grad
    loss, _ = _Differentiable.apply(
        batch, targets, frame_counts, label_counts, blank, with_gradient
    )
    if zero_infinity:
        loss = loss.masked_fill(loss == math.inf, 0)
    if reduction == "mean":
        return (loss / label_counts.to(loss.device).clamp(min=1)).mean()
    if reduction == "sum":
        return loss.sum()
    return loss if log_probs.ndim == 3 else loss.squeeze(0)


class CTCLoss(torch.nn.CTCLoss):  # type: ignore[misc]
    """`torch.nn.CTCLoss`, computed by `ctc_loss`."""

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sequence[int],
        target_lengths: Tensor | Sequence[int],
    ) -> Tensor:
        settings = self.blank, self.reduction, self.zero_infinity
        return ctc_loss(log_probs, targets, input_lengths, target_lengths, *settings)


def _flat_tensor(lengths: Tensor | Sequence[int]) -> Tensor:
    # With `as_tensor`, torch.compile would compile again for each list's values.
    return (lengths if isinstance(lengths, Tensor) else torch.tensor(lengths)).reshape(-1)


def _labels(targets: Tensor, target_lengths: Tensor, rows: int) -> Ragged:
    if targets.ndim not in (1, 2) or (targets.ndim == 2 and len(targets) != rows):
        raise DataError(
            f"targets must be of shape [{rows}, S], or concatenated, not {tuple(targets.shape)}"
        )
    lengths = checked_lengths(
        target_lengths.cpu(), rows, targets.shape[-1], "target_lengths", "targets"
    )
    ids = as_array(targets.cpu())
    if ids.ndim == 2:
        ids = ids[np.arange(ids.shape[1]) < lengths[:, None]]
    if len(ids) != lengths.sum():
        raise DataError(f"target_lengths sum to {lengths.sum()}, but there are {len(ids)} targets")
    if ids.dtype.kind == "f" and not ((abs(ids) < np.float64(2**63)) & (ids == ids.round())).all():
        raise DataError("targets must be whole numbers")
    return Ragged(ids.astype(np.int64), offsets_of(lengths))


@contextmanager
def _on_current_stream(tensor: Tensor) -> Iterator[None]:
    """Puts CuPy's work on the tensor's GPU, in the queue that PyTorch is using there."""
    if not tensor.is_cuda:
        yield
        return
    with device_of(as_array(tensor)):
        import cupy

        with cupy.cuda.Stream.from_external(torch.cuda.current_stream(tensor.device)):
            yield


# NumPy asks for huge pages and PyTorch does not, so its large new arrays fill four times as fast.
def _empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    if like.is_cuda:
        return like.new_empty(shape)
    return torch.from_numpy(np.empty(shape, as_array(like).dtype))


def _for_copying(tensor: Tensor) -> Any:
    return tensor if tensor.is_cuda else as_array(tensor)


def _loss_and_gradient(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    with_gradient: bool,
) -> tuple[Tensor, Tensor]:
    """Each sequence's loss, and its padded gradient, which is empty unless it is asked for."""
    steps, count, classes = log_probs.shape
    labels = _labels(targets, target_lengths, count)
    lengths = checked_lengths(input_lengths.cpu(), count, steps, "input_lengths", "log_probs")
    rows, times = np.nonzero(np.arange(steps) < lengths[:, None])
    frames = torch.as_tensor(_for_copying(log_probs)[times, rows])
    unpadded = _empty(frames.shape if with_gradient else (0, classes), frames)
    with _on_current_stream(frames):
        logits = Ragged(frames, offsets_of(lengths))
        device = "cuda" if frames.is_cuda else "cpu"
        target = target_for(device, None, torch.get_num_threads(), logits)
        batch = ctc_batch(logits, labels, blank, None, optional_last=False)
        out = as_array(unpadded) if with_gradient else None
        losses, status = run_ctc(batch, target, out)
        if np.count_nonzero(status) and (status == CtcStatus.PROBABILITIES).any():
            # One short sequence may look so by chance, and must not end a training run.
            if not (status[lengths > 0] == CtcStatus.OK).any():
                raise DataError("log_probs holds probabilities", "pass their log, or the logits")
            losses, status = run_ctc(batch._replace(refuse_probabilities=False), target, out)
        loss = torch.from_dlpack(losses).to(log_probs.dtype, copy=True)
    try:
        refuse_bad_status(np.where(status == CtcStatus.BAD_LABEL, status, 0), batch, labels)
    except BadRowsError as error:
        raise error.renumbered(error.rows, "targets") from None
    # As in PyTorch, NaN and +inf give NaN, so that a GradScaler can skip the step.
    # The only other fault is a frame that is all -inf, which no path can cross.
    for row in np.flatnonzero(status):
        span = slice(*logits.offsets[row : row + 2])
        overflowed = not (frames[span] < math.inf).all()
        loss[row] = math.nan if overflowed else math.inf
        unpadded[span] = math.nan if overflowed else 0
    if not with_gradient:
        return loss, log_probs.new_empty(0)
    gradient = _empty(log_probs.shape, frames).zero_()
    _for_copying(gradient)[times, rows] = _for_copying(unpadded)
    return loss, gradient


# As an operator it is opaque to torch.compile. It waits for the GPU, so no CUDA graph can hold it.
_operator = torch.library.custom_op(
    "seqtool::ctc_loss", _loss_and_gradient, mutates_args=(), tags=[torch.Tag.cudagraph_unsafe]
)


@_operator.register_fake  # type: ignore[untyped-decorator]
def _shapes(log_probs: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    with_gradient = rest[-1]
    gradient = log_probs.new_empty(log_probs.shape if with_gradient else 0)
    return log_probs.new_empty(log_probs.shape[1]), gradient


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """An operator's own autograd would fail under torch.func, and drop forward-mode tangents."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        log_probs: Tensor,
        targets: Tensor,
        frames: Tensor,
        labels: Tensor,
        blank: int,
        with_gradient: bool,
    ) -> Any:
        return _operator(log_probs, targets, frames, labels, blank, with_gradient)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[1])

    @staticmethod
    def backward(
        ctx: Any, loss_grad: Tensor | None, gradient_grad: Tensor | None
    ) -> tuple[Any, ...]:
        # The compiler traces this with both given, and refuses a second derivative itself.
        if gradient_grad is not None and not torch.compiler.is_compiling():
            raise NotImplementedError("ctc_loss has no second derivative")
        [gradient] = ctx.saved_tensors
        log_probs_grad = None if loss_grad is None else gradient * loss_grad[:, None]
        return log_probs_grad, None, None, None, None, None
