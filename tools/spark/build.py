"""Builds a cube on a Spark cluster. Other options go to `cubekv build`, such as --store DIR and --prune.

These scripts only distribute work. This one starts `cubekv build`, and does what that asks over a socket.
"""

import argparse
import atexit
import json
import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from files import Files
from jobs import FAILED, Failure, Jobs
from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException


def arguments() -> tuple[argparse.Namespace, list[str]]:
    usage = "spark-submit [Spark's options] tools/spark/build.py CUBE.toml [options]"
    parser = argparse.ArgumentParser(usage=usage, description=__doc__.splitlines()[0], allow_abbrev=False)
    program = os.environ.get("CUBEKV", "cubekv")
    parser.add_argument(
        "--cubekv", default=program, metavar="PROGRAM", help="default: $CUBEKV, or on the PATH"
    )
    parser.add_argument(
        "--executor-cubekv", metavar="PROGRAM", help="on the executors; default: the same path"
    )
    parser.add_argument(
        "--share-mb", type=float, default=512, metavar="N", help="the files of one task; default: 512"
    )
    parser.add_argument("--task-memory", metavar="SIZE", help="as in 2GB; default: half of its cores' share")
    options, rest = parser.parse_known_args()
    if not (found := shutil.which(options.cubekv)):
        parser.error(f"cannot find {options.cubekv}; name it with --cubekv")
    if not options.share_mb > 0:
        parser.error("--share-mb must be more than 0")
    options.cubekv = os.path.abspath(found)
    return options, rest


def services(options: argparse.Namespace) -> dict[str, Callable[..., object]]:
    """Starts Spark, and gives what answers each kind of request."""
    settings = SparkConf().setIfMissing("spark.sql.catalogImplementation", "hive")
    spark = SparkContext(conf=settings.setIfMissing("spark.log.level", "WARN"))
    atexit.register(spark.stop)
    threads = spark.getConf().get("spark.task.cpus", "1")
    memory = ["--memory", options.task_memory] if options.task_memory else []
    files = Files(spark)
    jobs = Jobs(
        spark, [options.executor_cubekv or options.cubekv, "task", "--threads", threads, *memory], files.sizes
    )

    def shares(size: int) -> int:
        cores = max(spark.defaultParallelism, int(spark.getConf().get("spark.cores.max", "1")))
        return int(max(cores // int(threads), math.ceil(size / (options.share_mb * 2**20)), 1))

    return {"list": files.listing, "fetch": files.fetch, "run": jobs.run, "shares": shares}


def reply(service: Callable[..., object], request: dict[str, Any]) -> object:
    try:
        return {"done": service(**request)}
    except Failure as failure:
        return failure.reply
    except (Py4JJavaError, PySparkException, OSError) as error:
        lines = str(
            error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
        ).splitlines()
        # A task's failure is at the end of its traceback.
        said = [line for line in lines if line.partition(":")[0].endswith("Error")] or lines
        return Failure(FAILED, f"Spark failed: {said[0]}").reply


def main() -> int:
    options, rest = arguments()
    with tempfile.TemporaryDirectory(prefix="cubekv-") as folder, socket.socket(socket.AF_UNIX) as listener:
        address = str(Path(folder) / "socket")
        listener.bind(address)
        listener.listen()
        listener.settimeout(0.1)
        with subprocess.Popen([options.cubekv, "build", "--cluster", address, *rest]) as build:
            while build.poll() is None:
                try:
                    connection, _ = listener.accept()
                except TimeoutError:
                    continue
                with connection, connection.makefile("r", encoding="utf-8") as requests:
                    started: dict[str, Callable[..., object]] = {}
                    for line in requests:
                        started = started or services(options)
                        [(kind, request)] = json.loads(line).items()
                        connection.sendall(json.dumps(reply(started[kind], request)).encode() + b"\n")
        return build.returncode


if __name__ == "__main__":
    sys.exit(main())
