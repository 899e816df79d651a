"""Random nestings of standard SQL give DuckDB's rows, or an error. SEEDS=100 tries more of them."""

import os
import random
import subprocess
from collections import Counter
from collections.abc import Iterator

import duckdb
import psycopg
import pytest

from harness import Server, Store

# Only the first has a cube.
TABLES = {
    "t": "a,b\n1,1\n1,2\n2,0\n2,0\n,2\n3,\n,1\n0,3\n",
    "u": "a,b\n1,2\n1,2\n4,1\n,0\n2,\n0,0\n",
    "v": "a,b\n1,0\n2,2\n3,1\n",
}
CUBE = """
name = "c"
fact = "t"
dimensions = ["a", "b"]
tables = { t = "t.csv" }
measures = { total = "sum(b)" }
"""
AGGREGATES = ["count(*)", "count({})", "count(distinct {})", "sum({})", "min({})", "max({})"]
WINDOWS = [
    "rank() over (order by {0} nulls first)",
    "sum({0}) over (w order by {0} nulls last)",
    "count(*) over w",
]


class Queries:
    """Each has two columns, a and b, of numbers that a float holds exactly."""

    def __init__(self, seed: int) -> None:
        self.draw, self.aliases = random.Random(seed), 0

    def one(self, *choices: str) -> str:
        return self.draw.choice(choices)

    def source(self, depth: int) -> tuple[str, str]:
        self.aliases += 1
        alias = f"s{self.aliases}"
        rows = f"({self.query(depth - 1)})" if depth and self.draw.random() < 0.7 else self.one(*TABLES)
        return f"{rows} {alias}", alias

    def column(self, *tables: str) -> str:
        return f"{self.one(*tables)}.{self.one('a', 'b')}"

    def value(self, *tables: str) -> str:
        own, other = self.column(*tables), self.column(*tables)
        chosen = f"case when {own} is null then 1 else {other} end"
        part = self.one(f"{own} * 0.5", f"{own} / 2", f"case when {own} = 1 then 1 else 0.5 end")
        return self.one(own, own, own, own, "1", f"{own} + {other}", f"coalesce({own}, 0)", chosen, part)

    def test(self, *tables: str) -> str:
        own, number = self.value(*tables), self.one("0", "1", "2")
        compared = f"{own} {self.one('=', '<>', '<', '>=', 'is distinct from', 'is not distinct from')}"
        listed = f"{own} {self.one('in', 'not in')} ({number}, {self.one('3', 'null')})"
        contrary = f"{own} = 1 and {own} = 2"
        bounds = f"{compared} {self.one(number, 'null')} and {number} {self.one('=', '<', '>=')} {own}"
        others = f"{compared} {self.value(*tables)}"
        return self.one(f"{compared} {number}", others, f"{own} is null", listed, contrary, bounds)

    def subquery_test(self, depth: int, outer: str) -> str:
        rows, inner = self.source(depth)
        related = f"{self.column(inner)} {self.one('=', '=', '<')} {self.column(outer)}"
        total = self.one(*AGGREGATES).format(self.column(inner))
        chosen = f"from {rows} where {self.one(self.test(inner), related, related)}"
        having = self.one("", "", f"having {total} > 1", "having count(*) = 0")
        values, single = f"(select {self.value(inner)} {chosen})", f"(select {total} {chosen} {having})"
        own, either = self.value(outer), self.one(values, values, single)
        quantified = f"{own} {self.one('> all', '<= any')} {either}"
        return self.one(
            f"{own} in {either}",
            f"{own} not in {either}",
            f"exists {either}",
            quantified,
            f"{own} = {single}",
        )

    def condition(self, depth: int, *tables: str) -> str:
        first = self.subquery_test(depth, tables[0]) if self.draw.random() < 0.3 else self.test(*tables)
        both = f"{first} {self.one('and', 'or')} {self.test(*tables)}"
        return self.one(first, first, both, f"not ({both})", f"({first}) is not false")

    def query(self, depth: int) -> str:
        rows, own = self.source(depth)
        key, other = self.column(own), self.column(own)
        total = self.one(*AGGREGATES).format(other)
        where = self.one("", f"where {self.condition(max(depth - 1, 0), own)}")
        having = self.one("", "", f"having {total} > 1", f"having {total} = 1 and {total} = 2")
        right, second = self.source(depth)
        join = f"{rows} {self.one('inner', 'left', 'right', 'full')} join {right}"
        on = f"on {key} = {self.column(second)} {self.one('', 'and ' + self.test(own, second))}"
        pair = f"{self.value(own, second)} a, {self.value(own, second)} b"
        keys = self.one(key, key, f"rollup ({key})", f"cube ({own}.a, {own}.b)")
        operator = self.one("union", "intersect", "except") + self.one("", " all")
        return self.one(
            f"select {self.one('', 'distinct')} {self.value(own)} a, {self.value(own)} b from {rows} {where}",
            f"select {key} a, {total} b from {rows} {where} group by {keys} {having}",
            f"select {self.one('1', 'count(*)')} a, {total} b from {rows} {where} {having}",
            f"select {pair} from {join} {on} {self.one('', 'where ' + self.test(own, second))}",
            f"select a, {self.one(own, second)}.b from {join} using (a)",
            f"select a, b from {rows} {where} {operator} select b, a from {right}",
            f"select a, b from {rows} {where} order by a nulls first, b nulls last limit 3 offset 1",
            f"select {key} a, {self.one(*WINDOWS).format(other)} b from {rows} {where} window w as (partition by {key})",
        )


@pytest.fixture(scope="module")
def engines(
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[tuple[psycopg.Connection, duckdb.DuckDBPyConnection]]:
    store, duck = Store(tmp_path_factory.mktemp("standard")), duckdb.connect()
    duck.execute("pragma disable_optimizer")
    for name, rows in TABLES.items():
        store.write(f"{name}.csv", rows)
        path = store.folder / f"{name}.csv"
        duck.execute(f"create table {name} as from read_csv(?)", [str(path)])
        if name != "t":
            subprocess.run(
                store.command("query", f"create external table {name} location '{path}'"), check=True
            )
    store.build(CUBE)
    with Server(store) as server, server.connect(prepare_threshold=None) as client:
        yield client, duck


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "3"))))
def test_rows_are_duckdbs(engines: tuple[psycopg.Connection, duckdb.DuckDBPyConnection], seed: int) -> None:
    (client, duck), queries, answered = engines, Queries(seed), 0
    for sql in (queries.query(number % 3) for number in range(200)):
        try:
            rows = client.execute(sql).fetchall()
        except (psycopg.ProgrammingError, psycopg.DataError):
            continue
        answered += 1
        assert Counter(rows) == Counter(duck.execute(sql).fetchall()), sql
    assert answered > 160
