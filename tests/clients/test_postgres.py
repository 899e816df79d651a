"""The protocol, through psycopg and through bare messages."""

import datetime
import math
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import psycopg
import pytest
from psycopg import errors

from harness import ENDLESS, MARKUP, STAR, Server, Store, eventually

UTC = datetime.UTC
VALUES = {
    "true": True,
    "-7::smallint": -7,
    "70000::int": 70000,
    "-9223372036854775807": -9223372036854775807,
    "0.00": Decimal("0.00"),
    "-0.0000001": Decimal("-0.0000001"),
    "100000000.50": Decimal("100000000.50"),
    "1234567890123456789012345678.9012345678": Decimal("1234567890123456789012345678.9012345678"),
    "'-9223372036854775808'::decimal(19, 0)": Decimal(-(2**63)),
    "0.999999999999999999": Decimal("0.999999999999999999"),
    "1.5::float": 1.5,
    "0.1::double": 0.1,
    "'1e300'::double": 1e300,
    "'-inf'::double": -math.inf,
    "'Zürich ''x'''": "Zürich 'x'",
    "''": "",
    "date '0987-06-05'": datetime.date(987, 6, 5),
    "time '08:01:02.5'": datetime.time(8, 1, 2, 500000),
    "timestamp '1969-12-31 23:59:59.000001'": datetime.datetime(1969, 12, 31, 23, 59, 59, 1),
    "'2024-05-01 08:00:00+02:00'::timestamptz": datetime.datetime(2024, 5, 1, 6, tzinfo=UTC),
    "interval '3 days'": datetime.timedelta(3),
    "array[1, 2]": [1, 2],
    "null": None,
}


@pytest.mark.parametrize("binary", [False, True])
def test_every_type_arrives_whole(client, binary):
    row = client.execute(f"select {', '.join(VALUES)}", binary=binary).fetchone()
    assert list(row) == list(VALUES.values())
    assert [str(own) for own in row if isinstance(own, Decimal)][:3] == ["0.00", "-1E-7", "100000000.50"]


@pytest.mark.parametrize("marker", ["%t", "%b"])
def test_every_type_of_parameter_comes_back(client, marker):
    for value in [*VALUES.values(), Decimal("1E+5"), 10**30, "'; drop table orders; --", "$1 \\' ?"]:
        if isinstance(value, list | datetime.timedelta):
            with pytest.raises(errors.ProgrammingError, match="a parameter cannot be of type"):
                client.execute(f"select {marker}", [value])
        elif isinstance(value, datetime.datetime) and value.tzinfo:
            assert client.execute(f"select {marker}::timestamptz", [value]).fetchone() == (value,)
        else:
            assert client.execute(f"select {marker}", [value]).fetchone() == (value,)


def test_a_parameter_without_a_type_takes_that_of_its_place(client, oracle):
    sql = "select day, sum(price) from orders where shop_id = {} + 1 and day > {} and channel = {} and price > {}"
    sql += " group by 1 order by 1 limit {}"
    expected = oracle.execute(sql.format(2, "'2024-02-01'", "'007'", 10.5, 3)).fetchall()
    assert (
        client.execute(sql.format(*["%s"] * 5), ["2", "2024-02-01", "007", "10.5", "3"]).fetchall()
        == expected
    )
    assert len(expected) == 3
    with pytest.raises(errors.DataError, match=r"parameter \$1: `two` is not a number"):
        client.execute("select count(*) from orders where shop_id = %s", ["two"])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    "sql",
    [
        f"select country, day, sum(price), avg(quantity), count(distinct buyer) from {STAR} group by 1, 2",
        "select * from orders",
        "select price from orders where false",
    ],
)
def test_answers_are_those_of_the_files(client, oracle, sql, binary):
    ours = client.execute(sql, binary=binary).fetchall()
    assert sorted(ours, key=str) == sorted(oracle.execute(sql).fetchall(), key=str)


def test_a_script_stops_at_its_first_error_and_the_connection_goes_on(client):
    cursor = client.execute("select 1; set application_name = 'a'; show application_name")
    assert [own.fetchall() if own.description else own.statusmessage for own in cursor.results()] == [
        [(1,)],
        "SET",
        [("a",)],
    ]
    with pytest.raises(errors.ProgrammingError, match="did you mean `price`"):
        client.execute("select prize from orders; set application_name = 'b'")
    assert client.execute("show application_name").fetchone() == ("a",)
    assert client.execute(" ; ").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY


def test_a_pipeline_skips_to_its_sync_after_an_error(client):
    with pytest.raises(errors.ProgrammingError), client.pipeline():
        client.execute("select nothing")
        client.execute("set application_name = 'skipped'")
    assert client.execute("show application_name").fetchone() == ("",)


def test_reading_files_gives_a_notice(client):
    notices = []
    client.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    client.execute("select sum(price) from orders")
    assert notices == []
    client.execute("select min(price) from orders")
    assert notices == ["reading the files of `orders`: cube sales: it needs the measure min(price)"]


def test_transactions_are_read_committed(server):
    with server.connect(autocommit=False) as client:
        client.execute("select 1")
        assert client.info.transaction_status.name == "INTRANS"
        client.commit()
        assert client.info.transaction_status.name == "IDLE"
        client.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        with pytest.raises(errors.InsufficientPrivilege, match="READ COMMITTED"):
            client.execute("select 1")


def test_a_setting_is_one_clients_own(server, client):
    client.execute("set grouping_id = 'standard'")
    with server.connect() as other:
        sql = "select grouping__id from orders group by paid, day, channel grouping sets ((paid)) limit 1"
        assert [own.execute(sql).fetchone() for own in (client, other, client)] == [(3,), (1,), (3,)]
    for setting, why in [
        ("timezone = 'Asia/Tokyo'", "always `UTC`"),
        ("datafusion.execution.batch_size = 1", "not supported"),
        ("work_mem = '1TB'", "unknown setting"),
        ("statement_timeout = 'soon'", "not a time"),
    ]:
        with pytest.raises(errors.ProgrammingError, match=why):
            client.execute(f"set {setting}")


def test_a_cancelled_query_stops_working(store):
    with Server(store) as server, server.connect() as client, ThreadPoolExecutor() as threads:
        running = threads.submit(client.execute, ENDLESS)
        eventually(lambda: server.processor_ticks() > 100)
        client.cancel_safe()
        with pytest.raises(errors.QueryCanceled, match="cancelled"):
            running.result()
        assert client.execute("select 1").fetchone() == (1,)
        eventually(server.is_idle)


class Bare:
    """Messages that no driver lets its user choose."""

    def __init__(self, server: Server) -> None:
        self.socket = socket.create_connection(("127.0.0.1", server.pg_port))
        self.file = self.socket.makefile("rb")
        login = struct.pack("!i", 3 << 16) + b"user\0ann\0\0"
        self.socket.sendall(struct.pack("!i", len(login) + 4) + login)
        self.replies()

    def replies(self) -> list[tuple[bytes, bytes]]:
        """Up to ReadyForQuery, or the end."""
        replies = []
        while (head := self.file.read(5)) and (
            reply := (head[:1], self.file.read(int.from_bytes(head[1:]) - 4))
        ):
            if reply[0] == b"Z":
                break
            replies.append(reply)
        return replies

    def ask(self, *messages: tuple[bytes, bytes]) -> list[tuple[bytes, bytes]]:
        self.socket.sendall(
            b"".join(kind + struct.pack("!i", len(body) + 4) + body for kind, body in messages)
        )
        return self.replies()


def test_a_portal_gives_its_rows_in_parts(server):
    parse, bind = (b"P", b"\0select id from crm.shops order by 1\0\0\0"), (b"B", b"\0" * 8)
    two, sync = (b"E", b"\0" + struct.pack("!i", 2)), (b"S", b"")
    replies = Bare(server).ask(parse, (b"D", b"S\0"), bind, two, two, two, sync)
    assert b"".join(kind for kind, _ in replies) == b"1tT2DDsDDsDC"
    assert b"".join(body[-1:] for kind, body in replies if kind == b"D") == b"12345"


def test_rows_are_never_sent_as_other_types_than_were_described(tmp_path):
    store, cube = (
        Store(tmp_path),
        "name='c'\nfact='t'\ndimensions=['k']\ntables.t='t.csv'\nmeasures.n='count(*)'",
    )
    store.write("t.csv", "k\n1\n")
    store.build(cube)
    bind, describe, run = (b"B", b"\0s" + b"\0" * 7), (b"D", b"P\0"), [(b"E", b"\0" * 5), (b"S", b"")]
    with Server(store) as server:
        bare = Bare(server)
        assert bare.ask((b"P", b"s\0select distinct k from t\0\0\0"), bind, describe, *run)[-2][1].endswith(
            b"1"
        )
        store.write("t.csv", "k\none\n")
        store.build(cube)
        eventually(lambda: b"changed type" in bare.ask(bind, *run)[-1][1])
        assert bare.ask(bind, describe, *run)[-2][1].endswith(b"one")


def test_a_malformed_message_is_named(server):
    bare = Bare(server)
    for messages, why in [
        ([(b"P", b"\0select 1\0"), (b"S", b"")], b"cut short"),
        ([(b"B", b"\0gone\0"), (b"S", b"")], b"no prepared statement `gone`"),
        ([(b"E", b"\0\0\0\0\0"), (b"S", b"")], b"no portal"),
        ([(b"Q", b"select '\xe9'\0")], b"not UTF-8"),
        ([(b"?", b"")], b"FATAL"),
    ]:
        [(kind, body)] = bare.ask(*messages)
        assert kind == b"E" and why in body


def test_statements_and_messages_are_bounded(server):
    bare = Bare(server)
    replies = bare.ask(*[(b"P", f"s{at}\0select 1\0\0\0".encode()) for at in range(1025)], (b"S", b""))
    assert len(replies) == 1025 and b"keeps 1024 prepared statements" in replies[-1][1]
    replies = bare.ask(*[(b"B", f"p{at}\0s0".encode() + b"\0" * 7) for at in range(17)], (b"S", b""))
    assert len(replies) == 17 and b"keeps 16 results open" in replies[-1][1]
    # It is refused on its length alone.
    bare.socket.sendall(b"Q" + struct.pack("!i", 5 << 20))
    [(_, body)] = bare.replies()
    assert b"FATAL" in body and b"the limit is 4194304" in body


def test_text_stays_text(client, oracle):
    sql = "select count(*) from orders where channel = {}"
    for text in (MARKUP, "O'Hara", "web' or 'a' = 'a"):
        expected = oracle.execute(sql.format("?"), [text]).fetchall()[0]
        assert client.execute(sql.format("%s"), [text]).fetchone() == expected
