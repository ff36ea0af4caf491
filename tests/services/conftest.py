import os
import shutil

import pyarrow as pa
import pyarrow.fs
import pytest

from tests.cli.conftest import in_an_empty_folder  # noqa: F401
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
