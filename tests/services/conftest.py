import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.fs
import pytest

from tests.conftest import in_an_empty_folder  # noqa: F401
from tests.services.servers import KEY, SECRET, free_port, listens, server, wait_until


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The server's file system, and the environment that leads seqtool to it."""
    program = shutil.which(os.environ.get("MINIO", "minio"))
    if program is None:
        (pytest.fail if "MINIO" in os.environ else pytest.skip)(
            "needs minio; see make test-services"
        )
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    settings = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    endpoint = f"127.0.0.1:{port}"
    with (
        server(
            [program, "server", folder / "data", "--address", endpoint], settings, folder / "log"
        ),
        pytest.MonkeyPatch.context() as patch,
    ):
        # Otherwise the AWS client would ask a cloud's metadata service for its settings.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://{endpoint}")
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        wait_until(lambda: listens(port) and "API:" in (folder / "log").read_text())
        filesystem = pa.fs.S3FileSystem(
            endpoint_override=endpoint,
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
        )
        filesystem.create_dir("bucket")
        yield filesystem


@pytest.fixture(scope="module")
def cluster():
    """The head's address, and the second node's process. Each node has one CPU."""
    # Ray's sockets go in this folder, and their paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        # With this file Ray does not ask cloud metadata services where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("HOME", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # Nor does a worker's S3 client.
        patch.setenv("RAY_health_check_period_ms", "500")
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
        # Ray would trade 127.0.0.1 for the machine's outside address, and listen there.
        address = f"127.0.0.2:{(port := free_port())}"

        def start(name, host, *options):
            command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *options]
            command += [
                "--num-cpus=1",
                "--object-store-memory=100000000",
                f"--node-ip-address={host}",
            ]
            log = Path(folder, name)
            node = stack.enter_context(server(command, {"PYTHONUNBUFFERED": "1"}, log))
            wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
            assert node.poll() is None, log.read_text()
            return node

        start(
            "head",
            "127.0.0.2",
            "--head",
            f"--port={port}",
            "--include-dashboard=false",
            f"--temp-dir={folder}",
        )
        yield address, start("second", "127.0.0.3", f"--address={address}")
