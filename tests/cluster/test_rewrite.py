"""Rewritten queries, run by Spark."""

from collections.abc import Iterator

import pytest
from pyspark.sql import SparkSession

import rewrites
from harness import Store


@pytest.fixture(scope="module")
def store(tmp_path_factory: pytest.TempPathFactory) -> Store:
    return rewrites.prepared(tmp_path_factory.mktemp("concepts"))


@pytest.fixture(scope="module")
def spark(store: Store) -> Iterator[SparkSession]:
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(store.folder / "warehouse"),
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        session.sql("create schema crm")
        for file in rewrites.TABLES:
            path = str(store.folder / f"{file}.parquet")
            session.catalog.createTable(rewrites.table_name(file), path, "parquet")
        yield session


@pytest.mark.parametrize("sql", rewrites.QUERIES)
def test_spark_answers_the_rewritten_query_alike(store: Store, spark: SparkSession, sql: str) -> None:
    rewrites.check(store, sql, "spark", lambda statement: spark.sql(statement).collect())
