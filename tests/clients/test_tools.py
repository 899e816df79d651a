"""psql, SQLAlchemy, pandas, the JDBC driver and kylinpy, as their users run them."""

import datetime
import os
import subprocess
from pathlib import Path

import kylinpy
import pandas
import pytest
import sqlalchemy
from kylinpy.exceptions import KylinQueryError
from kylinpy.kylindb import Connection

from harness import STAR

COLUMNS = ["day", "shop_id", "channel", "paid", "price", "quantity", "weight", "buyer", "placed"]
BY_COUNTRY = (
    f"select country, sum(quantity) as units from {STAR} where country is not null group by 1 order by 1"
)


def psql(server, command: str) -> list[str]:
    arguments = ["psql", "-X", "-At", "-v", "ON_ERROR_STOP=1", server.url, "-c", command]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_psql(server, oracle):
    assert psql(server, BY_COUNTRY) == [
        f"{name}|{units}" for name, units in oracle.sql(BY_COUNTRY).fetchall()
    ]
    assert psql(server, r"\d") == ["default|orders|table|cubekv", "default|sales|table|cubekv"]
    assert psql(server, r"\dt crm.*") == ["crm|shops|table|cubekv"]
    assert psql(server, r"\dn") == ["crm|cubekv", "default|cubekv"]
    assert psql(server, r"\d crm.shops") == ["id|bigint|||", "country|text|||", "city|text|||"]
    assert psql(server, r"\d sales")[0] == "revenue|numeric(38,2)|||"
    assert [line.split("|")[0] for line in psql(server, r"\d+ orders")] == COLUMNS
    assert psql(server, r"\l")[0].startswith("cubekv|cubekv|UTF8")
    assert psql(server, r"\dt+")[0].startswith("default|orders|table|cubekv|permanent")


def test_information_schema(client):
    sql = "select column_name, data_type from information_schema.columns where table_name = %s order by ordinal_position"
    assert client.execute(sql, ["shops"]).fetchall() == [
        ("id", "bigint"),
        ("country", "text"),
        ("city", "text"),
    ]
    assert client.execute("select current_user, current_schema(), current_database()").fetchone() == (
        "ann",
        "default",
        "cubekv",
    )
    assert client.execute("select count(*) from pg_index").fetchone() == (0,)


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(server, request):
    engine = sqlalchemy.create_engine(server.url.replace("postgresql", f"postgresql+{request.param}"))
    yield engine
    engine.dispose()


def test_sqlalchemy_reflects_tables(engine, oracle):
    inspector = sqlalchemy.inspect(engine)
    assert inspector.get_schema_names() == ["crm", "default"]
    assert sorted(inspector.get_table_names()) == ["orders", "sales"]
    assert (inspector.get_table_names("crm"), inspector.get_view_names()) == (["shops"], [])
    assert inspector.has_table("orders") and not inspector.has_table("shops")
    metadata = sqlalchemy.MetaData()
    metadata.reflect(engine)
    orders = metadata.tables["orders"]
    kinds = [
        "DATE",
        "BIGINT",
        "TEXT",
        "BOOLEAN",
        "NUMERIC(18",
        " 2)",
        "BIGINT",
        "DOUBLE PRECISION",
        "BIGINT",
        "TIMESTAMP",
    ]
    assert [column.name for column in orders.columns] == COLUMNS
    assert ",".join(str(column.type) for column in orders.columns) == ",".join(kinds)
    query = sqlalchemy.select(sqlalchemy.func.sum(orders.c.price)).where(
        orders.c.day < datetime.date(2024, 2, 1)
    )
    with engine.connect() as connection:
        expected = oracle.sql("select sum(price) from orders where day < '2024-02-01'").fetchall()[0]
        assert connection.execute(query).one() == expected


def test_pandas(engine, oracle):
    frame = pandas.read_sql(BY_COUNTRY, engine)
    assert list(frame.itertuples(index=False, name=None)) == oracle.sql(BY_COUNTRY).fetchall()
    shops = pandas.read_sql_table("shops", engine, schema="crm")
    assert sorted(shops["city"]) == ["Bern", "Lyon", "Paris", "Paris", "Zürich"]


def test_jdbc(server, oracle):
    program, url = Path(__file__).parent / "Jdbc.java", f"jdbc:postgresql://127.0.0.1:{server.pg_port}/cubekv"
    command = ["java", "-Duser.timezone=Asia/Tokyo", "-cp", os.environ["POSTGRESQL_JAR"], str(program), url]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    sql = "select day, sum(price), count(*) from orders where day = ? and shop_id = 2 and channel >= '0' group by 1"
    days = [oracle.execute(sql, [datetime.date(2024, 1, day)]).fetchall()[0] for day in range(1, 9)]
    [(late,)] = oracle.sql(
        "select count(*) from orders where placed > '2024-02-01 08:30' and price > 10.5"
    ).fetchall()
    assert lines == [
        "schemas crm default pg_catalog",
        "tables shops orders sales",
        "columns id:int8 country:text city:text",
        "keys",
        "described date numeric int8",
        *(f"day {day} {total} {count}" for day, total, count in days),
        f"late {late}",
        "fetched 5000",
        "stopped 57014",
        "refused 42501",
    ]


def test_kylinpy(server, oracle):
    kylin = kylinpy.create_kylin(f"kylin://ADMIN:KYLIN@127.0.0.1:{server.http_port}/learn_kylin")
    assert kylin.service.get_authentication()["username"] == "ADMIN"
    assert sorted(kylin.get_all_schemas()) == ["CRM", "DEFAULT"]
    assert kylin.get_all_tables("DEFAULT") == ["ORDERS", "SALES"]
    columns = kylin.get_table_source("SALES", "DEFAULT").columns
    assert [(column.name, column.datatype) for column in columns[:2]] == [
        ("REVENUE", "DECIMAL(38,2)"),
        ("UNITS", "BIGINT"),
    ]
    page = kylin.query("select id, null from crm.shops order by id", offset=1, limit=2)
    assert (page["results"], page["partial"]) == ([["2", None], ["3", None]], True)
    with pytest.raises(KylinQueryError, match="did you mean `price`"):
        kylin.query("select prize from orders")

    cursor = Connection(host="127.0.0.1", port=server.http_port, username="ADMIN", password="KYLIN").cursor()
    sql = "select day, placed, paid, channel, weight, quantity from orders order by 1, 2, 3, 4, 5, 6 limit 50"
    cursor.execute(sql)
    assert cursor.fetchall() == oracle.sql(sql).fetchall()


def test_a_superset_chart_through_the_kylin_dialect(server, oracle):
    engine = sqlalchemy.create_engine(f"kylin://ADMIN:KYLIN@127.0.0.1:{server.http_port}/learn_kylin")
    month = 'CAST(FLOOR(CAST("DAY" AS TIMESTAMP) TO MONTH) AS DATE)'
    chart = f"""SELECT {month} AS "__timestamp", sum("QUANTITY") AS "SUM(QUANTITY)" FROM "DEFAULT"."ORDERS"
        WHERE "DAY" >= CAST('2024-01-15' AS DATE) GROUP BY {month} ORDER BY "SUM(QUANTITY)" DESC LIMIT 10000"""
    expected = "select date_trunc('month', day)::date, sum(quantity) from orders where day >= '2024-01-15'"
    with engine.connect() as connection:
        assert (
            connection.exec_driver_sql(chart).all()
            == oracle.sql(f"{expected} group by 1 order by 2 desc").fetchall()
        )
