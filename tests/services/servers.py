"""Servers on loopback, for the length of a test."""

import http.client
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow.parquet as pq

from tests.support import process

KEY, SECRET = "seqtool-test", "not-a/real+secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(command, environment, log):
    """Runs in a session of its own, all of which is killed afterwards."""
    with open(log, "w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        kill_session(process)


@contextmanager
def failing_proxy(address, should_fail):
    """Gives its own address. It passes a request on, unless `should_fail(method, path)`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while "Transfer-Encoding" in self.headers:
                size = int(line := self.rfile.readline(), 16)
                body += line + self.rfile.read(size + len(b"\r\n"))
                if size == 0:
                    break
            if should_fail(self.command, self.path):
                # The AWS client would itself repeat a request after a status of 500 and over.
                return self.send_error(400)
            with closing(http.client.HTTPConnection(address)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name != "Transfer-Encoding":
                        self.send_header(name, value)
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_HEAD = do_POST = do_PUT = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def kill_session(process):
    listed = subprocess.run(["pgrep", "-s", str(process.pid)], capture_output=True, text=True)
    for pid in listed.stdout.split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    process.wait()


def on_ray(command, address, status=0):
    run = process(*command.split(), "--ray", address)
    assert run.returncode == status, run.stderr
    return run.stderr.decode()


def tables(folder):
    return {path.name: pq.read_table(path) for path in sorted(Path(folder).iterdir())}
