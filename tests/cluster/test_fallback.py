"""Queries that no cuboid answers, sent through beeline to Spark's Thrift server."""

import subprocess
from collections.abc import Iterator

import duckdb
import pytest

import rewrites
import services
from harness import Server, Store
from visits import printed, run

TEXTS = ["NULL", "", None, "a;b\n!sh echo\t-- ${x}", 'O\'Hara \\ "é😀"']
QUERIES = [
    "select who, count(*), sum(price), avg(price), max(ts), min(kind), max(price) > 24 from clicks group by 1 order by 2, 1 desc",
    "cube select who, ts_day, revenue from ads where time_range_in(ts, '2024-10-27', '2024-10-28') order by 1, 2",
    "select *, n + 1 as next from notes order by n",
    "select n from notes where note in ('NULL', 'a;b\n!sh echo\t-- ${x}', 'O''Hara \\ \"é😀\"') order by 1",
    "select day, cents / 0, null as nothing from refunds where cents < 3 union all select day, 1, null from refunds where cents = 9 order by 1",
    "select cents, $$a\\$$ as b, E'\\'c' as d from refunds where cents < 1",
    "select cents from refunds where cents < 0",
]


@pytest.fixture(scope="module")
def store(tmp_path_factory: pytest.TempPathFactory) -> Store:
    own = rewrites.prepared(tmp_path_factory.mktemp("fallback"))
    duck = duckdb.connect()
    duck.execute("create table notes as select unnest(?) as note, unnest(range(5)) as n", [TEXTS])
    duck.execute("copy notes to ?", [str(own.folder / "notes.parquet")])
    own.build(
        "name='noted'\nfact='notes'\ndimensions=[]\ntables.notes='notes.parquet'\nmeasures.n='count(*)'"
    )
    return own


@pytest.fixture(scope="module")
def options(store: Store) -> Iterator[list[str]]:
    port, beeline = services.free_port(), str(services.SPARK / "beeline")
    command = [services.SPARK / "spark-submit", "--master", "local[2]", "--class"]
    command += ["org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"]
    for setting in (
        "spark.ui.enabled=false",
        "spark.sql.shuffle.partitions=2",
        "spark.sql.session.timeZone=Asia/Tokyo",
    ):
        command += ["--conf", setting]
    command += ["spark-internal", "--hiveconf", f"hive.server2.thrift.port={port}"]
    command += ["--hiveconf", "hive.server2.thrift.bind.host=127.0.0.1"]
    with services.started(command, port, store.folder):
        url = f"jdbc:hive2://127.0.0.1:{port}/default;user=ann;password=hunter2"
        tables = [
            f"create table {name} using parquet location '{store.folder}/{name}.parquet';"
            for name in ("clicks", "refunds", "notes")
        ]
        subprocess.run([beeline, "-u", url, "-e", " ".join(tables)], check=True)
        yield ["--fallback", url, "--fallback-dialect", "spark", "--beeline", beeline]


@pytest.mark.parametrize("sql", QUERIES)
def test_the_endpoint_gives_what_the_files_do(store: Store, options: list[str], sql: str) -> None:
    assert "reading the files" in run(store, "query", sql).stderr
    assert printed(store, "query", sql, *options) == printed(store, "query", sql)


def test_only_what_needs_fact_files_is_sent(store: Store, options: list[str]) -> None:
    broken = [*options[:-1], "/bin/false"]
    assert printed(store, "query", "select count(*) as n from notes", *broken) == [{"n": 5}]
    assert "the fallback failed" in run(store, "query", QUERIES[2], *broken).stderr
    assert "has no cubes" in run(store, "query", "select * from notes, noted", *options).stderr
    assert "safely" in run(store, "query", 'select n as "a\\"", 1 as ""b" from notes', *options).stderr
    assert "cannot be sent" in run(store, "query", 'select n as "a;b" from notes', *options).stderr


def test_a_refusal_is_passed_on_without_the_password(store: Store, options: list[str]) -> None:
    done = run(store, "query", "select max(n) from daily", *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert "`daily` cannot be found" in done.stderr
    nobody = f"jdbc:hive2://127.0.0.1:{services.free_port()}/default;user=ann;password=hunter2"
    done = run(store, "query", QUERIES[2], "--fallback", nobody, *options[2:])
    assert "Connection refused" in done.stderr
    assert "hunter2" not in done.stderr


def test_a_server_sends_its_clients_queries(store: Store, options: list[str]) -> None:
    with Server(store, *options) as server, server.connect() as client:
        rows = client.execute("select note from notes where n >= %s order by n", [0]).fetchall()
        assert server.api("/api/explain", {"sql": "select note from notes"})["source_bytes_read"] == 0
    assert rows == [(text,) for text in TEXTS]
