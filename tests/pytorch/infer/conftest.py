import socket

import pytest

from tests.conftest import in_an_empty_folder as in_an_empty_folder
from tests.helpers.running import own_cache as own_cache
from tests.pytorch.infer import tiny


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Fails the test even if a library swallows the error."""
    tried = []

    def refuse(*arguments, **options):
        tried.append(arguments)
        raise RuntimeError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not tried


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a model whose frames depend only on the samples near them."""
    return tiny.save_local(tmp_path_factory.mktemp("model"))
