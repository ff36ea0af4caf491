"""A small batch, and the comparison with PyTorch's own loss."""

import torch

from seqtool.torch import ctc_loss

TARGETS = torch.tensor([[1, 2, 2], [3, 1, 1], [2, 3, 1]])
FRAMES, LENGTHS = torch.tensor([6, 4, 7]), torch.tensor([3, 1, 2])
REST = TARGETS, FRAMES, LENGTHS


def log_probs(dtype=torch.float64):
    """The last frame is padding in every sequence."""
    return torch.randn(8, 3, 5, dtype=torch.float64).log_softmax(2).to(dtype)


def loss_and_gradient(function, x, *arguments, **options):
    """Sequences are weighted differently, so that the chain rule shows."""
    x = x.detach().requires_grad_()
    loss = function(x, *arguments, **options)
    weights = torch.linspace(0.5, 2, loss.numel(), device=loss.device).reshape(loss.shape)
    return loss, torch.autograd.grad(loss, x, weights.to(loss.dtype))[0]


def assert_as_pytorch(x, *arguments, function=ctc_loss, **options):
    """The expected values are computed in float64, since PyTorch's float32 is the less exact."""
    actual = loss_and_gradient(function, x, *arguments, **options)
    expected = loss_and_gradient(torch.nn.functional.ctc_loss, x.double(), *arguments, **options)
    error = 1e-9 if x.dtype == torch.float64 else 1e-4
    torch.testing.assert_close(actual, [e.to(x.dtype) for e in expected], rtol=1e-6, atol=error)
