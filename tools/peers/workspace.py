"""The data, the stores and the programs of one comparison."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, Self

import duckdb

THREADS = 2
ROOT = Path(os.environ["CUBEKV_ROOT"])
CACHE = Path(os.environ["CUBEKV_CACHE"])
TABLES = (
    "store_sales,item,customer,date_dim,customer_demographics,promotion,household_demographics,store,time_dim"
)


def generated(scale: int) -> Path:
    """The folder of TPC-DS at this scale, with the workloads' files."""
    data = CACHE / f"tpcds-{scale}"
    if not data.exists():
        print(f"generating TPC-DS at scale {scale} in {data}", file=sys.stderr)
        partial = tempfile.mkdtemp(dir=CACHE)
        generate = ["tpcgen-cli", "tpcds", "parquet", "-s", str(scale), "-o", partial, "--tables", TABLES]
        subprocess.run(generate, check=True)
        os.rename(partial, data)
    shutil.copytree(ROOT / "benches/workloads", data, dirs_exist_ok=True)
    return data


class Workspace:
    """The generated data is kept from run to run. Everything else is made anew."""

    def __init__(self, scale: int) -> None:
        self.data = generated(scale)
        self.scratch = Path(tempfile.mkdtemp(prefix="compare-", dir=CACHE))
        self.store = self.scratch / "store"
        os.environ["RAYON_NUM_THREADS"] = str(THREADS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.scratch)

    def command(self, *arguments: str | Path) -> list[str]:
        return [os.environ["CUBEKV"], "--store", str(self.store), *map(str, arguments)]

    def cubekv(self, *arguments: str | Path) -> str:
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout

    def ensure_built(self, cube: str) -> None:
        if not (self.store / f"{cube}.cube").exists():
            print(f"building {cube}", file=sys.stderr)
            self.cubekv("build", self.data / f"{cube}.toml")

    def in_process(self, *arguments: str | Path) -> Any:
        """What benches/peers prints: it times the library, and the peers that link into a program."""
        command = [os.environ["CUBEKV_PEERS"], str(self.store), *map(str, arguments)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def duckdb(self, path: str | Path = ":memory:") -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(path, config={"threads": THREADS, "preserve_insertion_order": False})
        connection.execute("set enable_progress_bar = false")
        return connection


def seconds(work: Callable[[], object], runs: int = 1) -> float:
    """The median time of `runs` runs."""

    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return median(once() for _ in range(runs))


def require_equal(what: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        sys.exit(f"{what} differ: cubekv has {str(ours)[:300]}, and the peer has {str(theirs)[:300]}")
