"""Runs `cubekv task` on the executors, and moves the files that tasks read and write."""

import itertools
import json
import math
import os
import re
import subprocess
import tempfile
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pyspark import RDD, SparkContext, SparkFiles, StorageLevel

BLOCK_BYTES = 4 << 20
# The most that comes to the driver in one trip, and the trips that are under way at once.
TRIP_BYTES, TRIPS = 64 << 20, 2
TRIP_BLOCKS = TRIP_BYTES // BLOCK_BYTES
# Spark reads a file whole, into one Java array.
MOST_FILE_BYTES = 2**31 - 9
# cubekv's exit codes. No retry mends a wrong definition or wrong data.
FAILED, INVALID, DATA = 1, 2, 3


class Block(NamedTuple):
    """Some bytes of a file that a task reads or has written. Each task first writes a `report`."""

    task: int
    attempt: str
    name: str
    offset: int
    data: bytes


class Failure(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.reply = {"failed": {"code": code, "message": message}}


def save(folder: Path, block: Block) -> None:
    path = folder / block.name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("r+b" if path.exists() else "wb") as file:
        file.seek(block.offset)
        file.write(block.data)


def run_task(command: list[str], task: int, inputs: Iterable[Block]) -> Iterator[Block]:
    """On an executor. A failure that is raised makes Spark try the task again."""
    disk = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    with tempfile.TemporaryDirectory(dir=disk) as name:
        folder, attempt = Path(name).resolve(), uuid.uuid4().hex
        (folder / "shared").symlink_to(Path(SparkFiles.getRootDirectory()).resolve())
        for block in inputs:
            save(folder, block)
        environment = os.environ | {"TMPDIR": str(folder)}
        done = subprocess.run(
            [*command, str(task)], cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        message = done.stderr.strip().removeprefix("error: ")
        if done.returncode not in (0, INVALID, DATA):
            raise RuntimeError(f"cubekv ended with {done.returncode}: {message}")
        back, kept = (sorted(folder.glob(f"{kind}/*")) for kind in ("back", "kept"))
        blocks = sum(math.ceil(path.stat().st_size / BLOCK_BYTES) for path in back)
        size = sum(path.stat().st_size for path in back)
        report = {"code": done.returncode, "message": message, "blocks": blocks, "bytes": size}
        yield Block(task, attempt, "report", 0, json.dumps(report).encode())
        for path in back + kept:
            with path.open("rb") as file:
                for at, data in enumerate(iter(partial(file.read, BLOCK_BYTES), b"")):
                    yield Block(task, attempt, str(path.relative_to(folder)), at * BLOCK_BYTES, data)


def pass_over(rest: Iterator[Block]) -> None:
    """Spark replaces a Python process that leaves input unread, which costs more than reading a little."""
    deque(itertools.islice(rest, 4 * TRIP_BLOCKS), maxlen=0)


def first_blocks(most_bytes: int, blocks: Iterable[Block]) -> Iterator[Block]:
    """A task's report, and what goes back if that is small."""
    rest = iter(blocks)
    yield (head := next(rest))
    report = json.loads(head.data)
    yield from itertools.islice(rest, report["blocks"] if report["bytes"] <= most_bytes else 0)
    pass_over(rest)


def some_blocks(start: int, count: int, blocks: Iterable[Block]) -> Iterator[Block]:
    """A task's report, and some of what goes back."""
    rest = iter(blocks)
    yield (head := next(rest))
    yield from itertools.islice(rest, start, min(start + count, json.loads(head.data)["blocks"]))
    pass_over(rest)


def routed(routes: dict[tuple[int, str], tuple[int, int]], block: Block) -> Iterator[tuple[int, Block]]:
    if route := routes.get((block.task, block.name)):
        yield route[0], block._replace(name=f"parts/{route[1]}")


def staged(numbers: dict[str, int], file: tuple[str, bytes]) -> Block:
    return Block(0, "", f"files/{numbers[file[0]]}", 0, file[1])


class Jobs:
    def __init__(self, spark: SparkContext, command: list[str], sizes: dict[str, int]) -> None:
        """`sizes` has those of the files that have been listed."""
        self.spark, self.command, self.sizes = spark, command, sizes
        self.outputs: dict[int, RDD[Block]] = {}
        spark.addPyFile(__file__)

    def _files(self, urls: list[str]) -> RDD[Block]:
        """One partition, which has these files."""
        if not urls:
            return self.spark.parallelize([], 1)
        for url in urls:
            if self.sizes[url] > MOST_FILE_BYTES:
                raise Failure(DATA, f"{url} is over 2 GiB, the most that Spark reads as one file; split it")
        # Hadoop takes a list of globs, and ends each at a comma outside braces.
        globs = ",".join(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", url).replace(",", "{\\,}") for url in urls)
        return (
            self.spark.binaryFiles(globs)
            .map(partial(staged, {url: at for at, url in enumerate(urls)}))
            .coalesce(1)
        )

    def _inputs(self, tasks: list[Any]) -> RDD[Block]:
        """A partition for each task."""
        if any(task["files"] for task in tasks):
            return self.spark.union([self._files(task["files"]) for task in tasks])
        routes: dict[int, dict[tuple[int, str], tuple[int, int]]] = {}
        for number, task in enumerate(tasks):
            for slot, (job, maker, name) in enumerate(task["parts"]):
                routes.setdefault(job, {})[maker, f"kept/{name}"] = number, slot
        if not routes:
            return self.spark.parallelize([], len(tasks))
        parts = self.spark.union(
            [self.outputs[job].flatMap(partial(routed, own)) for job, own in routes.items()]
        )
        return parts.partitionBy(len(tasks), int).values()

    def run(self, job: int, shared: list[str], tasks: list[Any]) -> None:
        for file in shared:
            self.spark.addFile(file)
        command = [*self.command, f"shared/{Path(shared[0]).name}"]
        # Kept on the executors' disks. Spark makes again whatever a lost one had.
        outputs = (
            self._inputs(tasks)
            .mapPartitionsWithIndex(partial(run_task, command))
            .persist(StorageLevel.DISK_ONLY)
        )
        self.outputs[job] = outputs
        first = outputs.mapPartitions(partial(first_blocks, TRIP_BYTES // len(tasks))).collect()
        each = [list(blocks) for _, blocks in itertools.groupby(first, lambda block: block.task)]
        with ThreadPoolExecutor(TRIPS) as trips:
            list(trips.map(partial(self._bring, outputs), each, [Path(task["into"]) for task in tasks]))

    def _bring(self, outputs: RDD[Block], blocks: list[Block], folder: Path) -> None:
        """Saves all that one attempt at a task sent back. Two attempts' files may differ, so they are never mixed."""
        attempt, saved = blocks[0].attempt, 0
        while True:
            head, *rest = blocks
            report = json.loads(head.data)
            if report["code"]:
                raise Failure(report["code"], report["message"])
            if head.attempt != attempt:
                for path in folder.glob("*"):
                    path.unlink()
                attempt, saved, rest = head.attempt, 0, []
            for block in rest:
                save(folder, block._replace(name=block.name.removeprefix("back/")))
            saved += len(rest)
            if saved == report["blocks"]:
                return
            blocks = self.spark.runJob(outputs, partial(some_blocks, saved, TRIP_BLOCKS), [head.task])
