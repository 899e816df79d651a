"""Builds beside a running server, and its shutdown."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import Server, Store, eventually

KEYS = 20
CUBE = """
name = 'c'
fact = 't'
dimensions = ['day', 'k']
tables.t = 't/'
segments = { column = 'day', every = 'month' }
measures.s = 'sum(v)'
"""


def add_file(store: Store, number: int) -> None:
    """Each file has two rows for each key, in two segments, and their values cancel."""
    rows = [
        f"2024-{month:02}-01,{key},{value}\n"
        for key in range(KEYS)
        for month, value in ((1, number), (2, -number))
    ]
    store.write(f"t/{number}.csv", "day,k,v\n" + "".join(rows))


@pytest.mark.parametrize("arguments", [[], ["--as-built"]])
def test_no_answer_fails_or_mixes_versions_while_builds_run(tmp_path, arguments):
    store, done, builds = Store(tmp_path), threading.Event(), 8
    add_file(store, 1)
    store.build(CUBE)

    def ask(number: int) -> set[int]:
        seen = [0]
        with server.connect() as client:
            while not done.wait(0.02):
                if number % 4:
                    rows = client.execute(
                        "select count(*), sum(v) from t where k = %s", [number % KEYS]
                    ).fetchall()
                else:
                    rows = client.execute("select count(*), sum(v) from t group by k").fetchall()
                [(count, total)] = set(rows)
                assert total == 0 and count % 2 == 0 and count >= seen[-1]
                seen.append(count)
        return set(seen)

    with Server(store, *arguments) as server, ThreadPoolExecutor(64) as threads:
        clients = [threads.submit(ask, number) for number in range(64)]
        try:
            for number in range(2, builds + 1):
                time.sleep(0.3)
                add_file(store, number)
                store.build(CUBE)
            time.sleep(1)
            assert server.connect().execute("select count(*) from t where k = 1").fetchone() == (2 * builds,)
        finally:
            done.set()
        assert len(set().union(*(client.result() for client in clients))) > 3


def test_a_server_follows_files_and_cubes_as_they_come_and_go(tmp_path):
    store, sql = Store(tmp_path), "select count(*) from t where k = 1"
    with Server(store) as server, server.connect() as client:
        assert server.api("/api/cubes") == []
        add_file(store, 1)
        store.build(CUBE)
        eventually(lambda: server.fetch("/api/query", {"sql": sql})[0].status == 200)
        assert [client.execute(sql).fetchone() for _ in range(3)] == [(2,)] * 3
        add_file(store, 2)
        eventually(lambda: client.execute(sql).fetchone() == (4,))
        assert "2.csv is new" in server.api("/api/cubes")[0]["stale"]
        subprocess.run(store.command("drop", "c"), check=True)
        eventually(lambda: server.fetch("/api/query", {"sql": sql})[0].status == 400)
        with pytest.raises(errors.ProgrammingError, match="unknown table"):
            client.execute(sql)


def test_a_query_on_the_files_reads_one_that_has_just_been_replaced(tmp_path):
    store = Store(tmp_path)
    add_file(store, 1)
    store.build(CUBE)
    with Server(store) as server, server.connect() as client:
        for value in (5, 66, 777):
            store.write("t/1.csv", f"day,k,v\n2024-01-01,1,{value}\n")
            assert client.execute("select max(v) from t").fetchone() == (value,)


def test_shutdown_lets_running_queries_finish(store):
    with Server(store) as server, server.connect() as idle, server.connect() as busy:
        # Far more than a socket holds, so the query runs for as long as its client takes no rows.
        rows = busy.cursor().stream("select a.*, lpad('', 999) from orders a, crm.shops b, crm.shops c")
        next(rows)
        with server.http_socket() as posting:
            posting.sendall(
                b"POST /api/query HTTP/1.1\r\nHost: localhost\r\nContent-Length: 23\r\nExpect: 100-continue\r\n\r\n"
            )
            assert b"100 Continue" in posting.recv(100)
            server.process.terminate()
            assert "stopping" in server.process.stderr.readline()
            eventually(lambda: not server.is_listening())
            posting.sendall(b'{"sql":"select 7 as n"}')
            assert b'{"n":7}' in posting.makefile("rb").read()
        with pytest.raises(errors.OperationalError, match="the server is stopping|closed"):
            idle.execute("select 1")
        assert server.process.poll() is None
        assert 1 + sum(1 for _ in rows) == 5000 * 25
        assert server.process.wait() == 0
