"""PyTorch's `ctc_loss` and `CTCLoss`, on seqtool's kernels. Nothing else needs PyTorch."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqtool.arrays import as_array, offsets_of
from seqtool.errors import DataError, UsageError
from seqtool.ops.dense import checked_lengths
from seqtool.ragged import Ragged
from seqtool.torch.losses import (
    PaddedBatch,
    is_batch_major,
    new_gradient,
    normalised_losses,
    plain_losses,
)

__all__ = ["CTCLoss", "ctc_loss"]
_FRESH_BYTES = 16 << 20  # A larger tensor gets fresh pages, which `new_gradient` fills faster.


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    normalize: bool = True,
) -> Tensor:
    """A replacement for `torch.nn.functional.ctc_loss`, with the same arguments.

    `log_probs` is [T, N, C] or [T, C], and `targets` is [N, S] or concatenated. `input_lengths` and
    `target_lengths` give each sequence's number of frames and labels. `reduction` is "none", "mean"
    or "sum", and `zero_infinity` replaces an infinite loss by 0.

    Unlike PyTorch's, it applies log-softmax itself, refuses probabilities and targets that are the
    blank or out of range, and gives a sequence that cannot be aligned a gradient of zeros.

    With `normalize=False` the scores are used as they are, as is right for log-probabilities less a
    prior. Only the classes of the blank and the targets are then read.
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
    batch = batch if batch.dtype in (torch.float32, torch.float64) else batch.float()
    frame_counts, label_counts = _flat_tensor(input_lengths), _flat_tensor(target_lengths)
    with_gradient = torch.is_grad_enabled() and log_probs.requires_grad
    settings = blank, reduction, zero_infinity, normalize, with_gradient
    loss = _Differentiable.apply(batch, targets, frame_counts, label_counts, settings)[0]
    return loss.squeeze(0) if reduction == "none" and log_probs.ndim == 2 else loss


class CTCLoss(torch.nn.CTCLoss):  # type: ignore[misc]
    """`torch.nn.CTCLoss`, computed by `ctc_loss`."""

    normalize = True  # For a module that was pickled without it.

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        normalize: bool = True,
    ) -> None:
        super().__init__(blank, reduction, zero_infinity)
        self.normalize = normalize

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sequence[int],
        target_lengths: Tensor | Sequence[int],
    ) -> Tensor:
        given = log_probs, targets, input_lengths, target_lengths
        settings = self.blank, self.reduction, self.zero_infinity
        return ctc_loss(*given, *settings, normalize=self.normalize)


def _flat_tensor(lengths: Tensor | Sequence[int]) -> Tensor:
    # With `as_tensor`, torch.compile would compile again for each list's values.
    tensor = lengths if isinstance(lengths, Tensor) else torch.tensor(lengths)
    return tensor if tensor.ndim == 1 else tensor.reshape(-1)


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
    offsets = offsets_of(lengths)
    if len(ids) != offsets[-1]:
        raise DataError(f"target_lengths sum to {offsets[-1]}, but there are {len(ids)} targets")
    if ids.dtype.kind == "f" and not ((abs(ids) < np.float64(2**63)) & (ids == ids.round())).all():
        raise DataError("targets must be whole numbers")
    return Ragged.unchecked(np.ascontiguousarray(ids, np.int64), offsets)


def _loss_and_gradient(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    reduction: str,
    zero_infinity: bool,
    normalize: bool,
    with_gradient: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The reduced loss; each sequence's own gradient, if it is asked for; and each one's weight in
    the reduction. It is done here, since each step under autograd costs as much as a short loss."""
    steps, count, _ = log_probs.shape
    labels = _labels(targets, target_lengths, count)
    lengths = checked_lengths(input_lengths.cpu(), count, steps, "input_lengths", "log_probs")
    solve = normalised_losses if normalize else plain_losses
    losses, gradient = solve(PaddedBatch(log_probs, lengths, labels, blank), with_gradient)
    if zero_infinity:
        losses[losses > torch.finfo(log_probs.dtype).max] = 0
    weights = 1 / (count * np.maximum(labels.lengths, 1)) if reduction == "mean" else np.ones(count)
    loss = losses if reduction == "none" else np.asarray(losses @ weights)
    loss_tensor, weight_tensor = (torch.from_numpy(x).to(log_probs) for x in (loss, weights))
    return loss_tensor, log_probs.new_empty(0) if gradient is None else gradient, weight_tensor


def _shapes(log_probs: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    *_, reduction, _, _, with_gradient = rest
    count = log_probs.shape[1]
    gradient = log_probs.new_empty(log_probs.shape if with_gradient else 0)
    if with_gradient and is_batch_major(log_probs):
        gradient = torch.empty_like(log_probs)
    loss = log_probs.new_empty(count if reduction == "none" else ())
    return loss, gradient, log_probs.new_empty(count)


# As an operator it is opaque to torch.compile. It waits for the GPU, so no CUDA graph can hold it.
# `torch.library.custom_op` would add its own autograd, and with that 10 µs to each call.
_NAME, _SCHEMA = (
    "seqtool::ctc_loss",
    torch.library.infer_schema(_loss_and_gradient, mutates_args=()),
)
torch.library.define(
    _NAME,
    _SCHEMA,
    tags=[torch.Tag.cudagraph_unsafe, torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag],
)
torch.library.register_kernel(_NAME, None, _loss_and_gradient)
torch.library.register_fake(_NAME, _shapes)
_operator = torch.ops.seqtool.ctc_loss.default


def _scaled(gradient: Tensor, factors: Tensor) -> Tensor:
    factors = factors.unsqueeze(1)
    is_plain = gradient.is_cpu and not (torch.compiler.is_compiling() or torch.is_grad_enabled())
    if is_plain and gradient.nbytes > _FRESH_BYTES:
        with suppress(RuntimeError):  # vmap takes no `out`.
            return torch.mul(gradient, factors, out=new_gradient(gradient, is_cleared=False))
    return gradient * factors


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """An operator's own autograd would fail under torch.func, and drop forward-mode tangents."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        log_probs: Tensor, targets: Tensor, frames: Tensor, labels: Tensor, settings: Any
    ) -> Any:
        return _operator(log_probs, targets, frames, labels, *settings)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor, Tensor]) -> None:
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(output[2])
        ctx.save_for_backward(*output[1:])

    @staticmethod
    def backward(
        ctx: Any, loss_grad: Tensor | None, gradient_grad: Tensor | None, _: Tensor | None
    ) -> tuple[Any, ...]:
        # The compiler traces this with all given, and refuses a second derivative itself.
        if gradient_grad is not None and not torch.compiler.is_compiling():
            raise NotImplementedError("ctc_loss has no second derivative")
        gradient, weights = ctx.saved_tensors
        scores_grad = None if loss_grad is None else _scaled(gradient, loss_grad * weights)
        return scores_grad, None, None, None, None


# `apply` would work this out again in each call.
vars(_Differentiable.forward)["__signature__"] = inspect.signature(_Differentiable.forward)
