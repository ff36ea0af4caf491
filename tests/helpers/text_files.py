"""Writes text files and pipes, and reads them with seqtool."""

import os
import threading
from pathlib import Path

from tests.helpers.running import result


def written(content, name="in.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(content, name="in.csv"):
    return result(f"cat {written(content, name)}").to_pydict()


def piped(content):
    os.mkfifo("pipe")
    threading.Thread(target=written, args=(content, "pipe"), daemon=True).start()
    return "pipe"
