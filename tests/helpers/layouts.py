"""The same sequences in every layout."""

import pyarrow as pa
import pytest

SEQUENCES = [[1, 2, 3, 1, 2, 3, 4], [], [3, 4], [9, 1, 2]]


def in_layout(layout, sequences, dtype="int32"):
    """The padding is ids too, so that reading it would show."""
    padding, lengths = [[9] * (8 - len(each)) for each in sequences], list(map(len, sequences))
    if layout == "lengths":
        rows, others = map(list.__add__, sequences, padding), {"lengths": lengths}
    elif layout == "left mask":
        masks = [[0] * (8 - length) + [1] * length for length in lengths]
        rows, others = map(list.__add__, padding, sequences), {"attention_mask": masks}
    elif layout == "offsets":
        rows = [[token for each in sequences for token in each]]
        others = {"offsets": [[sum(lengths[:i]) for i in range(len(lengths) + 1)]]}
    else:
        rows, others = sequences, {}
    return {"input_ids": pa.array(list(rows), pa.list_(pa.type_for_alias(dtype))), **others}


LAYOUTS = pytest.mark.parametrize("layout", ["list", "lengths", "left mask", "offsets"])
