"""`make test-torch` runs these. A plain `pytest` leaves them out where PyTorch is absent."""

from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]
if not all(map(find_spec, ("transformers", "soundfile", "soxr"))):
    collect_ignore_glob.append("infer")


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)
