"""Builds on a Spark standalone cluster, each compared with a local build cell for cell."""

import os
import subprocess
from collections.abc import Iterator

import pytest

import services
import visits
from harness import Store
from services import BUILD, Cluster, Storage
from visits import cells, on_disk, printed, run

# The last file has a price with one more digit, which every task must then allow for.
FILES = {f"{number:02}.csv": visits.rows(number) for number in range(18)}
FILES["17.csv"] += "2024-01-01,1,web,b1,1,0.125,1\n"
FEW = dict(list(FILES.items())[-6:])

# Stands for cubekv on the executors. Each first attempt does all its work and then fails, and the first
# task that merges takes its worker down, with the cells that were kept there.
FLAKY = """#!/bin/sh
task=$(echo "$@" | cksum | cut -d' ' -f1)
[ -e parts/0 ] && mkdir {folder}/killed 2>/dev/null && pkill -KILL -s 0
{cubekv} "$@" || exit
[ -e parts/0 ] || echo "$task" >> {folder}/runs
if mkdir "{folder}/tried-$task" 2>/dev/null; then exit 1; fi
"""

METASTORE = """
from pyspark.sql import SparkSession

spark = SparkSession.builder.enableHiveSupport().getOrCreate()
columns = "shop int, buyer string, code int, price decimal(9, 3), weight int"
spark.read.csv("log", f"day date, shop int, channel string, {columns.removeprefix('shop int,')}", header=True).createTempView("raw")
spark.sql("create database web")
spark.sql(f"create table web.log (day date, {columns}) partitioned by (channel string) stored as parquet")
spark.sql("set hive.exec.dynamic.partition.mode = nonstrict")
spark.sql("insert into web.log select day, shop, buyer, code, price, weight, channel from raw")
spark.sql("create table web.shops (id int, city string) row format delimited fields terminated by '|'")
spark.read.csv("shops.csv", "id int, city string", header=True).write.insertInto("web.shops")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with services.cluster(tmp_path_factory.mktemp("spark")) as own:
        yield own


def build(cluster: Cluster, store: Store, *arguments: str, status: int = 0, **settings: str) -> str:
    command = cluster.submit(BUILD, "cube.toml", "--store", "store", *arguments, **settings)
    done = subprocess.run(
        command, cwd=store.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def unbuilt(store: Store, files: dict[str, str], definition: str) -> Store:
    """Writes the files, and gives a local build of them."""
    for name, text in (files | {"../shops.csv": visits.SHOPS, "../cube.toml": definition}).items():
        store.write(f"log/{name}", text)
    return on_disk(store.folder / "local", files)


def test_a_build_and_its_refresh_equal_the_local_ones(cluster: Cluster, store: Store) -> None:
    local = unbuilt(store, FILES, visits.definition())
    build(cluster, store, "--share-mb", "0.005")
    assert cells(store) == cells(local)
    assert printed(store, "verify", "visits", "--sources")[0]["against_sources"] == 4
    (store.folder / "log/00.csv").rename(store.folder / "log/renamed.csv")
    assert "up to date" in run(store, "build", "cube.toml").stderr

    store.write("log/bad.csv", visits.rows(1) + "2024-01-01,1\n")
    assert "bad.csv: line 402" in build(cluster, store, status=3)
    assert cells(store) == cells(local)

    (store.folder / "log/bad.csv").unlink()
    late = {"late.csv": visits.rows(30), "april.csv": visits.rows(3).replace("2024-01", "2024-04")}
    local = unbuilt(store, late, visits.definition())
    assert "reading 800 rows" in build(cluster, store)
    assert cells(store) == cells(local)

    # The keys that the tasks sought tell a later build which rows a changed lookup table brings in.
    for own in (store, local):
        own.write("shops.csv", visits.SHOPS + "5,Oslo\n")
        own.build(visits.definition())
    assert cells(store) == cells(local)


def test_spark_reads_its_own_file_systems_and_tasks_read_s3(
    cluster: Cluster, store: Store, s3: Storage
) -> None:
    log = '{ path = "viewfs://here/mounted/*.csv", also = ["s3://lake/log/"] }'
    local = unbuilt(store, FEW, visits.definition(log, '"viewfs://here/all/shops.csv"'))
    (store.folder / "log/12.csv").rename(store.folder / "log/a,b {c}.csv")
    s3.put("log/13.csv", FEW["13.csv"].encode())
    (store.folder / "log/13.csv").unlink()
    link = "spark.hadoop.fs.viewfs.mounttable.here.link."
    settings = {f"{link}/mounted": f"file://{store.folder}/log", f"{link}/all": f"file://{store.folder}"}
    settings |= {f"spark.executorEnv.{name}": value for name, value in s3.environment.items()}
    build(cluster, store, "--task-memory", "1MB", **settings)
    assert cells(store) == cells(local)

    count = "select count(*) from log join shops on shop = id where channel = 'web'"
    assert printed(store, "query", count) == printed(local, "query", count)
    assert "only Spark can see viewfs" in run(store, "query", count).stderr
    assert "only Spark can read" in run(store, "query", "select max(weight) from log").stderr
    assert "spark-submit" in run(store, "build", "cube.toml").stderr


def test_tables_are_found_in_the_metastore(cluster: Cluster, store: Store) -> None:
    local = unbuilt(store, FEW, visits.definition('"metastore://web.log"', '"metastore://web.shops"'))
    store.write("tables.py", METASTORE)
    create = [
        services.SPARK / "spark-submit",
        "--master",
        "local[2]",
        "--conf",
        "spark.ui.enabled=false",
        "tables.py",
    ]
    subprocess.run(create, cwd=store.folder, check=True)
    # A folder that is no partition in the metastore is no part of the table.
    (store.folder / "spark-warehouse/web.db/log/channel=stray").symlink_to("channel=web")
    build(cluster, store)
    assert cells(store) == cells(local)


def test_failed_tasks_and_a_killed_worker_count_once(cluster: Cluster, store: Store) -> None:
    local = unbuilt(store, FEW, visits.definition())
    store.write("flaky", FLAKY.format(folder=store.folder, cubekv=os.environ["CUBEKV"]))
    (store.folder / "flaky").chmod(0o755)
    # On one machine, Spark would otherwise go on reading the dead worker's disk.
    settings = {
        "spark.shuffle.readHostLocalDisk": "false",
        "spark.shuffle.io.maxRetries": "0",
        "spark.task.maxFailures": "8",
    }
    log = build(
        cluster, store, "--share-mb", "0.02", "--executor-cubekv", str(store.folder / "flaky"), **settings
    )
    assert "Lost executor" in log
    assert cells(store) == cells(local)
    runs = (store.folder / "runs").read_text().split()
    assert max(map(runs.count, runs)) > 2, "no task that had succeeded was run again"
