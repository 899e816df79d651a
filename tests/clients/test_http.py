"""The JSON API."""

import csv
import io

import pyarrow
import pytest

from harness import FORMULA, STAR

CUBE = "/api/cubes/sales"


def test_cubes_and_stats(server):
    [cube], stats = server.api("/api/cubes"), server.api(f"{CUBE}/stats")
    assert (cube["name"], cube["rows"], cube["stale"]) == ("sales", 5000, None)
    assert (cube["hierarchies"], cube["dimensions"][0]) == (
        [["country", "city"]],
        {"name": "day", "type": "date"},
    )
    assert len(stats["cuboids"]) == cube["cuboids"] == 48


def test_get(server, oracle):
    [(revenue, orders)] = oracle.sql(
        f"select sum(price), count(*) from {STAR} where city = 'Zürich' and channel is null"
    ).fetchall()
    [cell] = server.api(f"{CUBE}/get?city=Z%C3%BCrich&channel=%5CN")["rows"]
    assert (cell["revenue"], cell["orders"]) == (str(revenue), orders)
    assert server.api(f"{CUBE}/get?city=Oslo")["rows"] == []


def test_batched_get_has_a_row_for_each_key(server, oracle):
    keys = [[2, "2024-01-05"], [99, "2024-01-05"], [None, "2024-02-02"], ["3", None]]
    sql = "select count(*) from orders where shop_id is not distinct from ? and day is not distinct from ?"
    counts = [oracle.execute(sql, key).fetchall()[0][0] for key in keys]
    found = server.api(
        f"{CUBE}/get", {"dimensions": ["shop_id", "day"], "keys": keys, "measures": ["orders"]}
    )
    assert found["rows"] == [{"cell__found": count > 0, "orders": count or None} for count in counts]


def test_scan(server, oracle):
    scan = {
        "by": ["city"],
        "measures": ["units"],
        "select": {"country": ["FR", "CH"]},
        "where": "day < '2024-02-01'",
    }
    rows = server.api(f"{CUBE}/scan", scan | {"order_by": ["units desc"], "limit": 2})["rows"]
    sql = f"select city, sum(quantity) from {STAR} where country is not null and day < '2024-02-01'"
    assert [tuple(row.values()) for row in rows] == oracle.sql(
        f"{sql} group by 1 order by 2 desc limit 2"
    ).fetchall()


def test_query_and_explain(server, oracle):
    query = {
        "sql": "select sum(price) as s from orders where shop_id = ? and channel = ?",
        "parameters": [2, "O'Hara"],
    }
    answer = server.api("/api/query", query)
    assert answer["columns"] == [{"name": "s", "type": "decimal(28,2)"}]
    assert answer["rows"] == [{"s": str(oracle.execute(query["sql"], query["parameters"]).fetchall()[0][0])}]
    assert answer["report"] == server.api("/api/explain", query)
    assert {read["cuboid"] for read in answer["report"]["reads"]} == {0b10010}
    digits = "12345678901234567890.123456789"
    assert server.api("/api/query", f'{{"sql": "select ? as n", "parameters": [{digits}]}}'.encode())[
        "rows"
    ] == [{"n": digits}]
    for limit, truncated in [(4, True), (5, False)]:
        answer = server.api("/api/query", {"sql": "select * from crm.shops", "limit": limit})
        assert (len(answer["rows"]), answer["truncated"]) == (limit, truncated)


def test_arrow_and_csv(server, oracle):
    query = {"sql": "select channel, sum(price) as s from orders group by 1 order by 1"}
    stream = server.fetch("/api/query", query, Accept="application/vnd.apache.arrow.stream")[1]
    rows = pyarrow.ipc.open_stream(stream).read_all().to_pylist()
    assert [tuple(row.values()) for row in rows] == oracle.sql(query["sql"]).fetchall()
    text = server.fetch("/api/query", query, Accept="text/csv")[1].decode()
    assert f"'{FORMULA}" in [row["channel"] for row in csv.DictReader(io.StringIO(text))]


@pytest.mark.parametrize(
    ("path", "body", "status", "why"),
    [
        ("/api/cubes/sale/stats", None, 404, "sales"),
        ("/api/cubes/..%2F..%2Fstore%2Fsales/stats", None, 404, "cube"),
        ("/api/nothing", None, 404, "nothing at /api/nothing"),
        (f"{CUBE}/get?dey=1", None, 400, "did you mean `day`"),
        (f"{CUBE}/get?day=soon", None, 400, "`soon` is not a date"),
        (f"{CUBE}/get", {"dimensions": ["day"], "keys": [[]]}, 400, "was given 0 values"),
        (f"{CUBE}/scan", {"bye": []}, 400, "unknown field `bye`"),
        ("/api/query", b"select 1", 400, "JSON"),
        ("/api/query", {"sql": "select 1; select 2"}, 400, "one query"),
        ("/api/query", {"sql": "select cast(channel as int) from orders"}, 422, "Cannot cast"),
    ],
)
def test_an_error_has_its_status_and_cause(server, path, body, status, why):
    assert why in server.api(path, body, status)["error"]


def test_health_and_metrics(server):
    assert server.fetch("/health")[1] == b"ok\n"
    names = ['query_seconds_count{protocol="pg"}', 'errors_total{protocol="http"}']
    before = [server.metric(name) for name in names]
    with server.connect() as client:
        client.execute("select 1")
        assert server.metric('connections{protocol="pg"}') >= 1
    server.api("/api/query", {"sql": "select nothing"}, 400)
    assert [server.metric(name) for name in names] == [count + 1 for count in before]
