"""A build on Spark beside Spark SQL's own WITH CUBE, and a local build of 288 million rows."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

from build import CUBE, usage
from result import Result
from workspace import ROOT, THREADS, Workspace, generated, require_equal, seconds

WITH_CUBE = """
import sys
from pyspark.sql import SparkSession

spark, sql, output, *files = SparkSession.builder.getOrCreate(), *sys.argv[1:]
for file in files:
    spark.read.parquet(file).createTempView(file.split("/")[-1].removesuffix(".parquet"))
spark.sql(sql).write.parquet(output)
"""


def submit(master: str, *arguments: str | Path) -> None:
    command = ["spark-submit", "--master", master, "--conf", "spark.ui.enabled=false", *arguments]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def build_on_spark(definition: Path, store: Path) -> None:
    submit(f"local-cluster[{THREADS},1,2048]", ROOT / "tools/spark/build.py", definition, "--store", store)


def spark(workspace: Workspace) -> list[Result]:
    """Spark SQL runs in one JVM, which suits it best. cubekv also waits for two executors to start."""
    data, store, output = generated(1), workspace.scratch / "spark-store", workspace.scratch / "with-cube"
    path, script = data / f"{CUBE}.toml", workspace.scratch / "with_cube.py"
    cube = tomllib.loads(path.read_text(encoding="utf-8"))
    keys, sums = (
        ", ".join(cube["dimensions"]),
        ", ".join(f"{sql} {name}" for name, sql in cube["measures"].items()),
    )
    joins = " ".join(f"join {join['table']} on {join['on']}" for join in cube["joins"])
    sql = f"select {keys}, grouping__id id, {sums} from store_sales {joins} where {cube['filter']} group by {keys} with cube"
    script.write_text(WITH_CUBE, encoding="utf-8")
    settings = ["--driver-memory", "12g", "--conf", f"spark.sql.shuffle.partitions={2 * THREADS}"]
    settings += ["--conf", "spark.sql.autoBroadcastJoinThreshold=256MB"]
    files = [data / file for file in cube["tables"].values()]
    theirs = seconds(lambda: submit(f"local[{THREADS}]", *settings, script, sql, output, *files))
    ours = seconds(lambda: build_on_spark(path, store))
    total = f"select count(*) as cells, sum(sum_net_profit)::text as profit from {CUBE}"
    command = [os.environ["CUBEKV"], "--store", str(store), "query", total, "--format", "json"]
    found = tuple(json.loads(subprocess.check_output(command))[0].values())
    require_equal(
        "the cubes",
        [found],
        workspace.duckdb().execute(total.replace(CUBE, f"'{output}/*.parquet'")).fetchall(),
    )
    return [Result(f"build of {found[0]:,} cells on Spark", "s", ours, {"Spark SQL": theirs}, 5)]


def large(workspace: Workspace) -> list[Result]:
    """All of store_sales_cube's years, in monthly segments, at scale 100 and at a tenth of that."""
    local, earlier = [], workspace.store
    workspace.store = workspace.scratch / "large"

    def sizes() -> dict[str, int]:
        stats = json.loads(workspace.cubekv("stats", "large", "--format", "json"))
        workspace.cubekv("drop", "large")
        own = {key: stats[key] for key in ("rows", "cells", "bytes", "source_bytes")}
        return own | {"base_cells": stats["cuboids"][-1]["cells"]}

    for scale in (10, 100):
        path = generated(scale) / "large.toml"
        lines = path.with_name(f"{CUBE}.toml").read_text(encoding="utf-8").replace(CUBE, "large").splitlines()
        kept = "\n".join(line for line in lines if not line.startswith("filter"))
        path.write_text(f'{kept}\n[segments]\ncolumn = "d_date"\nevery = "month"\n', encoding="utf-8")
        took, peak = usage(workspace.command("build", path))
        print(f"scale {scale}: {(built := sizes())}, {peak / 1e9:.1f} GB of memory")
        local.append(took)
    on_spark = seconds(lambda: build_on_spark(path, workspace.store))
    require_equal("the cells", sizes()["cells"], built["cells"])
    workspace.store = earlier
    return [
        Result("build at scale 100", "s", local[1], {"ten at scale 10": 10 * local[0]}, 1 / 1.2),
        Result("that on Spark", "s", on_spark, {"locally": local[1]}),
    ]
