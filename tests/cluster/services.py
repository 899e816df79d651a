"""An S3 server behind a proxy that can fail, and a Spark standalone cluster, all on loopback."""

import http.client
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import boto3
import pyspark

SPARK = Path(pyspark.__file__).parent / "bin"
BUILD = Path(__file__).parents[2] / "tools/spark/build.py"
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "AKIAOFTHETESTS",
    "AWS_SECRET_ACCESS_KEY": "secret-of-the-tests",
    "AWS_SESSION_TOKEN": "token-of-the-tests",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def started(
    command: list[Any], port: int, folder: Path, **environment: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server in a session of its own, until it listens. All of the session is killed afterwards."""
    with (folder / f"{port}.log").open("wb") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, env=os.environ | environment, start_new_session=True
        )
    try:
        for _ in range(1200):
            assert process.poll() is None, (folder / f"{port}.log").read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield process
    finally:
        subprocess.run(["pkill", "-KILL", "-s", str(process.pid)], check=False)
        process.wait()


class Storage:
    """`fault` is given each request's method and path, and names what goes wrong with it."""

    def __init__(self, port: int) -> None:
        self.port, self.requests = port, []
        self.fault: Callable[[str, str], str | None] = lambda *_: None
        keys = {name.lower(): value for name, value in CREDENTIALS.items()}
        self.client = boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", **keys)
        self.proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
        self.proxy.storage = self
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{self.proxy.server_port}"
        self.environment = CREDENTIALS | {"AWS_ENDPOINT_URL": url, "AWS_METADATA_ENDPOINT": url}

    def put(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket="lake", Key=key, Body=content)

    def names(self, prefix: str = "") -> list[str]:
        return [
            own["Key"]
            for own in self.client.list_objects_v2(Bucket="lake", Prefix=prefix).get("Contents", [])
        ]

    def empty(self) -> None:
        for key in self.names():
            self.client.delete_object(Bucket="lake", Key=key)


class Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self) -> None:
        storage, body = self.server.storage, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        storage.requests.append((self.command, self.path))
        fault = storage.fault(self.command, self.path)
        if fault == "hang up":
            self.close_connection = True
            return
        if fault in ("busy", "denied"):
            # As S3 does, the refusal repeats the request.
            status, code = (503, "SlowDown") if fault == "busy" else (403, "SignatureDoesNotMatch")
            content = f"<Error><Code>{code}</Code><CanonicalRequest>{self.headers}</CanonicalRequest></Error>".encode()
            headers = [("Content-Length", str(len(content)))]
        else:
            # Short pages make every listing a paged one.
            path = self.path + ("&max-keys=3" if "list-type=2" in self.path else "")
            server = http.client.HTTPConnection("127.0.0.1", storage.port)
            server.request(self.command, path, body, dict(self.headers))
            response = server.getresponse()
            status, headers, content = response.status, response.getheaders(), response.read()
            server.close()
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if fault == "cut":
            content, self.close_connection = content[: len(content) // 2], True
        if fault == "flip":
            content = content[:-1] + bytes([content[-1] ^ 1])
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


@contextmanager
def storage(folder: Path) -> Iterator[Storage]:
    port = free_port()
    with started([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port, folder):
        own = Storage(port)
        own.client.create_bucket(Bucket="lake")
        yield own
        own.proxy.shutdown()


class Cluster:
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.url = folder, f"spark://127.0.0.1:{port}"

    def node(self, kind: str, port: int, *arguments: str) -> Any:
        address = ["--host", "127.0.0.1", "--port", str(port), "--webui-port", "0"]
        command = [SPARK / "spark-class", f"org.apache.spark.deploy.{kind}", *address, *arguments]
        settings = {
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
            "PYSPARK_PYTHON": sys.executable,
        }
        return started(command, port, self.folder, SPARK_LOCAL_IP="127.0.0.1", **settings)

    def worker(self) -> Any:
        port = free_port()
        work = ["--cores", "1", "--memory", "2g", "--work-dir", str(self.folder / f"work-{port}")]
        return self.node("worker.Worker", port, *work, self.url)

    def submit(self, script: Path, *arguments: str, **settings: str) -> list[str]:
        settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"} | settings
        options = [part for name, value in settings.items() for part in ("--conf", f"{name}={value}")]
        return [str(SPARK / "spark-submit"), "--master", self.url, *options, str(script), *arguments]


@contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    """A master, with two workers of one core each."""
    port = free_port()
    own = Cluster(folder, port)
    with own.node("master.Master", port), own.worker(), own.worker():
        yield own
