"""The samples that PyTorch tests its own loss with."""

import pytest
import torch

from seqtool.torch import CTCLoss, ctc_loss
from tests.pytorch.batches import assert_as_pytorch

DTYPES = [torch.float32, torch.float64]


# Importing these takes seconds, and changes PyTorch's settings, so collection does not do it.
@pytest.fixture(scope="module")
def op_info():
    from torch.testing._internal.common_methods_invocations import op_db

    return next(op for op in op_db if op.name == "nn.functional.ctc_loss")


@pytest.fixture(scope="module")
def module_info():
    from torch.testing._internal.common_modules import module_db

    return next(info for info in module_db if info.module_cls is torch.nn.CTCLoss)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_functions_samples(op_info, dtype):
    assert op_info.supported_dtypes("cpu") == set(DTYPES)
    samples = list(op_info.sample_inputs("cpu", dtype))
    assert samples
    for sample in samples:
        assert_as_pytorch(sample.input, *sample.args, **sample.kwargs)
        strided = sample.noncontiguous()
        assert_as_pytorch(strided.input, *strided.args, **strided.kwargs)


def test_gradcheck_of_the_samples(op_info):
    """PyTorch's own passes only behind a log_softmax."""
    for sample in op_info.sample_inputs("cpu", torch.float64, requires_grad=True):
        assert torch.autograd.gradcheck(
            lambda x, sample=sample: ctc_loss(x, *sample.args, **sample.kwargs),
            sample.input,
            fast_mode=True,
        )


def test_there_are_no_error_samples_to_follow(op_info, module_info):
    """So `test_loss.py` has wrong calls of its own, and shows that PyTorch refuses each."""
    assert op_info.error_inputs_func is None
    assert module_info.module_error_inputs_func is None


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_modules_samples(module_info, dtype):
    samples = module_info.module_inputs_func(module_info, "cpu", dtype, False, True)
    assert samples
    for sample in samples:
        module, arguments = CTCLoss(**sample.constructor_input.kwargs), sample.forward_input.args
        torch.testing.assert_close(module(*arguments), sample.reference_fn(module, *arguments))
