"""Lookups and roll-ups on the dashboard cube's cuboid of date, store and customer."""

import json
import subprocess
from decimal import Decimal
from functools import partial

from result import Result
from workspace import Workspace, require_equal, seconds

CUBE = "dashboard"
KEY = "d_year,d_qoy,d_moy,d_date,s_store_id,cd_gender,cd_marital_status,cd_education_status"
TEXT_COLUMNS = KEY.split(",")[4:]
# Two leading columns, two late ones, and one of each.
ROLLUPS = ["d_year,d_moy", "cd_gender,cd_education_status", "d_year,s_store_id"]


def lookups(workspace: Workspace) -> list[Result]:
    workspace.ensure_built(CUBE)
    found = workspace.in_process("lookups", CUBE, KEY, workspace.scratch)

    def result(work: str, measure: str, goal: float = 0) -> Result:
        peers = {peer: found[peer][measure] for peer in ("SQLite", "RocksDB")}
        return Result(work, "µs", found["cubekv"][measure], peers, goal)

    return [
        result(f"point lookup among {found['cells']:,} cells, mean", "point_mean", 2),
        result("point lookup, p50", "point_p50", 2),
        result("point lookup, p99", "point_p99"),
        result(f"sum of a range of {found['range_cells']:,} cells, mean", "range_mean", 10),
    ]


def rollups(workspace: Workspace) -> list[Result]:
    workspace.ensure_built(CUBE)
    cells, peer = workspace.scratch / "cells.csv", workspace.duckdb()
    cells.write_text(workspace.cubekv("scan", CUBE, "--by", KEY, "--format", "csv"), encoding="utf-8")
    types = (
        "{d_year: smallint, d_qoy: tinyint, d_moy: tinyint, sales: 'decimal(18,2)', profit: 'decimal(18,2)'}"
    )
    peer.execute(f"create table staged as from read_csv(?, types = {types})", [str(cells)])
    # Enums and narrow integers let DuckDB group through its perfect hash table.
    for column in TEXT_COLUMNS:
        peer.execute(
            f"create type {column}_t as enum (select distinct {column} from staged where {column} not null)"
        )
    enums = ", ".join(f"{column}::{column}_t as {column}" for column in TEXT_COLUMNS)
    peer.execute(f"create table cells as select * replace ({enums}) from staged order by {KEY}")

    results = []
    for by in ROLLUPS:
        ours = workspace.in_process("rollup", CUBE, KEY, by)
        peer.execute(
            f"prepare rollup as select {by}, sum(sales), sum(profit), sum(units) from cells group by all"
        )
        rows = json.loads(workspace.cubekv("scan", CUBE, "--by", by, "--format", "json"), parse_float=Decimal)
        require_equal(
            "roll-ups", {tuple(row.values()) for row in rows}, set(peer.execute("execute rollup").fetchall())
        )
        theirs = seconds(lambda: peer.execute("execute rollup").fetchall(), runs=101)
        work = f"roll-up of {ours['cells']:,} cells to {by}"
        results.append(Result(work, "ms", ours["millis"], {"DuckDB": theirs * 1e3}, 2))
    return results


def process(workspace: Workspace) -> list[Result]:
    workspace.ensure_built("store_sales_cube")
    (workspace.scratch / "tiny.csv").write_text("k,v\na,1\n", encoding="utf-8")
    tiny = 'name = "tiny"\nfact = "t"\ndimensions = ["k"]\ntables.t = "tiny.csv"\nmeasures.s = "sum(v)"\n'
    (workspace.scratch / "tiny.toml").write_text(tiny, encoding="utf-8")
    workspace.cubekv("build", workspace.scratch / "tiny.toml")
    [cell] = json.loads(
        workspace.cubekv("scan", "store_sales_cube", "--by", KEY, "--limit", "1", "--format", "json")
    )
    key = [f"{dimension}={cell[dimension]}" for dimension in KEY.split(",")]

    def millis(*arguments: str) -> float:
        require_equal(
            "cells found", len(json.loads(workspace.cubekv("get", *arguments, "--format", "json"))), 1
        )
        run = partial(
            subprocess.run, workspace.command("get", *arguments), stdout=subprocess.DEVNULL, check=True
        )
        return seconds(run, runs=201) * 1e3

    large, small = millis("store_sales_cube", *key), millis("tiny", "k=a")
    return [Result("`cubekv get` as a process", "ms", large, {"a cube of one row": small}, 0.5)]
