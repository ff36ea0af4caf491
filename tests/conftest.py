import os
from importlib import import_module

import pytest
from hypothesis import HealthCheck, settings

from seqtool.kernels import pool
from seqtool.kernels.cuda import probe
from tests.cuda.emulator import emulated
from tests.support import SHARED

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PROVIDERS = [
    provider
    for device in pool.PROVIDER_MODULES
    for provider in pool.providers(device)
    if not provider.only_when_asked
]


def pytest_configure(config):
    config.addinivalue_line("markers", "external: needs an outside library; `make test-external`")


def pytest_collection_modifyitems(config, items):
    """Tests marked `external` run only when `-m` names them. A missing library then fails them."""
    if "external" not in config.option.markexpr:
        left_out = [item for item in items if item.get_closest_marker("external")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if not item.get_closest_marker("external")]


@pytest.fixture(autouse=True)
def default_device(monkeypatch):
    monkeypatch.delenv("SEQTOOL_DEVICE", raising=False)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEQTOOL_DEBUG", "1")


@pytest.fixture
def tiny_batches(monkeypatch):
    """One row in each batch."""
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 1)


@pytest.fixture(scope="module", params=PROVIDERS, ids=lambda provider: provider.name)
def provider(request):
    """Each provider that this machine can run. CUDA's runs on `cupy`, below."""
    if request.param.device != "cuda" and (reason := request.param.why_unusable()):
        pytest.skip(reason)
    return request.param


@pytest.fixture
def emulator():
    """For the length of a test, `--device cuda` in this process is the emulator."""
    with emulated() as cupy:
        yield cupy


@pytest.fixture
def cupy(request):
    """CuPy where it has a GPU, else the emulator. SEQTOOL_REQUIRE_GPU forbids the emulator."""
    reason = probe.obstacle()
    if reason is None:
        return import_module("cupy")
    if os.environ.get("SEQTOOL_REQUIRE_GPU"):
        pytest.fail(reason)
    return request.getfixturevalue("emulator")


@pytest.fixture(autouse=True)
def device_for_provider(request):
    if "provider" in request.fixturenames and request.getfixturevalue("provider").device == "cuda":
        request.getfixturevalue("cupy")


@pytest.fixture(scope="module")
def on(provider):
    """The Python API's arguments that insist on that provider."""
    return {"device": provider.device, "kernel": provider.name}


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the outside data is not beside this checkout")
    return SHARED
