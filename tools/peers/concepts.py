"""The cube's own terms: a cover of five years, and CUBE SELECT beside the plain SQL that it stands for."""

import json
import random

from result import Result
from workspace import Workspace, require_equal

RUNS = 2001
TIME = "timestampadd('second', t_time, d_date)"
STAR = (
    "store_sales left join date_dim on ss_sold_date_sk = d_date_sk left join time_dim on ss_sold_time_sk = t_time_sk"
    " left join store on ss_store_sk = s_store_sk"
)
DEFINITION = f"""
name = "timed"
fact = "store_sales"
dimensions = [{{ name = "ts", expr = "{TIME}", grains = ["hour", "day", "month"] }}, "s_store_id"]
measures = {{ sales = "sum(ss_ext_sales_price)" }}
joins = [
  {{ table = "date_dim", on = "ss_sold_date_sk = d_date_sk" }},
  {{ table = "time_dim", on = "ss_sold_time_sk = t_time_sk" }},
  {{ table = "store", on = "ss_store_sk = s_store_sk" }},
]
tables = {{ store_sales = "store_sales.parquet", date_dim = "date_dim.parquet", time_dim = "time_dim.parquet", store = "store.parquet" }}
"""


def cube_select(workspace: Workspace) -> list[Result]:
    (workspace.data / "timed.toml").write_text(DEFINITION, encoding="utf-8")
    workspace.cubekv("build", workspace.data / "timed.toml")
    stores = json.loads(workspace.cubekv("scan", "timed", "--by", "s_store_id", "--format", "json"))
    chance, asked, plain, points = random.Random(1), [], [], []
    for _ in range(RUNS):
        start, end = (
            f"{year}-01-{chance.randint(2, 28):02} {chance.randrange(9, 20, 2):02}:00:00"
            for year in (1998, 2003)
        )
        asked.append(f"cube select s_store_id, sales from timed where time_range_in(ts, '{start}', '{end}')")
        plain.append(
            f"select s_store_id, sum(ss_ext_sales_price) from {STAR} where {TIME} >= timestamp '{start}' and {TIME} < timestamp '{end}' group by 1"
        )
        points.append(f"where s_store_id = '{chance.choice(stores[1:])['s_store_id']}'")
    answers = [json.loads(workspace.cubekv("query", sql, "--format", "json")) for sql in (asked[0], plain[0])]
    require_equal("the answers", *([list(row.values()) for row in rows] for rows in answers))
    cells = json.loads(workspace.cubekv("explain", asked[0], "--format", "json"))["cells_read"]
    hourly = json.loads(
        workspace.cubekv("explain", asked[0].replace("select", "select ts,"), "--format", "json")
    )["cells_read"]
    one_store = "select sum(ss_ext_sales_price) from store_sales left join store on ss_store_sk = s_store_sk"
    shapes = [
        asked,
        plain,
        [f"cube select sales from timed {where}" for where in points],
        [f"{one_store} {where}" for where in points],
    ]
    (workspace.scratch / "queries.json").write_text(json.dumps(shapes), encoding="utf-8")
    micros = [
        repeated for _, repeated in workspace.in_process("sql", workspace.scratch / "queries.json", "256")
    ]
    workspace.cubekv("drop", "timed")
    return [
        Result(
            "five years by store, from and to odd hours", "cells", cells, {"the hourly cuboid": hourly}, 100
        ),
        Result("that as CUBE SELECT", "µs", micros[0], {"plain SQL": micros[1]}, 1 / 1.2),
        Result("one store's total as CUBE SELECT", "µs", micros[2], {"plain SQL": micros[3]}, 1 / 1.2),
    ]
