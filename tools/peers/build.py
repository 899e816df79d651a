"""A durable build of store_sales_cube, and its size."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from statistics import median
from typing import Any

import duckdb
from result import Result
from workspace import THREADS, Workspace, require_equal, seconds

CUBE = "store_sales_cube"
RUNS = 3
MEMORY_LIMIT_GB = 4


def store_sales_cube(workspace: Workspace) -> list[Result]:
    path = workspace.data / f"{CUBE}.toml"
    definition = tomllib.loads(path.read_text(encoding="utf-8"))
    database, peaks, ours, theirs = workspace.scratch / "cube.duckdb", [], [], []

    for _ in range(RUNS):
        if (workspace.store / f"{CUBE}.cube").exists():
            workspace.cubekv("drop", CUBE)
        database.unlink(missing_ok=True)
        os.sync()
        took, peak = usage(workspace.command("build", path, "--threads", str(THREADS)))
        ours.append(took)
        peaks.append(peak)
        theirs.append(seconds(lambda: build_peer(workspace, definition, database)))

    stats = json.loads(workspace.cubekv("stats", CUBE, "--format", "json"))
    with workspace.duckdb(database) as peer:
        counts = [count(peer, cuboid["id"]) for cuboid in stats["cuboids"]]
        require_equal("the cuboids' cells", [cuboid["cells"] for cuboid in stats["cuboids"]], counts)
        parquet = parquet_bytes(peer, stats, workspace.scratch / "cells.parquet")
    return [
        Result(f"build of {stats['cells']:,} cells", "s", median(ours), {"DuckDB": median(theirs)}, 4),
        Result("its peak memory", "GB", max(peaks) / 1e9, {"the limit": MEMORY_LIMIT_GB}, 1),
        Result("its size", "MB", stats["bytes"] / 1e6, {"sorted zstd Parquet": parquet / 1e6}, 1),
    ]


def usage(command: list[str]) -> tuple[float, int]:
    """Seconds and peak bytes. A child of this process would start from this process's own peak."""
    script = Path(__file__).with_name("usage.py")
    took, peak = subprocess.run(
        [sys.executable, script, *command], capture_output=True, check=True
    ).stdout.split()
    return float(took), int(peak)


def count(peer: duckdb.DuckDBPyConnection, cuboid: int) -> int:
    return int(peer.execute(f"select count(*) from c{cuboid}").fetchall()[0][0])


def build_peer(workspace: Workspace, definition: dict[str, Any], database: Path) -> None:
    """One table per cuboid, each from its smallest parent, with the row count that every cell has, in 64 bits."""
    dimensions, measures = definition["dimensions"], definition["measures"]
    base = 2 ** len(dimensions) - 1
    with workspace.duckdb(database) as peer:
        for table, file in definition["tables"].items():
            peer.read_parquet(str(workspace.data / file)).create_view(table)
        joins = " ".join(
            f"{join['type']} join {join['table']} on {join['on']}" for join in definition["joins"]
        )
        cells: dict[int, int] = {}
        peer.begin()
        for cuboid in range(base, -1, -1):
            parents = [cuboid | 1 << bit for bit in range(len(dimensions)) if not cuboid >> bit & 1]
            sums = [
                f"{f'sum({name})' if parents else sql}::decimal(18,2) as {name}"
                for name, sql in measures.items()
            ]
            source = (
                f"c{min(parents, key=cells.__getitem__)}"
                if parents
                else f"{definition['fact']} {joins} where {definition['filter']}"
            )
            sums.append(f"{'sum(row_count)' if parents else 'count(*)'}::bigint as row_count")
            columns = [name for bit, name in enumerate(dimensions) if cuboid >> bit & 1] + sums
            made = peer.execute(
                f"create table c{cuboid} as select {', '.join(columns)} from {source} group by all"
            )
            cells[cuboid] = made.fetchall()[0][0]
        peer.commit()
        peer.execute("checkpoint")


def parquet_bytes(peer: duckdb.DuckDBPyConnection, stats: dict[str, Any], path: Path) -> int:
    cuboids = " union all by name ".join(
        f"select {c['id']} as id, * from c{c['id']}" for c in stats["cuboids"]
    )
    peer.execute("set preserve_insertion_order = true; set max_expression_depth = 10000")
    ordered = f"from ({cuboids}) order by id, {', '.join(stats['rowkey'])}"
    peer.execute(f"copy ({ordered}) to ? (format parquet, compression zstd)", [str(path)])
    return path.stat().st_size
