"""Who gets in, what they cannot do, and the limits."""

import base64
import ssl
import subprocess
import urllib.request

import psycopg
import pytest
from psycopg import errors

from harness import ENDLESS, Server, eventually


def basic(password: str) -> str:
    return "Basic " + base64.b64encode(f"ann:{password}".encode()).decode()


def test_a_password_guards_both_addresses(store):
    password = "pässword: 1"
    with Server(store, CUBEKV_PASSWORD=password) as server:
        with server.connect(password=password, require_auth="scram-sha-256") as client:
            assert client.execute("select count(*) from orders").fetchone() == (5000,)
        with pytest.raises(errors.OperationalError, match="the password is wrong"):
            server.connect(password="other")
        with pytest.raises(errors.OperationalError, match="no password supplied"):
            server.connect()
        for path in (
            "/",
            "/metrics",
            "/api/cubes",
            "/kylin/api/tables_and_columns",
            "/kylin/api/user/authentication",
        ):
            refused = server.fetch(path)[0]
            assert (refused.status, refused.headers["WWW-Authenticate"][:5]) == (401, "Basic")
            statuses = [
                server.fetch(path, Authorization=basic(own))[0].status for own in (password[:-1], password)
            ]
            assert statuses == [401, 200]
        assert server.fetch("/health")[0].status == 200


def test_tls_is_on_both_addresses_and_required(store, tmp_path):
    cert, key, password = (str(tmp_path / name) for name in ("cert.pem", "key.pem", "password"))
    (tmp_path / "password").write_text("secret\n")
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([*make, "-out", cert, "-keyout", key], check=True, capture_output=True)
    with Server(store, "--tls-cert", cert, "--tls-key", key, "--password-file", password) as server:
        with server.connect(password="secret", sslmode="verify-full", sslrootcert=cert) as client:
            assert len(client.execute("select * from orders").fetchall()) == 5000
        with pytest.raises(errors.OperationalError, match="only TLS"):
            server.connect(password="secret", sslmode="disable")
        url = f"https://127.0.0.1:{server.http_port}/api/cubes"
        request = urllib.request.Request(url, headers={"Authorization": basic("secret")})
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
        assert (
            b'"sales"'
            in urllib.request.build_opener(urllib.request.ProxyHandler({}), secure).open(request).read()
        )


def test_host_and_origin(store):
    with Server(store, "--host", "Cubes.example") as server:
        own = f"127.0.0.1:{server.http_port}"
        for headers in (
            {"Host": "localhost:1"},
            {"Host": "[::1]"},
            {"Host": "cubes.EXAMPLE"},
            {"Origin": f"http://{own}"},
        ):
            assert len(server.api("/api/cubes", **headers)) == 1
        for host in ("other.example", "localhost.other.example", ""):
            assert "--host" in server.api("/api/cubes", status=403, Host=host)["error"]
        for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
            assert (
                "may not call" in server.api("/api/query", {"sql": "select 1"}, 403, Origin=origin)["error"]
            )


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("create external table x stored as csv location '{folder}/shops.csv'", "read-only"),
        ("create table x as select 1", "read-only"),
        ("drop table orders", "read-only"),
        ("insert into orders select * from orders", "read-only"),
        ("copy orders to '{folder}/out.csv'", "read-only"),
        ("copy (select * from pg_catalog.pg_class) to '{folder}/out.csv'", "read-only"),
        ("select 1 into x", "not supported"),
        ("select * from (select 1 as a into x)", "."),
        ("select * into x from pg_catalog.pg_class", "."),
        ("with a as (select 1) insert into orders select * from orders", "."),
        ("select * from '{folder}/shops.csv'", "unknown table"),
        ("select * from 'file://{folder}/shops.csv'", "unknown table"),
        ("select * from pg_catalog.pg_class, '{folder}/shops.csv'", "."),
        ("select * from read_csv('{folder}/shops.csv')", "."),
        ("select pg_read_file('{folder}/shops.csv')", "function"),
        ("select count(*) from pg_catalog.pg_class, orders", "."),
    ],
)
def test_a_client_can_only_read_the_stores_tables(server, client, sql, why):
    sql, before = sql.format(folder=server.store.folder), server.store.files()
    with pytest.raises(errors.ProgrammingError, match=why):
        client.execute(sql)
    assert server.fetch("/api/query", {"sql": sql})[0].status in (400, 403)
    assert server.api("/kylin/api/query", {"sql": sql})["isException"]
    assert server.store.files() == before


def test_the_time_limit_stops_the_work(store):
    with Server(store, "--timeout", "1") as server, server.connect() as client:
        client.execute("set statement_timeout = '1h'")
        with pytest.raises(errors.QueryCanceled, match="time limit of 1s"):
            client.execute(ENDLESS)
        client.execute("set statement_timeout = 200")
        with pytest.raises(errors.QueryCanceled, match="time limit of 200ms"):
            client.execute(ENDLESS)
        assert "time limit" in server.api("/api/query", {"sql": ENDLESS}, 504)["error"]
        eventually(server.is_idle)


def test_the_memory_limit(store):
    every = "day, shop_id, channel, paid"
    with Server(store, "--memory", "128KB") as server, server.connect() as client:
        for sql in (
            "select array_agg(a.placed) from orders a, orders b",
            f"select {every}, sum(price) from orders group by {every}",
            "select * from sales",
        ):
            with pytest.raises(errors.ProgramLimitExceeded, match="memory limit"):
                client.execute(sql)
        assert "memory limit" in server.api("/api/cubes/sales/scan", {"by": every.split(", ")}, 413)["error"]
        assert "memory limit" in server.api("/api/query", {"sql": "select * from orders"}, 413)["error"]
        assert len(client.execute("select * from orders").fetchall()) == 5000
        assert (
            len(
                client.execute(
                    f"select {every} from orders where day = '2024-01-05' group by {every}"
                ).fetchall()
            )
            > 9
        )


@pytest.mark.parametrize("form", ["{} + {}", "1 + ({}) + {}", "abs({}) + {}"])
def test_a_long_chain_of_arithmetic_is_refused_however_it_is_nested(client, form):
    def ones(count):
        return " + ".join(["1"] * count)

    assert client.execute(f"select ({ones(60)}) + ({ones(60)})").fetchone() == (120,)
    with pytest.raises(errors.ProgramLimitExceeded, match="at most 100 arithmetic"):
        client.execute(f"select {form.format(ones(60), ones(60))}")


@pytest.mark.parametrize(
    "call",
    [
        "repeat('x', 2000000000)",
        "space(shop_id)",
        "lpad(repeat('x', 9), 9)",
        "range(0, 99999999999)",
        '"repeat"(channel, 1001)',
    ],
)
def test_no_call_makes_a_value_of_any_size(server, client, call):
    assert (
        client.execute("select count(*) from orders where lpad(channel, 4, '-') = '-web'").fetchone()[0] > 0
    )
    for sql in (
        f"select {call} from orders",
        f"select count(*) from orders where {call} is null",
        f"select {call} from pg_class",
    ):
        with pytest.raises(errors.ProgramLimitExceeded, match="at most 1000"):
            client.execute(sql)
    assert "at most 1000" in server.api("/api/cubes/sales/scan", {"where": f"{call} is null"}, 413)["error"]


def test_connections_are_bounded(store):
    with Server(store, "--connections", "2") as server:
        first, second = server.connect(), server.connect()
        with pytest.raises(psycopg.OperationalError, match="has its 2 connections"):
            server.connect()
        first.close()
        eventually(lambda: server.metric('connections{protocol="pg"}') == 1)
        assert server.connect().execute("select 1").fetchone() == second.execute("select 1").fetchone()
        eventually(lambda: server.metric('connections{protocol="http"}') == 1)
        with server.http_socket(), server.http_socket():
            assert "has its 2 connections" in server.api("/api/cubes", status=503)["error"]


def test_requests_are_bounded(server):
    assert "4194304 bytes" in server.api("/api/query", b" " * (4 << 20) + b" ", 413)["error"]
    assert "the limit is 1048576" in server.api("/api/query", {"sql": " " * (2 << 20)}, 400)["error"]
    assert (
        "nested" in server.api("/api/query", {"sql": "select " + "(" * 999 + "1" + ")" * 999}, 400)["error"]
    )
    assert "at most 100" in server.api("/api/query", {"sql": "select 0" + " + 1" * 101}, 413)["error"]
    longest = "select count(*) as n from crm.shops where id = 1" + " or id = 0" * 495
    assert server.api("/api/query", {"sql": longest})["rows"] == [{"n": 1}]
