"""cubekv and PostgreSQL as servers on loopback, and pgbench's load on either."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CLIENTS = 8
POSTGRESQL_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "shared_buffers": "1GB",
    "jit": "off",
    "random_page_cost": "1",
    "autovacuum": "off",
    "max_parallel_workers_per_gather": "0",
    "track_activities": "off",
    "track_counts": "off",
    "update_process_title": "off",
}


@dataclass
class Load:
    queries: int
    per_second: float
    p99_micros: float
    server_micros: float
    """The server's processor time for each query."""


@dataclass
class Server:
    process: subprocess.Popen[str]
    port: int
    http_port: int = 0

    def url(self) -> str:
        return f"postgresql://bench@127.0.0.1:{self.port}/postgres?sslmode=disable"

    def psql(self, script: str) -> list[str]:
        command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url()]
        return subprocess.run(
            command, input=script, stdout=subprocess.PIPE, text=True, check=True
        ).stdout.splitlines()

    def status(self) -> list[str]:
        return Path(f"/proc/{self.process.pid}/stat").read_text().split()

    def processor_seconds(self) -> float:
        """With that of the children that have ended, as PostgreSQL's do when their clients go."""
        time.sleep(0.2)
        return sum(map(int, self.status()[13:17])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return int(self.status()[23]) * os.sysconf("SC_PAGE_SIZE")

    def load(self, script: str, mode: str, seconds: int, clients: int = CLIENTS) -> Load:
        """One query in twenty has its time logged, unless there is one client."""
        with tempfile.TemporaryDirectory() as folder:
            command = f"pgbench -n -f - -M {mode} -c {clients} -j 2 -T {seconds} -D last=0 --random-seed 1 -l".split()
            command += ["--sampling-rate", "0.05" if clients > 1 else "1", self.url()]
            before = self.processor_seconds()
            done = subprocess.run(
                command, input=script, cwd=folder, capture_output=True, text=True, check=False
            )
            found = re.search(r"actually processed: (\d+).*tps = ([\d.]+)", done.stdout, re.DOTALL)
            if done.returncode or not found:
                sys.exit(done.stderr[-2000:])
            lines = [line for log in Path(folder).iterdir() for line in log.read_text().splitlines()]
        micros, queries = sorted(int(line.split()[2]) for line in lines), int(found[1])
        used = self.processor_seconds() - before
        return Load(queries, float(found[2]), micros[len(micros) * 99 // 100], used / queries * 1e6)


@contextmanager
def stopped_after(process: subprocess.Popen[str], *ports: int) -> Iterator[Server]:
    try:
        yield Server(process, *ports)
    finally:
        process.terminate()
        process.communicate()


@contextmanager
def cubekv(command: list[str], *options: str) -> Iterator[Server]:
    """`command` ends before `serve`."""
    addresses = ["serve", "--pg", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    process = subprocess.Popen([*command, *addresses, *options], stderr=subprocess.PIPE, text=True)
    line = process.stderr.readline() if process.stderr else ""
    ports = re.findall(r"127\.0\.0\.1:(\d+)", line) or sys.exit(line)
    with stopped_after(process, *map(int, ports)) as server:
        yield server


@contextmanager
def postgresql() -> Iterator[Server]:
    """It refuses to run as root."""
    folder, user = tempfile.mkdtemp(prefix="cubekv-peer-"), "nobody" if os.geteuid() == 0 else None
    try:
        shutil.chown(folder, user or os.geteuid())
        initdb = ["initdb", "--no-sync", "--locale=C", "--auth=trust", "--username=bench", folder]
        subprocess.run(initdb, user=user, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        settings = [f"--{name}={value}" for name, value in POSTGRESQL_SETTINGS.items()]
        command = ["postgres", "-D", folder, "-p", str(port), *settings]
        process = subprocess.Popen(command, user=user, cwd=folder, stderr=subprocess.PIPE, text=True)
        with stopped_after(process, port) as server:
            if not any("ready to accept connections" in line for line in process.stderr or []):
                sys.exit("PostgreSQL did not start")
            yield server
    finally:
        shutil.rmtree(folder)
