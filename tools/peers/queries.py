"""The dashboard's SQL, beside DuckDB on the raw star and on summary tables."""

import json
import math
import random
import re
import tomllib
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import duckdb
from result import Result
from workspace import Workspace, require_equal, seconds

RUNS = 41
RAW_RUNS = 3
PARAMETERS = {
    "date": "d_date", "year": "d_year", "month": "d_moy", "quarter": "d_qoy", "store": "s_store_id",
    "item": "i_item_id", "category": "i_category", "marital": "cd_marital_status", "gender": "cd_gender",
    "potential": "hd_buy_potential",
}  # fmt: skip
SUMS = ["ss_ext_sales_price", "ss_net_profit", "ss_quantity"]
FALLBACK = (
    "select d_year, max(ss_list_price), sum(ss_coupon_amt), sum(ss_quantity) from store_sales"
    " join date_dim on ss_sold_date_sk = d_date_sk where ss_sales_price > 20 group by 1"
)
PER_QUARTER = (
    "select d_year, d_qoy, sum(sum_sales_price) from store_sales_cube"
    ' where `grouping__id` = conv("000000011", 2, 10) group by d_year, d_qoy'
)


def star(definition: dict[str, Any], sql: str) -> str:
    """The fact table, joined to the tables whose columns the SQL names."""
    prefixes = set(re.findall(r"\b([a-z]+)_", sql))
    joins = [join for join in definition["joins"] if join["on"].split(" = ")[1].split("_")[0] in prefixes]
    return "store_sales" + "".join(f" left join {join['table']} on {join['on']}" for join in joins)


def literal(value: object) -> str:
    return str(value) if isinstance(value, int) else f"{'' if isinstance(value, str) else 'date '}'{value}'"


def summarised(peer: duckdb.DuckDBPyConnection, definition: dict[str, Any], shape: str, table: str) -> str:
    """Makes a table of just this query's dimensions, sorted by its filters, and routes the query to it."""
    dimensions = [name for name in definition["dimensions"] if re.search(rf"\b{name}\b", shape)]
    filtered = shape.partition("STAR")[2].partition("group by")[0]
    keys = ", ".join(sorted(dimensions, key=lambda name: name not in filtered))
    sums = ", ".join(f"sum({column})::decimal(18,2) as {column}" for column in SUMS)
    counts = "count(*) as lines, count(ss_quantity) as counted"
    peer.execute(
        f"create table {table} as select {keys}, {sums}, {counts} from {star(definition, keys)} group by all order by {keys}"
    )
    routed = shape.replace("avg(ss_quantity)", "sum(ss_quantity) / sum(counted)").replace(
        "count(*)", "sum(lines)"
    )
    return routed.replace("STAR", table)


def checksum(rows: list[Any]) -> tuple[int, str]:
    numbers = (
        float(value)
        for row in rows
        for value in row
        if value is not None and not isinstance(value, str) and hasattr(value, "real")
    )
    return len(rows), f"{math.fsum(numbers):.9g}"


def dashboard(workspace: Workspace) -> list[Result]:
    workspace.ensure_built("dashboard")
    definition = tomllib.loads((workspace.data / "dashboard.toml").read_text(encoding="utf-8"))
    lines = (workspace.data / "dashboard.sql").read_text(encoding="utf-8").splitlines()
    shapes, peer, draw = (
        [line for line in lines if not line.startswith("--")],
        workspace.duckdb(),
        random.Random(1),
    )
    for table, file in definition["tables"].items():
        peer.execute(f"create table {table} as from read_parquet(?)", [str(workspace.data / file)])
    values = {
        name: peer.execute(
            f"select distinct {column} from {star(definition, column)} where {column} not null order by 1"
        ).fetchall()
        for name, column in PARAMETERS.items()
    }
    draws = [{name: literal(draw.choice(found)[0]) for name, found in values.items()} for _ in range(RUNS)]

    def instances(sql: str) -> list[str]:
        return [re.sub(r":(\w+)", r"{\1}", sql).format_map(drawn) for drawn in draws]

    def rows(sql: str) -> list[Any]:
        return peer.execute(sql).fetchall()

    def micros(queries: list[str]) -> float:
        return median(seconds(partial(peer.execute, sql)) for sql in queries) * 1e6

    raw = [instances(shape.replace("STAR", star(definition, shape))) for shape in shapes]
    (workspace.scratch / "queries.json").write_text(json.dumps(raw), encoding="utf-8")
    ours = workspace.in_process("sql", workspace.scratch / "queries.json", "256")
    results, on_raw = [], []
    for number, (shape, queries, (first, repeat)) in enumerate(zip(shapes, raw, ours, strict=True), 1):
        routed = instances(summarised(peer, definition, shape, f"summary{number}"))
        found = json.loads(workspace.cubekv("query", queries[0], "--cube-only", "--format", "json"))
        for sql in (queries[0], routed[0]):
            require_equal(
                f"the rows of query {number}", checksum([row.values() for row in found]), checksum(rows(sql))
            )
        on_raw.append(micros(queries[:RAW_RUNS]))
        results.append(
            Result(
                f"query {number} (first run {first:.0f} µs)",
                "µs",
                repeat,
                {"DuckDB's summary": micros(routed)},
                1,
            )
        )
    mean, firsts = (
        geometric_mean(result.ours for result in results),
        geometric_mean(first for first, _ in ours),
    )
    summaries = {"DuckDB's summaries": geometric_mean(min(result.peers.values()) for result in results)}
    return [
        *results,
        Result("first runs, geometric mean", "µs", firsts, summaries),
        Result("repeats, geometric mean", "µs", mean, summaries, 5),
        Result(
            "repeats, geometric mean", "µs", mean, {"DuckDB on the raw star": geometric_mean(on_raw)}, 200
        ),
        fallback(workspace),
        per_quarter(workspace),
    ]


def fallback(workspace: Workspace) -> Result:
    found = workspace.in_process("fallback", workspace.data, FALLBACK)
    return Result(
        "a query that falls back", "ms", found["cubekv"], {"DataFusion": found["DataFusion"]}, 1 / 1.1
    )


def per_quarter(workspace: Workspace) -> Result:
    workspace.ensure_built("store_sales_cube")
    read = json.loads(workspace.cubekv("explain", PER_QUARTER, "--format", "json"))
    size = (workspace.data / "store_sales.parquet").stat().st_size
    return Result(
        "read by the per-quarter query",
        "bytes",
        read["bytes_read"] + read["source_bytes_read"],
        {"the fact file": size},
        10_000,
    )
