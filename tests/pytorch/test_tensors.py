"""PyTorch's tensors, given to the rest of the library."""

import pytest
import torch

import seqtool
from seqtool import Ragged

ROWS = [[1.0, -2.0], [0.5, 2.0**100], [3.0, 4.0]]
FORMS = {
    "plain": lambda x: x,
    "requires grad": lambda x: x.requires_grad_() * 1,
    "strided": lambda x: torch.stack([x, x], -1)[..., 0],
    "bfloat16": lambda x: x.bfloat16().requires_grad_(),
    "negated lazily": lambda x: torch.complex(x, -x).conj().imag,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_tensors_are_taken(form):
    values = form(torch.tensor(ROWS))
    x = Ragged(values, torch.tensor([0, 1, 3], dtype=torch.int32))
    assert (x.to_list(), x.values.dtype) == ([ROWS[:1], ROWS[1:]], "float32")
    assert Ragged.from_sequences(values).to_list() == ROWS
    assert Ragged.from_sequences(values, "float64").to_list() == ROWS
    assert seqtool.unpad(values, torch.tensor([1, 2, 0])).to_list() == [[1], ROWS[1], []]
    shifted = seqtool.evaluate("x + w", {"x": Ragged([0.0, 0], [0, 1, 2]), "w": values[1]})
    assert shifted.values.tolist() == ROWS[1]
    assert x.take(torch.tensor([1])).to_list() == [ROWS[1:]]
    assert x.keep(values[:, 0] >= 1).to_list() == [ROWS[:1], ROWS[2:]]


@pytest.mark.parametrize("requires_grad", [False, True])
def test_contiguous_values_are_not_copied(requires_grad):
    values = torch.ones(3, 2, requires_grad=requires_grad)
    assert Ragged(values, [0, 3]).values.ctypes.data == values.data_ptr()
