"""The dashboard cube in monthly segments: a day's refresh, lookups, distinct counts, memory and growth."""

import json
import os
import shutil
from pathlib import Path
from statistics import median

from build import usage
from reads import KEY
from result import Result
from workspace import THREADS, Workspace, require_equal, seconds

MONTHLY = '\n[segments]\ncolumn = "d_date"\nevery = "month"\n'
UNIQUE_ID = '{ name = "line", expr = "ss_ticket_number * 1000000 + ss_item_sk" },'
LIMIT_MB = 512
RUNS = 3
DISTINCT = (
    "select d_year, d_moy, s_store_id, count(distinct ss_customer_sk) from store_sales"
    " left join date_dim on ss_sold_date_sk = d_date_sk left join store on ss_store_sk = s_store_sk group by all"
)


def variant(workspace: Workspace, name: str, edits: dict[str, str], tail: str = MONTHLY) -> Path:
    """dashboard.toml under another name, with some of its text replaced."""
    text = (workspace.data / "dashboard.toml").read_text(encoding="utf-8")
    for old, new in {'name = "dashboard"': f'name = "{name}"', **edits}.items():
        require_equal(f"the places of {old}", text.count(old), 1)
        text = text.replace(old, new)
    path = workspace.data / f"{name}.toml"
    path.write_text(text + tail, encoding="utf-8")
    return path


def subset(workspace: Workspace, name: str, condition: str) -> Path:
    """Some of the sales, in a file that is kept with the generated data."""
    path, partial = workspace.data / f"{name}.parquet", workspace.scratch / "partial.parquet"
    if not path.exists():
        sales = workspace.duckdb().read_parquet(str(workspace.data / "store_sales.parquet"))
        sales.filter(condition).write_parquet(str(partial))
        shutil.move(partial, path)
    return path


def build(workspace: Workspace, definition: Path, *options: str) -> tuple[float, int]:
    os.sync()
    return usage(workspace.command("build", definition, "--threads", str(THREADS), *options))


def afresh(workspace: Workspace, definition: Path, *options: str) -> tuple[float, int]:
    shutil.rmtree(workspace.store, ignore_errors=True)
    return build(workspace, definition, *options)


def one_day(workspace: Workspace) -> list[Result]:
    """The last day of December, which has the most sales and joins the largest segment."""
    day, folder = "ss_sold_date_sk is not distinct from 2452640", workspace.scratch / "sales"
    parts = [subset(workspace, "history", f"not ({day})"), subset(workspace, "one_day", day)]
    definition = variant(workspace, "nightly", {'"store_sales.parquet"': json.dumps(str(folder))})
    whole, added = [], []
    for _ in range(RUNS):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / parts[0].name).symlink_to(parts[0])
        whole.append(afresh(workspace, definition)[0])
        (folder / parts[1].name).symlink_to(parts[1])
        added.append(build(workspace, definition)[0])
    sales = workspace.duckdb().read_parquet([str(part) for part in parts])
    totals = json.loads(workspace.cubekv("get", "nightly", "--measures", "units", "--format", "json"))
    require_equal("the units sold", [(totals[0]["units"],)], sales.sum("ss_quantity").fetchall())
    moved = workspace.in_process("follow", "nightly", os.environ["CUBEKV"])
    shutil.rmtree(workspace.store)
    return [
        Result("adding one day", "s", median(added), {"the full build": median(whole)}, 20),
        Result("a lookup's move to a new version", "s", moved, {"the limit": 1}, 1),
    ]


def lookups(workspace: Workspace) -> list[Result]:
    workspace.ensure_built("dashboard")
    workspace.cubekv("build", variant(workspace, "monthly", {}))
    count = len(json.loads(workspace.cubekv("segments", "monthly", "--format", "json")))
    monthly, whole = workspace.in_process("points", "monthly,dashboard", KEY)
    workspace.cubekv("drop", "monthly")
    return [Result(f"point lookup on {count} segments", "µs", monthly, {"one segment": whole}, 1 / 1.5)]


def distinct(workspace: Workspace) -> list[Result]:
    measures = {"[measures]": '[measures]\ncustomers = "count(distinct ss_customer_sk)"'}
    took, _ = build(workspace, variant(workspace, "customers", measures))
    peer = workspace.duckdb()
    for table in ("store_sales", "date_dim", "store"):
        peer.execute(
            f"create table {table} as from read_parquet(?)", [str(workspace.data / f"{table}.parquet")]
        )
    found = json.loads(workspace.cubekv("query", DISTINCT, "--cube-only", "--format", "json"))
    require_equal(
        "distinct counts", {tuple(row.values()) for row in found}, set(peer.execute(DISTINCT).fetchall())
    )
    (workspace.scratch / "queries.json").write_text(json.dumps([[DISTINCT] * 22]), encoding="utf-8")
    [(_, micros)] = workspace.in_process("sql", workspace.scratch / "queries.json", "256")
    workspace.cubekv("drop", "customers")
    theirs = seconds(lambda: peer.execute(DISTINCT), runs=5)
    work = f"distinct customers by month and store (built in {took:.1f} s)"
    return [Result(work, "ms", micros / 1e3, {"DuckDB": theirs * 1e3}, 20)]


def sizes(workspace: Workspace, cube: str) -> list[tuple[int, int]]:
    cuboids = json.loads(workspace.cubekv("stats", cube, "--format", "json"))["cuboids"]
    return [(cuboid["cells"], cuboid["bytes"]) for cuboid in cuboids]


def memory(workspace: Workspace) -> list[Result]:
    results = []
    for work, tail in {"monthly": MONTHLY, "as one segment": ""}.items():
        definition = variant(workspace, "lines", {"dimensions = [": f"dimensions = [{UNIQUE_ID}"}, tail)
        unlimited, most = afresh(workspace, definition, "--memory", "1000GB")
        expected = sizes(workspace, "lines")
        took, peak = afresh(workspace, definition, "--memory", f"{LIMIT_MB}MB")
        cuboids = sizes(workspace, "lines")
        require_equal("the cuboids", cuboids, expected)
        work += f", base cuboid {cuboids[-1][1] >> 20} MB packed, {most >> 20} MB without a limit"
        results += [
            Result(f"peak memory, {work}", "MB", peak / 2**20, {"the limit": LIMIT_MB}, 1 / 1.25),
            Result("its time", "s", took, {"without a limit": unlimited}, 1 / 2),
        ]
    shutil.rmtree(workspace.store)
    return results


def growth(workspace: Workspace) -> list[Result]:
    tenth = subset(workspace, "tenth", "ss_ticket_number % 10 = 0")
    definitions = [
        variant(workspace, "monthly", {}),
        variant(workspace, "tenth", {"store_sales.parquet": tenth.name}),
    ]
    large, small = (median(afresh(workspace, path)[0] for _ in range(RUNS)) for path in definitions)
    shutil.rmtree(workspace.store)
    return [Result("ten times the rows", "s", large, {"a tenth of them": small}, 1 / 12)]
