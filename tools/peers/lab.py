"""The design lab: estimates against builds, advice against the full cube, and filters against rowkey orders."""

import json
import random
import shutil
import tomllib
from pathlib import Path
from statistics import median
from typing import Any

from refresh import afresh, variant
from result import Result
from workspace import Workspace, require_equal, seconds

CUBE = "store_sales_cube"
QUERIES = 200
RUNS = 3


def estimates(workspace: Workspace) -> list[Result]:
    results = []
    for path in (workspace.data / f"{CUBE}.toml", variant(workspace, "monthly", {})):
        build, _ = afresh(workspace, path)
        took = seconds(lambda: workspace.cubekv("estimate", path), RUNS)  # noqa: B023
        stats = json.loads(workspace.cubekv("stats", path.stem, "--format", "json"))
        results.append(Result(f"estimate of {path.stem}", "s", took, {"its build": build}, 1))
        for figure, limit in {"cells": 3, "bytes": 15}.items():
            error = max(abs(stats[f"estimated_{figure}"] / stats[figure] - 1) * 100, 1e-3)
            results.append(Result(f"its error in {figure}", "%", error, {"the limit": limit}, 1))
    shutil.rmtree(workspace.store)
    return results


class Star:
    """Writes queries that a definition's cube answers."""

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self.workspace, self.path = workspace, path
        self.definition = tomllib.loads(path.read_text(encoding="utf-8"))
        self.dimensions: list[str] = self.definition["dimensions"]
        workspace.cubekv("build", path)
        self.values = {dimension: self.literals(dimension) for dimension in self.dimensions}

    def literals(self, dimension: str) -> list[str]:
        rows = json.loads(
            self.workspace.cubekv("scan", self.path.stem, "--by", dimension, "--format", "json")
        )
        values = [row[dimension] for row in rows if row[dimension] is not None]
        return [f"'{value}'" if isinstance(value, str) else str(value) for value in values]

    def sql(self, by: list[str], conditions: list[str]) -> str:
        joins = [
            f"{join.get('type', 'left')} join {join['table']} on {join['on']}"
            for join in self.definition["joins"]
        ]
        where = [*conditions, *filter(None, [self.definition.get("filter")])]
        return " ".join(
            [
                f"select {', '.join([*by, *self.definition['measures'].values()])}",
                f"from {self.definition['fact']} {' '.join(joins)}",
                f"where {' and '.join(where)}" if where else "",
                f"group by {', '.join(by)}" if by else "",
            ]
        )

    def equality(self, chance: random.Random, dimension: str) -> str:
        return f"{dimension} = {chance.choice(self.values[dimension])}"

    def save(self, name: str, queries: list[str]) -> Path:
        path = self.workspace.scratch / f"{name}.sql"
        path.write_text(";\n".join(queries), encoding="utf-8")
        return path

    def advised(self, workload: Path, *options: str) -> Path:
        path = self.workspace.scratch / "advised.toml"
        advice = self.workspace.cubekv("advise", self.path, "--workload", workload, *options)
        path.write_text(advice, encoding="utf-8")
        return path


def experiment(workspace: Workspace, *arguments: str | Path) -> Any:
    return json.loads(
        workspace.cubekv("experiment", *arguments, "--scratch", workspace.scratch, "--format", "json")
    )


def advice(workspace: Workspace) -> list[Result]:
    star, results = Star(workspace, workspace.data / f"{CUBE}.toml"), []
    tenth = json.loads(workspace.cubekv("stats", CUBE, "--format", "json"))["bytes"] // 10

    def query(chance: random.Random, filtered: float) -> str:
        chosen = chance.sample(star.dimensions, chance.randint(1, 4))
        fixed = [dimension for dimension in chosen if chance.random() < filtered]
        by = [dimension for dimension in chosen if dimension not in fixed]
        return star.sql(by, [star.equality(chance, dimension) for dimension in fixed])

    for work, filtered in {"GROUP BY": 0.0, "half of them filters": 0.5}.items():
        chance = random.Random(1)
        given, judged = (
            star.save(name, [query(chance, filtered) for _ in range(QUERIES)]) for name in ("given", "judged")
        )
        advised = star.advised(given, "--budget", f"{tenth >> 10}KB")
        full, ours = experiment(workspace, star.path, advised, "--workload", judged)
        require_equal("the queries on the files", ours["missed"], 0)
        work = f"advice for one to four dimensions, {work}: {ours['cuboids']} cuboids"
        results += [
            Result(work, "MB", ours["bytes"] / 1e6, {"all 512": full["bytes"] / 1e6}, 10),
            Result("their mean latency", "µs", ours["mean_us"], {"all 512": full["mean_us"]}, 1 / 1.5),
        ]
    return results


def base_only(workspace: Workspace, name: str, dimensions: list[str], tail: str = "") -> Star:
    """The dashboard's star, as one cuboid of other dimensions."""
    definition = tomllib.loads((workspace.data / "dashboard.toml").read_text(encoding="utf-8"))
    lines = [
        f'name = "{name}"',
        'fact = "store_sales"',
        f"dimensions = {json.dumps(dimensions)}",
        "cuboids = []",
    ]
    lines += [tail, 'measures.sales = "sum(ss_ext_sales_price)"']
    lines += [f'tables.{table} = "{file}"' for table, file in definition["tables"].items()]
    lines += [f'[[joins]]\ntable = "{join["table"]}"\non = "{join["on"]}"' for join in definition["joins"]]
    path = workspace.data / f"{name}.toml"
    path.write_text("\n".join(lines), encoding="utf-8")
    return Star(workspace, path)


def last_column(workspace: Workspace) -> list[Result]:
    star = base_only(workspace, "last", ["d_date", "i_brand_id"], 'rowkey.order = ["d_date"]')
    chance = random.Random(1)
    conditions = [star.equality(chance, "i_brand_id") for _ in range(21)]
    workload = star.save("last", [star.sql([], [condition]) for condition in conditions])
    [ours, _, _, classic] = experiment(
        workspace, star.path, "--workload", workload, "--vary", "cells_per_page=1", "--vary", "skipping=off"
    )
    cells, peer = workspace.scratch / "cells.parquet", workspace.duckdb(workspace.scratch / "last.duckdb")
    workspace.cubekv("export", "last", "--output", cells)
    peer.execute(
        "create table cells as select d_date, i_brand_id::int as i_brand_id, sales::decimal(18,2) as sales"
        " from read_parquet(?) order by d_date, i_brand_id",
        [str(cells)],
    )
    peer.execute("prepare total as select sum(sales) from cells where i_brand_id = $1")
    brands = [condition.split()[-1] for condition in conditions]
    [cell] = json.loads(workspace.cubekv("get", "last", f"i_brand_id={brands[0]}", "--format", "json"))
    require_equal(
        "a brand's sales", cell["sales"], float(peer.execute(f"execute total({brands[0]})").fetchall()[0][0])
    )
    theirs = median(seconds(lambda: peer.execute(f"execute total({brand})"), 11) for brand in brands)  # noqa: B023
    workspace.cubekv("drop", "last")
    work = f"one of {len(star.values['i_brand_id'])} values of the last column of {ours['cells']:,} cells"
    return [
        Result(work, "µs", ours["p50_us"], {"DuckDB": theirs * 1e6}, 2),
        Result("the same", "µs", ours["p50_us"], {"a cell per key, without skipping": classic["p50_us"]}, 50),
    ]


def order(workspace: Workspace) -> list[Result]:
    """Each workload has its own favourite filters."""
    dimensions = ["d_date", "s_store_id", "i_category", "cd_education_status"]
    star, results = base_only(workspace, "orders", dimensions, 'filter = "ss_sold_date_sk >= 2452276"'), []
    for seed in range(1, RUNS + 1):
        chance = random.Random(seed)
        odds, queries = [chance.random() ** 2 for _ in dimensions], []
        for _ in range(QUERIES // 4):
            fixed = sorted(set(chance.choices(dimensions, odds, k=2)))
            by = chance.sample(
                [dimension for dimension in dimensions if dimension not in fixed], chance.randint(0, 1)
            )
            queries.append(star.sql(by, [star.equality(chance, dimension) for dimension in fixed]))
        workload = star.save("orders", queries)
        base = json.loads(workspace.cubekv("stats", "orders", "--format", "json"))["bytes"]
        advised = star.advised(workload, "--budget", f"{base * 11 // 10 >> 10}KB")
        chosen = ",".join(tomllib.loads(advised.read_text(encoding="utf-8"))["rowkey"]["order"])
        tried = experiment(workspace, advised, "--workload", workload, "--vary", "order=all")
        means = {row["variant"].removeprefix("order="): row["mean_us"] for row in tried}
        work = f"the advised order {chosen}, where the worst takes {max(means.values()):.0f} µs"
        results.append(Result(work, "µs", means[chosen], {"the best of 24": min(means.values())}, 1 / 1.2))
    workspace.cubekv("drop", "orders")
    return results
