"""Two cubes that use every concept, and queries whose rewritten SQL another engine must answer alike."""

import datetime
import json
import subprocess
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from harness import Store

TABLES = {
    "clicks": """select timestamptz '2024-10-20 00:00:00+00' + to_minutes(n * 37) as ts, n % 5 as shop, n % 11 as who,
        ['a', 'O''Hara', 'back\\slash', null][n % 4 + 1] as kind, (n % 97 / 4)::decimal(9, 2) as price
        from range(1200) as numbers(n)""",
    "daily": """select timezone('Europe/Zurich', ts)::date as day, kind, sum(price)::decimal(12, 2) as paid, count(*) as n
        from clicks where ts < '2024-11-05 00:00:00+01' group by all having day <> '2024-10-25'""",
    "shops": """select id, copied, 'r' || (id + month(copied)) % 3 as region
        from range(4) as ids(id), unnest([date '2024-10-22', date '2024-11-02']) as dates(copied)""",
    "refunds": "select date '2024-10-01' + n::int as day, ['a', 'z', null][n % 3 + 1] as kind, n as cents from range(70) as numbers(n)",
}

CUBES = [
    """
    name = "ads"
    fact = "clicks"
    timezone = "Europe/Zurich"
    dimensions = [{ name = "ts", grains = ["hour", "day", "month"] }, "kind", { name = "region", expr = "was.region" }]
    tables = { clicks = "clicks.parquet", daily = "daily.parquet", refunds = "refunds.parquet", "crm.shops" = { path = "shops.parquet", snapshot = "copied" } }
    joins = [{ table = "crm.shops", as = "was", on = "shop = was.id", as_of = "ts" }, { table = "crm.shops", on = "shop = shops.id" }]
    measures = { revenue = "sum(price)", hits = "count(*)", people = "count(distinct who)", spread = "stddev(price)" }
    expressions = { each = "revenue / hits" }

    [[facts]]
    table = "daily"
    grain = "day"
    dimensions = [{ name = "ts", expr = "day" }, "kind"]
    measures = { revenue = "sum(paid)", hits = "sum(n)" }

    [[facts]]
    table = "refunds"
    dimensions = ["kind"]
    measures = { refunded = "sum(cents)" }
    """,
    """
    name = "returns"
    fact = "refunds"
    filter = "cents > 3"
    dimensions = [{ name = "day", grains = ["day", "week", "month"] }, "kind"]
    tables = { refunds = "refunds.parquet" }
    measures = { total = "sum(cents)", large = "count(*) filter (where cents > 30)" }
    """,
]

QUERIES = [
    "cube select kind, each, hits from ads where time_range_in(ts, '2024-10-21-05', '2024-11-09-13:30') order by kind desc",
    "cube select ts, people from ads where time_range_in(ts, '2024-10-27', '2024-10-27-05') order by 1",
    "cube select ts_day, revenue from ads where kind in ('O''Hara', 'back\\slash') order by 1",
    "cube select region, shops.region as today, month(ts), people, spread from ads order by 1, 2, 3",
    "cube select kind, revenue, refunded from ads order by 1",
    "cube select day_week, dayofweek(day) = 1, total / (large - large), large, total % 7 from returns order by 1, 2",
    "cube select upper(kind), rank() over (order by kind), cast(total / 8 as int) from returns order by 1 limit 2",
    "cube select day_month, kind, total, grouping__id from returns group by day_month, kind with cube order by 4, 1, 2",
    "select concat(kind, '!'), avg(cents) from refunds where time_range_in(day, '2024-10-05', '2024-11') group by 1 order by 1",
]


def prepared(folder: Path) -> Store:
    store, duck = Store(folder), duckdb.connect()
    for name, sql in TABLES.items():
        duck.execute(f"create table {name} as {sql}")
        duck.execute(f"copy {name} to ?", [str(folder / f"{name}.parquet")])
    for definition in CUBES:
        store.build(definition)
    return store


def table_name(file: str) -> str:
    return "crm.shops" if file == "shops" else file


def plain(value: object) -> object:
    """Numbers to nine digits, and times as instants."""
    if isinstance(value, str) and value[:2] == "20" and len(value) >= 10:
        value = datetime.datetime.fromisoformat(value) if "T" in value else datetime.date.fromisoformat(value)
    if isinstance(value, datetime.datetime):
        return value.timestamp()
    return float(f"{value:.9g}") if isinstance(value, int | float | Decimal) else value


def check(store: Store, sql: str, dialect: str, run: Callable[[str], list[Any]]) -> None:
    def ours(*arguments: str) -> Any:
        return json.loads(
            subprocess.run(
                store.command(*arguments, "--format", "json"), stdout=subprocess.PIPE, check=True
            ).stdout
        )

    expected = [[plain(value) for value in row.values()] for row in ours("query", sql)]
    run("SET TIME ZONE 'UTC'")
    statements = ours("rewrite", sql, "--dialect", dialect)
    rows = [run(statement) for statement in statements][-1]
    assert expected
    assert [[plain(value) for value in row] for row in rows] == expected, statements
