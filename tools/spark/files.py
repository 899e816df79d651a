"""Lists and copies what only Spark can read: Hadoop's file systems, and the tables of its Hive metastore."""

import re
from pathlib import Path
from typing import Any

from jobs import INVALID, Failure
from pyspark import SparkContext
from pyspark.sql import SparkSession

METASTORE = "metastore://"
# By a table's provider, or by its SerDe.
FORMATS = {
    "parquet": "parquet",
    "orc": "orc",
    "ParquetHiveSerDe": "parquet",
    "OrcSerde": "orc",
    "LazySimpleSerDe": "hive",
}


class Files:
    def __init__(self, spark: SparkContext) -> None:
        self.spark = spark
        self.java: Any = spark._jvm
        self.sizes: dict[str, int] = {}

    def _locate(self, url: str) -> tuple[Any, Any]:
        path = self.java.org.apache.hadoop.fs.Path(url)
        return path.getFileSystem(self.spark._jsc.hadoopConfiguration()), path

    def _folder(self, url: str, partitions: list[tuple[str, str]]) -> dict[str, Any]:
        system, path = self._locate(url)
        root, files = system.makeQualified(path).toString().rstrip("/"), []
        unlisted = [path] if system.exists(path) else []
        while unlisted:
            for status in system.listStatus(unlisted.pop()):
                if status.isDirectory():
                    unlisted.append(status.getPath())
                    continue
                file = status.getPath().toString()
                self.sizes[file] = status.getLen()
                files.append((file[len(root) + 1 :], self.sizes[file], status.getModificationTime()))
        return {"url": root, "partitions": partitions, "files": files}

    def listing(self, url: str) -> dict[str, Any]:
        if url.startswith(METASTORE):
            return self._table(url.removeprefix(METASTORE).rstrip("/"))
        return {"folders": [self._folder(url, [])]}

    def fetch(self, url: str, into: str) -> None:
        system, path = self._locate(url)
        system.copyToLocalFile(False, path, self._locate(f"file:{Path(into)}")[1], True)

    def _table(self, name: str) -> dict[str, Any]:
        state = SparkSession(self.spark)._jsparkSession.sessionState()
        identifier = state.sqlParser().parseTableIdentifier(name)
        table, nothing = state.catalog().getTableMetadata(identifier), self.java.scala.Option.empty()
        settings = self._dict(table.storage().properties()) | self._dict(table.properties())
        if table.tableType().name() == "VIEW" or settings.get("transactional", "").lower() == "true":
            raise Failure(
                INVALID, f"{name} is a view or a transactional table, so its files are not its rows"
            )
        kind = self._format(name, table)
        keys = [(field.name(), sql_type(field)) for field in table.partitionSchema().fields()]
        options: dict[str, Any] = {"path": "", "format": kind, "types": dict(keys)}
        if kind == "hive":
            if int(settings.get("skip.header.line.count", 0)) or "escape.delim" in settings:
                raise Failure(
                    INVALID, f"{name} has header lines or escapes; name its files by their URL instead"
                )
            options["columns"] = [
                f"{field.name()} {sql_type(field)}" for field in table.dataSchema().fields()
            ]
            options["delimiter"] = settings.get("field.delim")
            options["nulls"] = [settings[key] for key in ["serialization.null.format"] if key in settings]
        if not keys or not (table.provider().get().lower() == "hive" or table.tracksPartitionsInCatalog()):
            return {"folders": [self._folder(self._url(table), [])], "table": options}
        folders, partitions = [], state.catalog().listPartitions(identifier, nothing).iterator()
        while partitions.hasNext():
            partition = partitions.next()
            if self._format(name, table, partition) != kind:
                raise Failure(INVALID, f"the partitions of {name} are in several formats")
            values = self._dict(partition.spec())
            folders.append(self._folder(self._url(partition), [(key, values[key]) for key, _ in keys]))
        return {"folders": folders, "table": options}

    def _format(self, name: str, table: Any, partition: Any = None) -> str:
        kind, storage = table.provider().get().lower(), (partition or table).storage()
        if kind == "hive":
            kind = storage.serde().get().rsplit(".", 1)[-1]
            if kind == "LazySimpleSerDe" and not storage.inputFormat().get().endswith(".TextInputFormat"):
                kind = storage.inputFormat().get()
        if kind not in FORMATS:
            raise Failure(INVALID, f"{name} is stored as {kind}, and must be Parquet, ORC or Hive text")
        return FORMATS[kind]

    def _url(self, stored: Any) -> str:
        return str(self.java.org.apache.hadoop.fs.Path(stored.location()).toString())

    @staticmethod
    def _dict(scala_map: Any) -> dict[str, str]:
        pairs, found = scala_map.iterator(), {}
        while pairs.hasNext():
            pair = pairs.next()
            found[pair._1()] = pair._2()
        return found


def sql_type(field: Any) -> str:
    """A list, a map or a struct is read as its text."""
    name = field.dataType().simpleString()
    return "string" if re.match(r"array|map|struct|binary", name) else str(name).removesuffix("_ntz")
