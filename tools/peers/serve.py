"""`cubekv serve` beside PostgreSQL on an indexed table of the same cells, and under a soak."""

import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import servers
from result import Result
from servers import Load, Server
from workspace import Workspace, require_equal

CUBE = "served"
SECONDS, ROUNDS, SOAK_SECONDS = 4, 3, 120
RANGE_CELLS = 1000
ONE = "where ss_promo_sk = :promotion and ss_sold_date_sk = :day;"
MANY = "where ss_promo_sk = :promotion and ss_sold_date_sk between :day and :end;"
# As each side is best asked: cubekv about the fact table, and PostgreSQL about its table of cells.
POINT = (
    f"select sum(ss_ext_sales_price), sum(ss_net_profit), sum(ss_quantity) from store_sales {ONE}",
    f"select sales, profit, units from cells {ONE}",
)
RANGE = (f"select sum(ss_quantity) from store_sales {MANY}", f"select sum(units) from cells {MANY}")
HEAVY = "select ss_store_sk, count(distinct ss_item_sk), avg(ss_list_price) from store_sales group by 1;"


def load_cells(workspace: Workspace, peer: Server) -> tuple[int, ...]:
    """Gives the count of cells, the last promotion, and the first and last days."""
    cells = workspace.cubekv("scan", CUBE, "--by", "ss_promo_sk,ss_sold_date_sk", "--format", "csv")
    [found] = peer.psql(
        "create table cells (ss_promo_sk int, ss_sold_date_sk int, sales numeric, profit numeric, units int);\n"
        f"copy cells from stdin (format csv, header);\n{cells}\\.\n"
        "create unique index on cells (ss_promo_sk, ss_sold_date_sk) include (sales, profit, units);\n"
        "vacuum (freeze, analyze) cells; checkpoint;\n"
        "select count(*), max(ss_promo_sk), min(ss_sold_date_sk), max(ss_sold_date_sk) from cells;"
    )
    return tuple(map(int, found.split("|")))


def middle(loads: list[Load]) -> Load:
    return sorted(loads, key=lambda load: load.per_second)[len(loads) // 2]


def queries(workspace: Workspace) -> list[Result]:
    workspace.ensure_built(CUBE)
    results = []
    with servers.cubekv(workspace.command()) as ours, servers.postgresql() as peer:
        cells, promotions, first, last = load_cells(workspace, peer)

        def script(sql: str, days: int = 1) -> str:
            end = f"\\set end :day + {days - 1}\n" if days > 1 else ""
            return f"\\set promotion random(1, {promotions})\n\\set day random({first}, {last - days + 1})\n{end}{sql}"

        draw = random.Random(1)
        keys = [(draw.randint(1, promotions), draw.randint(first, last)) for _ in range(500)]
        variables = [
            f"\\set promotion {key}\n\\set day {day}\n\\set end {day + RANGE_CELLS - 1}\n"
            for key, day in keys
        ]
        for pair in (POINT, RANGE):
            # A sum of no rows is a row of NULLs.
            answers = [
                [row for row in side.psql("".join(f"{own}{sql}\n" for own in variables)) if row.strip("|")]
                for side, sql in zip((ours, peer), pair, strict=True)
            ]
            require_equal("served answers", *answers)

        for work, pair, days, mode, goal in [
            (f"prepared point query among {cells:,} cells", POINT, 1, "prepared", 2),
            ("point query as text", POINT, 1, "simple", 3),
            (f"prepared sum of a range of {RANGE_CELLS:,} cells", RANGE, RANGE_CELLS, "prepared", 5),
        ]:
            sides = [(ours, script(pair[0], days)), (peer, script(pair[1], days))]
            rounds = [[side.load(sql, mode, SECONDS) for side, sql in sides] for _ in range(ROUNDS)]
            own, other = (middle(list(loads)) for loads in zip(*rounds, strict=True))
            rates = f"{work}, {own.per_second:,.0f} and {other.per_second:,.0f} a second"
            results += [
                Result(rates, "µs", 1e6 / own.per_second, {"PostgreSQL": 1e6 / other.per_second}, goal),
                Result(
                    f"{work}, p99", "µs", own.p99_micros, {"PostgreSQL": other.p99_micros}, int(goal == 2)
                ),
                Result(f"{work}, server CPU", "µs", own.server_micros, {"PostgreSQL": other.server_micros}),
            ]
        results += beside_heavy(ours, script(POINT[0]))
    return results + soak(workspace)


def beside_heavy(server: Server, points: str) -> list[Result]:
    seconds = SECONDS * ROUNDS
    idle, alone = server.load(points, "prepared", seconds), server.load(HEAVY, "simple", SECONDS, clients=1)
    with ThreadPoolExecutor() as threads:
        heavy = threads.submit(server.load, HEAVY, "simple", seconds + 1, clients=1)
        loaded = server.load(points, "prepared", seconds)
    work = f"point query beside a query on the files, {loaded.per_second:,.0f} a second, p99"
    return [
        Result(work, "µs", loaded.p99_micros, {"idle": idle.p99_micros}, 1 / 5),
        Result(
            "that query on the files", "s", 1 / heavy.result().per_second, {"alone": 1 / alone.per_second}
        ),
    ]


SOAK_KEYS = 100
SOAK_CUBE = """
name = "soak"
fact = "t"
dimensions = ["day", "k"]
tables.t = "t/"
segments = { column = "day", every = "month" }
measures = { total = "sum(v)", build = "max(v)" }
"""
# An answer from two versions, or from an older one than the client has seen, ends the run.
SOAK = rf"""
\set k random(1, {SOAK_KEYS})
\if :k > 2
select max(v) as least, max(v) as most, sum(v) as total from t where k = :k \gset
\else
select min(n) as least, max(n) as most, sum(s) as total from (select max(v) n, sum(v) s from t group by k) \gset
\endif
\if :total != 0 or :least != :most or :least < :last
\set wrong 1 / 0
\endif
\set last :least
"""


def soak(workspace: Workspace) -> list[Result]:
    """64 clients, while a file is replaced and built. Its rows lie in two segments, and cancel."""
    folder = workspace.scratch / "soak"
    (folder / "t").mkdir(parents=True)
    (folder / "soak.toml").write_text(SOAK_CUBE, encoding="utf-8")
    command = [os.environ["CUBEKV"], "--store", str(folder / "store")]

    def build(number: int) -> None:
        rows = (f"2024-01-01,{key},{number}\n2024-02-01,{key},{-number}\n" for key in range(1, SOAK_KEYS + 1))
        (folder / "new").write_text("day,k,v\n" + "".join(rows), encoding="utf-8")
        shutil.move(folder / "new", folder / "t/rows.csv")
        subprocess.run([*command, "build", folder / "soak.toml"], capture_output=True, check=True)

    build(1)
    sizes: list[float] = []
    lags = []
    with servers.cubekv(command, "--as-built") as server, ThreadPoolExecutor() as threads:
        clients = threads.submit(server.load, SOAK, "prepared", SOAK_SECONDS, clients=64)
        while not clients.done():
            build(len(sizes) + 2)
            built, rows = time.perf_counter(), str(len(sizes) + 2)
            while server.psql("select max(v) from t where k = 1") != [rows]:
                time.sleep(0.01)
            lags.append(time.perf_counter() - built)
            sizes.append(server.resident_bytes() / 1e6)
            time.sleep(0.3)
    quarter = len(sizes) // 4
    work = f"soak of {clients.result().queries:,} checked answers over {len(sizes)} builds, last quarter's memory"
    return [
        Result(
            work,
            "MB",
            median(sizes[-quarter:]),
            {"second quarter's": median(sizes[quarter : 2 * quarter])},
            0.9,
        ),
        Result("longest wait for a build's rows", "s", max(lags), {"the promise": 1}, 1),
    ]
