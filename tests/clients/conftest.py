"""The sample star, one server on it that the tests share, and DuckDB on the same files."""

from collections.abc import Iterator

import duckdb
import psycopg
import pytest

from harness import Server, Store


@pytest.fixture(scope="session")
def store(tmp_path_factory: pytest.TempPathFactory) -> Store:
    return Store(tmp_path_factory.mktemp("sales")).with_sales()


@pytest.fixture(scope="session")
def server(store: Store) -> Iterator[Server]:
    with Server(store) as server:
        yield server


@pytest.fixture
def client(server: Server) -> Iterator[psycopg.Connection]:
    with server.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def oracle(store: Store) -> duckdb.DuckDBPyConnection:
    duck = duckdb.connect()
    orders = "read_csv(?, types = {price: 'decimal(9,2)', channel: 'text'})"
    duck.execute(f"create table orders as from {orders}", [str(store.folder / "orders.csv")])
    duck.execute("create schema crm")
    duck.execute("create table crm.shops as from read_csv(?)", [str(store.folder / "shops.csv")])
    return duck
