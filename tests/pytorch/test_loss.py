import inspect
import itertools
import math
import pickle
import re

import pytest
import torch
from torch.nn import functional

import seqtool
from seqtool.kernels import pool
from seqtool.torch import CTCLoss, ctc_loss
from tests.pytorch.batches import (
    FRAMES,
    LENGTHS,
    REST,
    TARGETS,
    assert_as_pytorch,
    log_probs,
    loss_and_gradient,
)
from tests.support import ROOT

JOINED = torch.tensor([1, 2, 2, 3, 2, 3])
REDUCTIONS = ["none", "mean", "sum"]


def test_the_manuals_examples(capsys):
    page = (ROOT / "docs/pytorch.md").read_text()
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))
    exec(code, {})
    promised = re.findall(r"^# (.*)", code, re.M)
    assert promised and capsys.readouterr().out.splitlines() == promised


def test_the_arguments_are_pytorchs():
    def parameters(function):
        signature = inspect.signature(function)
        return [
            (p.name, p.default, p.kind)
            for p in signature.parameters.values()
            if p.name != "normalize"
        ]

    assert parameters(ctc_loss) == parameters(functional.ctc_loss)
    assert parameters(CTCLoss) == parameters(torch.nn.CTCLoss)
    assert parameters(CTCLoss.forward) == parameters(torch.nn.CTCLoss.forward)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    "arguments",
    [
        REST,
        (JOINED.int(), FRAMES.int(), LENGTHS.int()),
        (TARGETS.float(), FRAMES.tolist(), LENGTHS.tolist()),
        (JOINED.byte(), tuple(FRAMES), tuple(LENGTHS)),
        (TARGETS, (8, 0, 1), (0, 0, 1)),
        (torch.tensor([]), (0, 0, 0), (0, 0, 0)),
    ],
)
def test_each_form_of_the_arguments(arguments, reduction):
    assert_as_pytorch(log_probs(), *arguments, reduction=reduction)


def test_lengths_in_a_column():
    x = log_probs()
    assert ctc_loss(x, TARGETS, FRAMES[:, None], LENGTHS[:, None]) == ctc_loss(x, *REST)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_unbatched(reduction):
    for rest in [(TARGETS[0], FRAMES[0], LENGTHS[0]), (TARGETS[:1], (7,), (2,))]:
        assert_as_pytorch(log_probs()[:, 0], *rest, reduction=reduction)


def test_batch_major_memory_and_another_blank():
    x = log_probs(torch.float32).transpose(0, 1).contiguous().transpose(0, 1)
    assert_as_pytorch(x, TARGETS - 1, FRAMES, LENGTHS, blank=4)
    assert ctc_loss(x, *REST, blank=-1) == ctc_loss(x, *REST, blank=4)


def test_the_module_keeps_its_settings():
    x, rest = log_probs(), (TARGETS - 1, (1, 4, 7), (3, 1, 2))
    module = pickle.loads(pickle.dumps(CTCLoss(4, "none", True)))
    torch.testing.assert_close(module(x + 3, *rest), torch.nn.CTCLoss(4, "none", True)(x, *rest))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_gradcheck_on_logits(reduction):
    x = torch.randn(8, 3, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: ctc_loss(x, *REST, reduction=reduction), x)


def test_a_second_derivative_is_refused_and_not_zero():
    x = log_probs().requires_grad_()
    [gradient] = torch.autograd.grad(ctc_loss(x, *REST), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        (gradient.square().sum() + x.sum()).backward()


def test_forward_mode_is_refused_and_not_zero():
    x = log_probs()
    with pytest.raises(NotImplementedError):
        torch.func.jvp(lambda y: ctc_loss(y, *REST), (x,), (x,))


def test_func_grad():
    x = log_probs()
    ours, theirs = (torch.func.grad(loss)(x, *REST) for loss in (ctc_loss, functional.ctc_loss))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("scores", [lambda x: 3 * x + 1, lambda x: 2 * x.exp()])
def test_it_normalises(scores):
    x = scores(log_probs())
    torch.testing.assert_close(ctc_loss(x, *REST), functional.ctc_loss(x.log_softmax(2), *REST))


def test_padding_may_hold_anything():
    x = log_probs()
    spoiled = x.masked_fill((torch.arange(8)[:, None] >= FRAMES)[..., None], math.nan)
    targets = TARGETS.masked_fill(torch.arange(3) >= LENGTHS[:, None], -100)
    actual = loss_and_gradient(ctc_loss, spoiled, targets, FRAMES, LENGTHS)
    torch.testing.assert_close(actual, loss_and_gradient(functional.ctc_loss, x, *REST))


@pytest.mark.parametrize("fault", ["too few frames", "a frame of -inf"])
def test_a_sequence_without_a_path(fault):
    x, rest = log_probs(), (TARGETS, (3 if fault == "too few frames" else 6, 4, 7), (3, 1, 2))
    if fault == "a frame of -inf":
        x[1, 0] = -math.inf
    for reduction in REDUCTIONS:
        assert_as_pytorch(x, *rest, reduction=reduction, zero_infinity=True)
    loss, gradient = loss_and_gradient(ctc_loss, x, *rest, reduction="none")
    torch.testing.assert_close(loss, functional.ctc_loss(x, *rest, reduction="none"))
    assert loss[0] == math.inf and not gradient[:, 0].any() and gradient[:4, 1:].all()


def test_a_masked_class_has_no_gradient():
    x = log_probs()
    x[..., 4] = -math.inf
    actual = loss_and_gradient(ctc_loss, x, *REST)
    expected = loss_and_gradient(lambda y: functional.ctc_loss(y[..., :4].log_softmax(2), *REST), x)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_an_overflow_spoils_only_its_sequence(value):
    x, options = log_probs(), {"reduction": "none", "zero_infinity": True}
    x[2, 1] = value
    loss, gradient = loss_and_gradient(ctc_loss, x, *REST, **options)
    expected, expected_gradient = loss_and_gradient(functional.ctc_loss, x, *REST, **options)
    torch.testing.assert_close(loss, expected, equal_nan=True)
    torch.testing.assert_close(gradient, expected_gradient, equal_nan=True)
    with torch.no_grad():
        torch.testing.assert_close(ctc_loss(x, *REST, **options), expected, equal_nan=True)


def test_no_gradient_is_computed_unless_it_is_needed(monkeypatch):
    loaded, load = [], pool.load
    monkeypatch.setattr(pool, "load", lambda *a, **k: loaded.append(a[0]) or load(*a, **k))
    monkeypatch.setenv("SEQTOOL_DEVICE", "cuda")  # The tensor's device counts, not this.
    x = log_probs()
    ctc_loss(x, *REST)
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        with mode():
            ctc_loss(x.requires_grad_(), *REST)
    assert loaded == ["ctc_loss", "ctc_loss", "ctc_loss", "ctc_grad"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_autocast(dtype):
    x = torch.randn(8, 3, 5).to(dtype)
    with torch.autocast("cpu"):
        actual = loss_and_gradient(ctc_loss, x, *REST)
        assert actual[0].dtype == functional.ctc_loss(x, *REST).dtype
    exact = loss_and_gradient(lambda y: functional.ctc_loss(y.double().log_softmax(2), *REST), x)
    torch.testing.assert_close(actual, (exact[0].to(actual[0].dtype), exact[1]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_probs": torch.zeros(8)}, "log_probs must be floats of shape"),
        ({"log_probs": torch.zeros(8, 3, 5).long()}, "log_probs must be floats"),
        ({"log_probs": torch.zeros(8, 0, 5)}, "not empty"),
        ({"targets": TARGETS[:2]}, r"targets must be of shape \[3, S\]"),
        ({"targets": TARGETS[None]}, "targets must be of shape"),
        ({"targets": JOINED[1:]}, "target_lengths sum to 6, but there are 5 targets"),
        ({"targets": TARGETS.ravel()}, "there are 9 targets"),
        ({"targets": TARGETS[:, :2]}, "target_lengths, row 0: the length 3 does not fit 2"),
        ({"target_lengths": torch.tensor([1, -1, 1])}, "target_lengths, row 1"),
        ({"target_lengths": LENGTHS[:2]}, "3 integer target_lengths"),
        ({"input_lengths": FRAMES + 2}, "input_lengths, row 2: the length 9 does not fit 8"),
        ({"input_lengths": -FRAMES}, "input_lengths, row 0"),
        ({"input_lengths": FRAMES.float()}, "3 integer input_lengths, not float32"),
        ({"blank": 5}, "blank 5 is not one of the 5 classes"),
        ({"reduction": "max"}, "reduction must be"),
    ],
)
def test_what_pytorch_refuses(change, message):
    names = "log_probs", "targets", "input_lengths", "target_lengths"
    arguments = dict(zip(names, (log_probs(), *REST), strict=True)) | change
    with pytest.raises((RuntimeError, ValueError, IndexError)):
        functional.ctc_loss(**arguments)
    with pytest.raises(seqtool.SeqtoolError, match=message):
        ctc_loss(**arguments)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (0, "targets, row 2: label 0 at position 1 is the blank"),
        (5, "targets, row 2: label 5 at position 1 is out of range"),
        (-100, "targets, row 2: label -100 at position 1 is negative"),
        (1.5, "targets must be whole numbers"),
        (math.inf, "targets must be whole numbers"),
    ],
)
def test_bad_targets_are_refused(label, message):
    x = log_probs()
    x[0, 0] = math.nan  # This must not hide them.
    with pytest.raises(seqtool.DataError, match=message):
        ctc_loss(x, torch.tensor([1, 2, 2, 3, 2, label]), FRAMES, LENGTHS)


def test_probabilities_are_refused():
    logits = torch.randn(6, 2, 5, generator=torch.Generator().manual_seed(0))
    rest = torch.tensor([[1, 2], [3, 0]]), [6, 1], [2, 1]
    with pytest.raises(seqtool.DataError, match="pass their log"):
        ctc_loss(logits.softmax(2), *rest)
    expected = torch.nn.functional.ctc_loss(logits.log_softmax(2), *rest)
    torch.testing.assert_close(ctc_loss(logits.softmax(2).log(), *rest), expected)
    logits[0, 1] = 0.2  # One sequence of logits that looks like them by chance.
    expected = torch.nn.functional.ctc_loss(logits.log_softmax(2), *rest)
    torch.testing.assert_close(ctc_loss(logits, *rest), expected)


def by_enumeration(scores, labels, blank=0):
    """Minus the log of the sum over every path of [T, C] scores that reads as `labels`."""
    steps, classes = scores.shape
    paths = [
        path
        for path in itertools.product(range(classes), repeat=steps)
        if [c for c, _ in itertools.groupby(path) if c != blank] == labels
    ]
    return -scores[torch.arange(steps), torch.tensor(paths)].sum(1).logsumexp(0)


@pytest.mark.parametrize("blank", [0, -1])
@pytest.mark.parametrize("labels", [[], [2], [1, 1], [3, 1, 3]])
def test_scores_as_they_are_against_every_path(labels, blank):
    prior = torch.tensor([-0.1, -2, -3, -1, -4], dtype=torch.float64)
    x = log_probs()[:5, 0] - 0.3 * prior
    rest = torch.tensor([labels]), [5], [len(labels)], blank, "sum"
    actual = loss_and_gradient(lambda y: ctc_loss(y, *rest, normalize=False), x)
    expected = loss_and_gradient(lambda y: by_enumeration(y, labels, blank % 5), x)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_scores_as_they_are_have_pytorchs_loss(dtype, reduction):
    x, module = 3 * log_probs(dtype) + 5, CTCLoss(reduction=reduction, normalize=False)
    torch.testing.assert_close(module(x, *REST), functional.ctc_loss(x, *REST, reduction=reduction))
    through_softmax = [
        loss_and_gradient(lambda y, f=f: f(y.log_softmax(2), *REST), x)
        for f in (module, torch.nn.CTCLoss(reduction=reduction))
    ]
    torch.testing.assert_close(*through_softmax)


def test_scores_as_they_are_with_faults():
    x, options = log_probs(), {"reduction": "none", "normalize": False}
    clean, clean_gradient = loss_and_gradient(ctc_loss, x, *REST, **options)
    x[1, 0], x[2, 1, 0] = -math.inf, math.nan
    x[:, 2, 4] = x[7, 2] = math.nan  # A class that no target has, and padding.
    loss, gradient = loss_and_gradient(ctc_loss, x, *REST, **options)
    assert loss[0] == math.inf and not gradient[:, 0].any()
    assert loss[1].isnan() and gradient[:4, 1, 0].isnan().all() and not gradient[4:, 1].any()
    torch.testing.assert_close((loss[2], gradient[:, 2]), (clean[2], clean_gradient[:, 2]))
    for label in (0, 5, -100):
        with pytest.raises(seqtool.DataError, match=f"targets, row 2: label {label} at"):
            ctc_loss(x, torch.tensor([1, 2, 2, 3, 2, label]), FRAMES, LENGTHS, **options)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_any_order_in_memory_on_two_threads(axes, normalize, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr("seqtool.torch._FRESH_BYTES", 0)
    torch.manual_seed(0)
    x = torch.randn(90, 40, 200).log_softmax(2)
    rest = torch.randint(1, 200, (40, 9)), torch.randint(20, 91, (40,)), torch.randint(10, (40,))
    actual = loss_and_gradient(lambda y: ctc_loss(y, *rest, normalize=normalize), x)
    strided = x.permute(axes).contiguous().permute(*map(axes.index, range(3)))
    again = loss_and_gradient(lambda y: ctc_loss(y, *rest, normalize=normalize), strided)
    torch.testing.assert_close(again, actual, rtol=0, atol=0)
    torch.testing.assert_close(actual[0], functional.ctc_loss(strided, *rest))
    if normalize:
        torch.testing.assert_close(again, loss_and_gradient(functional.ctc_loss, strided, *rest))


def test_several_gradients_at_once(monkeypatch):
    monkeypatch.setattr("seqtool.torch._FRESH_BYTES", 0)
    x, each = log_probs().requires_grad_(), torch.eye(3, dtype=torch.float64)
    ours, theirs = (
        torch.autograd.grad(loss(x, *REST, reduction="none"), x, each, is_grads_batched=True)
        for loss in (ctc_loss, functional.ctc_loss)
    )
    torch.testing.assert_close(ours, theirs)
