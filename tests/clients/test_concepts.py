"""CUBE SELECT through the server, and rewritten for DuckDB."""

import subprocess

import duckdb
import psycopg
import pytest

import rewrites
from harness import STAR, Store


@pytest.fixture(scope="module")
def concepts(tmp_path_factory: pytest.TempPathFactory) -> Store:
    return rewrites.prepared(tmp_path_factory.mktemp("concepts"))


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
@pytest.mark.parametrize("sql", rewrites.QUERIES)
def test_duckdb_answers_the_rewritten_query_alike(concepts: Store, sql: str, dialect: str) -> None:
    duck = duckdb.connect()
    duck.execute("create schema crm")
    for file in rewrites.TABLES:
        path = str(concepts.folder / f"{file}.parquet")
        duck.execute(f"create table {rewrites.table_name(file)} as from read_parquet(?)", [path])

    def run(statement: str) -> list[tuple[object, ...]]:
        return [tuple(row.values()) for row in duck.execute(statement).to_arrow_table().to_pylist()]

    rewrites.check(concepts, sql, dialect, run)


def test_hive_gets_its_own_spellings_and_no_guess(concepts: Store) -> None:
    def rewritten(sql: str) -> subprocess.CompletedProcess[str]:
        command = concepts.command("rewrite", sql, "--dialect", "hive")
        return subprocess.run(command, capture_output=True, text=True, check=False)

    text = rewritten("cube select day_month, large from returns where kind <> 'it''s'").stdout
    assert "floor_month(" in text
    assert "count((CASE WHEN" in text
    assert "`refunds`.`kind` <> 'it\\047s'" in text
    assert (
        "`top_n` has no sure equivalent in hive"
        in rewritten("select top_n(kind, cents, 2) from refunds").stderr
    )


@pytest.mark.parametrize("prepare", [False, True])
def test_clients_ask_in_the_cubes_terms(
    client: psycopg.Connection, oracle: duckdb.DuckDBPyConnection, prepare: bool
) -> None:
    asked = "cube select city, revenue from sales where shop_id = %s and time_range_in(day, %s, '2024-03')"
    plain = f"select city, sum(price) from {STAR} where shop_id = ? and day >= ?::date and day < '2024-03-01' group by 1"
    for values in [(1, "2024-01-05"), (3, "2024-02-01"), (3, "2024-02-20")]:
        assert (
            client.execute(asked, values, prepare=prepare).fetchall()
            == oracle.execute(plain, values).fetchall()
        )
    for shop in (1, 2, 3, 1):
        found = client.execute(
            f"cube select units from sales where shop_id = {shop}", prepare=prepare
        ).fetchall()
        assert (
            found == oracle.execute("select sum(quantity) from orders where shop_id = ?", [shop]).fetchall()
        )
    assert (None, "hierarchy", None, "country > city") in client.execute("describe sales").fetchall()
