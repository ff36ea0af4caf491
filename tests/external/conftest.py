import subprocess

import pytest


@pytest.fixture
def shared_library(tmp_path):
    """Compiles C source into a library, and gives its path."""

    def build(source):
        path = tmp_path / "libsmall.so"
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)
        return str(path)

    return build
