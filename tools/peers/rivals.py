"""DuckDB with a sorted table for each cuboid, and ClickHouse with a projection for each."""

from pathlib import Path
from typing import Any

import duckdb
from chdb.session import Session
from inputs import Input
from workspace import THREADS, Workspace


class DuckDb:
    def __init__(self, workspace: Workspace, path: Path) -> None:
        self.workspace, self.path = workspace, path
        self.connection: duckdb.DuckDBPyConnection = workspace.duckdb(path)

    def build(self, source: Input, folder: Path, cuboids: list[list[str]]) -> None:
        """`cuboids` starts with the base. Each other comes from its smallest parent, unless a measure cannot."""
        options = {"csv": "read_csv(?, nullstr = 'NA')", "json": "read_json(?)", "parquet": "read_parquet(?)"}
        raw = options[source.suffix].replace("?", f"'{folder}/*'")
        adds, sizes = not any("distinct" in sql for sql in source.measures), dict[int, int]()
        self.connection.execute(f"begin; create temp {'view' if adds else 'table'} raw as from {raw}")
        for at, keys in enumerate(cuboids):
            parents = [other for other in sizes if adds and set(keys) <= set(cuboids[other])]
            measures = [
                f"{merged(sql, nth) if parents else sql} as m{nth}_"
                for nth, sql in enumerate(source.measures)
            ]
            rows = f"c{min(parents, key=sizes.__getitem__)}" if parents else "raw"
            select = (
                f"select {', '.join(keys + measures)} from {rows} group by all order by {', '.join(keys)}"
            )
            sizes[at] = self.rows(f"create table c{at} as {select}")[0][0]
        self.connection.execute("commit; checkpoint")

    def clear(self) -> None:
        self.connection.close()
        self.path.unlink()
        self.connection = self.workspace.duckdb(self.path)

    def rows(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()


def merged(sql: str, nth: int) -> str:
    """A measure, from a cuboid that has it."""
    return f"{sql[:3] if sql[:3] in ('min', 'max') else 'sum'}(m{nth}_)"


class ClickHouse:
    def __init__(self, folder: Path) -> None:
        self.session = Session(str(folder))
        self.session.query(f"set max_threads = {THREADS}, max_insert_threads = {THREADS}")

    def build(self, source: Input, folder: Path, cuboids: list[list[str]]) -> None:
        """The table has the columns in use, in the base cuboid's order. A key is never NULL."""
        form = {"csv": "CSVWithNames", "json": "JSONEachRow", "parquet": "Parquet"}[source.suffix]
        files = f"file('{folder}/*', {form})"
        self.session.query(
            "set format_csv_null_representation = 'NA', schema_inference_make_columns_nullable = 'auto'"
        )
        described = self.session.query(f"describe {files}", "TSV").data().splitlines()
        columns = {}
        for name, kind, *_ in (line.split("\t") for line in described):
            if name in source.dimensions:
                plain = kind.removeprefix("Nullable(").removesuffix(")")
                columns[name] = "LowCardinality(String)" if plain == "String" else plain
            elif any(name in sql.replace("(", " ").replace(")", " ").split() for sql in source.measures):
                columns[name] = kind
        parts = [f"{name} {kind}" for name, kind in columns.items()]
        for at, keys in enumerate(cuboids[1:]):
            parts.append(
                f"projection p{at} (select {', '.join(keys + source.measures)} group by {', '.join(keys)})"
            )
        self.session.query(
            f"create table t ({', '.join(parts)}) engine MergeTree order by ({', '.join(cuboids[0])})"
        )
        self.session.query(f"insert into t select {', '.join(columns)} from {files}")

    def clear(self) -> None:
        self.session.query("drop table if exists t sync")

    def settle(self) -> None:
        self.session.query("optimize table t final")

    def run(self, sql: str) -> object:
        return self.session.query(sql, "Native")
