"""The loss inside a training loop: optimisers, mixed precision and the compiler."""

import math

import pytest
import torch

import seqtool.torch
from seqtool.torch import CTCLoss, ctc_loss
from tests.pytorch.batches import FRAMES, LENGTHS, REST, TARGETS, assert_as_pytorch, log_probs


def train(criterion, steps, half=False, overflow_at=None):
    """Teaches a small network to read noisy one-hot frames, and gives the loss at each step."""
    torch.manual_seed(1)
    targets, lengths = torch.randint(1, 6, (16, 5)), torch.randint(2, 6, (16,))
    spoken = torch.stack([targets, targets, torch.zeros_like(targets)], 2).flatten(1)
    features = torch.nn.functional.one_hot(spoken.T, 6) + 0.1 * torch.randn(15, 16, 6)
    model = torch.nn.Sequential(torch.nn.Linear(6, 16), torch.nn.ReLU(), torch.nn.Linear(16, 6))
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    scaler = torch.amp.GradScaler("cpu", 256, enabled=half)
    curve = []
    for step in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16, enabled=half):
            logits = model(features * (1e6 if step == overflow_at else 1))
            loss = criterion(logits.float().log_softmax(2), targets, 3 * lengths, lengths)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        curve.append(loss.item())
    return curve


def test_the_same_loss_curve():
    curve = train(CTCLoss(), 80)
    assert curve == pytest.approx(train(torch.nn.CTCLoss(), 80), rel=1e-3)
    assert curve[-1] < curve[0] / 50


def test_a_grad_scaler_skips_an_overflow():
    curve, expected = (train(loss(), 20, True, 5) for loss in (CTCLoss, torch.nn.CTCLoss))
    assert curve == pytest.approx(expected, rel=1e-2, nan_ok=True)
    assert math.isnan(curve[5]) and curve[-1] < curve[4]


@pytest.mark.parametrize("with_gradient", [False, True])
@pytest.mark.parametrize(("reduction", "normalize"), [("none", True), ("mean", False)])
def test_the_operator_is_registered_correctly(reduction, normalize, with_gradient):
    x = log_probs().transpose(0, 1).contiguous().transpose(0, 1)
    arguments = x, *REST, 0, reduction, False, normalize, with_gradient
    verdicts = torch.library.opcheck(torch.ops.seqtool.ctc_loss, arguments)
    assert set(verdicts.values()) == {"SUCCESS"}


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda function, **options: torch.compile(function, fullgraph=True, **options)


def test_inductor(compiled):
    function = compiled(lambda x, *rest: CTCLoss(zero_infinity=True)(x.log_softmax(2), *rest))
    for frames in (FRAMES, torch.tensor([1, 8, 8])):
        assert_as_pytorch(
            log_probs(torch.float32),
            *(TARGETS, frames, LENGTHS),
            function=lambda *arguments, zero_infinity: function(*arguments),
            zero_infinity=True,
        )


@pytest.mark.parametrize("form", [torch.tensor, list])
def test_changing_shapes_and_lengths_do_not_keep_compiling(compiled, form):
    function = compiled(ctc_loss, backend="aot_eager")
    for steps in range(6, 18):  # With fullgraph, a ninth compilation is an error.
        x = torch.randn(steps, 3, 5).log_softmax(2)
        rest = TARGETS, form([steps, 4, steps - 1]), form([3, 1 + steps % 3, 2])
        assert_as_pytorch(x, *rest, function=function)


def test_compiled_under_autocast_and_without_a_gradient(compiled):
    function, x = compiled(ctc_loss, backend="aot_eager"), log_probs(torch.bfloat16)[:, 0]
    rest = TARGETS[0], FRAMES[0], LENGTHS[0]
    with torch.autocast("cpu"), torch.no_grad():
        torch.testing.assert_close(function(x, *rest), ctc_loss(x.float(), *rest))
        with pytest.raises(seqtool.DataError, match="targets, row 0"):
            function(x, 0 * TARGETS[0], *rest[1:])
