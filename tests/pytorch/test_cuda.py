"""CUDA tensors: on a GPU where there is one, and through stand-ins everywhere."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode

import seqtool
from seqtool import Ragged
from seqtool.arrays import on_device
from seqtool.torch import _loss_and_gradient, ctc_loss
from tests.cuda import emulator as emulation
from tests.cuda.dlpack import CUDA, extended
from tests.pytorch.batches import FRAMES, LENGTHS, REST, TARGETS, log_probs, loss_and_gradient

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


class SaysCuda(torch.Tensor):
    """In the host's memory, where the emulator's kernels run. Tensors made from it say so too."""

    is_cuda, is_cpu = True, False

    def __dlpack_device__(self):
        return CUDA, 0


def test_emulated_work_goes_on_pytorchs_stream(emulator, monkeypatch):
    x = log_probs(torch.float32)
    x[0, 1] = math.nan
    expected = loss_and_gradient(torch.nn.functional.ctc_loss, x, *REST, reduction="none")[0]
    stream, launched_on = emulation.Stream(), set()
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(own=stream))
    monkeypatch.setattr(emulation.Stream, "from_external", lambda given: given.own, raising=False)
    seqtool.ctc_loss(Ragged(x[:, 0], [0, 8]), Ragged([1], [0, 1]), device="cuda")  # The probe.
    prepare_launch = emulation.prepare_launch

    def note_stream(*arguments):
        launched_on.add(emulator.get_current_stream())
        return prepare_launch(*arguments)

    monkeypatch.setattr(emulation, "prepare_launch", note_stream)
    with extended(emulator):
        loss, gradient = _loss_and_gradient(
            x.as_subclass(SaysCuda), *REST, 0, "none", False, True, True
        )[:2]
    assert launched_on == {stream}
    y = x.requires_grad_()
    torch.nn.functional.ctc_loss(y, *REST, reduction="sum").backward()
    torch.testing.assert_close(loss, expected, equal_nan=True)
    torch.testing.assert_close(gradient.as_subclass(torch.Tensor), y.grad, equal_nan=True)


def test_an_emulated_tensor_becomes_a_cupy_array(emulator):
    values = torch.tensor([1.5, -2, 3], dtype=torch.bfloat16, requires_grad=True)
    with extended(emulator):
        x = Ragged(values.as_subclass(SaysCuda), torch.tensor([0, 1, 3]).as_subclass(SaysCuda))
        assert on_device(x.values)
        assert seqtool.activate(x, "relu").to_list() == [[1.5], [0, 3]]


def test_the_result_is_on_the_inputs_device():
    with FakeTensorMode():
        x, targets = torch.empty(8, 3, 5, device="cuda:1"), torch.ones(3, 3, dtype=torch.int64)
        assert ctc_loss(x, targets, [6, 4, 7], [3, 1, 2], zero_infinity=True).device == x.device


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("compile", [False, True])
def test_on_a_gpu(dtype, compile):
    x, device = log_probs(dtype), torch.device("cuda", torch.cuda.device_count() - 1)
    function = torch.compile(ctc_loss, fullgraph=True) if compile else ctc_loss
    expected = loss_and_gradient(ctc_loss, x, *REST)
    source, late = x.to(device), torch.full_like(x, math.nan, device=device)
    rest = TARGETS.to(device), FRAMES, LENGTHS.to(device)
    loss_and_gradient(function, source, *rest)  # Compiles the kernels.
    torch.cuda.synchronize(device)
    with torch.cuda.stream(torch.cuda.Stream(device)):
        torch.cuda._sleep(100_000_000)
        actual = loss_and_gradient(function, late.copy_(source), *rest)
        assert {tensor.device for tensor in actual} == {device}
        torch.testing.assert_close(actual, expected, check_device=False, rtol=1e-2, atol=1e-4)


@needs_gpu
def test_a_ragged_on_a_gpu():
    values = torch.tensor([[1.0, 2], [3, 4], [5, 6]], device="cuda", requires_grad=True)
    x = Ragged(values, torch.tensor([0, 1, 3], device="cuda"))
    assert x.values.data.ptr == values.data_ptr()
    assert torch.from_dlpack(x.reduce("sum")).tolist() == [[1, 2], [8, 10]]
    assert Ragged.from_sequences(values.bfloat16()).to_list() == values.tolist()
    lengths = torch.tensor([3, 1], device="cuda")
    assert seqtool.unpad(values, lengths, "tnc").to_list() == [[1, 3, 5], [2]]
