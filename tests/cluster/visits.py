"""A star in many files with a measure of every kind, and a cube's cells for comparing."""

import json
import random
import subprocess
from pathlib import Path
from typing import Any

from harness import Store

SHOPS = "id,city\n1,Bern\n2,Zürich\n3,Lyon\n4,Lyon\n"
COLUMNS = ["day", "shop", "channel", "buyer", "code", "price", "weight"]
CUBE = """
name = "visits"
fact = "log"
filter = "channel is distinct from 'test'"
dimensions = ["day", "shop", "channel", "city", { name = "town", expr = "upper(shops.city)", derived = true }]
joins = [{ table = "shops", on = "shop = shops.id", type = "inner" }]
segments = { column = "day", every = "month" }
rowkey = { shard_by = "shop", shards = 2 }
storage = { cells_per_page = 64 }

[measures]
rows = "count(*)"
priced = "count(price)"
revenue = "sum(price)"
mean = "avg(price)"
spread = "stddev(price)"
mass = "sum(weight::double)"
least = "min(price)"
last = "max(buyer)"
buyers = "count(distinct buyer)"
codes = "count(distinct code)"
nearly = "approx_count_distinct(buyer)"
median = "approx_percentile(price, 0.5)"
best = "top_n(shop, weight, 3)"

[tables]
"""


def definition(log: str = '"log/"', shops: str = '"shops.csv"') -> str:
    return f"{CUBE}log = {log}\nshops = {shops}\n"


def rows(number: int, count: int = 400) -> str:
    """Each file has rows of every month, buyers of its own and of others, and codes on both sides of zero."""
    draw = random.Random(number)

    def row() -> str:
        day, channel = (
            f"2024-{draw.randint(1, 3):02}-{draw.randint(1, 9):02}",
            draw.choice(["web", "till", "test"]),
        )
        buyer, price = (
            f"b{draw.randrange(50 * number, 50 * number + 400)}",
            f"{draw.randrange(9999) / 100:.2f}",
        )
        values = [day, draw.randint(1, 5), channel, buyer, draw.randint(-300, 300), price, draw.randrange(99)]
        return ",".join("" if draw.random() < 0.02 else str(value) for value in values) + "\n"

    return ",".join(COLUMNS) + "\n" + "".join(row() for _ in range(count))


def run(store: Store, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        store.command(*arguments), cwd=store.folder, capture_output=True, text=True, check=False
    )


def printed(store: Store, *arguments: str) -> Any:
    done = run(store, *arguments, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout, parse_float=lambda digits: float(f"{float(digits):.9g}"))


def cells(store: Store) -> list[Any]:
    """Every cell of every cuboid, and the rowkey's order."""
    found = printed(store, "query", "--as-built", "select * from visits")
    assert found
    return [printed(store, "stats", "visits")["rowkey"], *sorted(found, key=str)]


def on_disk(folder: Path, files: dict[str, str], shops: str = SHOPS) -> Store:
    """A plain local build, to compare with."""
    folder.mkdir(exist_ok=True)
    store = Store(folder)
    for name, text in (files | {"../shops.csv": shops}).items():
        store.write(f"log/{name}", text)
    store.build(definition())
    return store
