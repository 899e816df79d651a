"""Builds and queries on many kinds of input, through every interface, beside DuckDB and ClickHouse."""

import http.client
import json
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import psycopg
import servers
from build import usage
from inputs import INPUTS, Input
from queries import checksum, literal
from result import Result
from rivals import ClickHouse, DuckDb, merged
from workspace import Workspace, require_equal, seconds

RUNS = 21
BUILDS = 3
SMALL_CACHE_MB = 1


def shapes(source: Input) -> dict[str, tuple[list[str], str]]:
    """Each query's cuboid, and its SQL, in which ALL and ONE stand for the measures and for the first of them."""
    first, second, third, *_ = source.dimensions
    return {
        "point": ([first, second], f"select ALL from t where {first} = {{0}} and {second} = {{1}}"),
        "slice": ([first, third], f"select {third}, ALL from t where {first} = {{0}} group by {third}"),
        "range": ([first, third], f"select {third}, ONE from t where {first} >= {{0}} group by {third}"),
        "top": (
            [second],
            f"select {second}, ONE as one from t group by {second} order by one desc, 1 limit 10",
        ),
    }


def millis(run: Callable[[str], object], queries: list[list[str]], runs: int = RUNS) -> list[float]:
    return [median(seconds(partial(run, sql)) for sql in shape[:runs]) * 1e3 for shape in queries]


def evict(*paths: Path) -> None:
    """Drops files from the operating system's cache."""
    for file in (file for path in paths for file in [path, *path.rglob("*")] if file.is_file()):
        with file.open("rb") as opened:
            os.fsync(opened)
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Trial:
    def __init__(self, workspace: Workspace, source: Input, tenths: int) -> None:
        self.workspace, self.source, self.folder = workspace, source, source.folder(tenths)
        self.name = f"{source.name} ({'large' if tenths == 10 else 'small'})"
        first, second, third, *_ = source.dimensions
        self.cuboids = [source.dimensions, [first, second], [first, third], [second]]
        self.scratch = workspace.scratch / "wide"
        self.scratch.mkdir()
        workspace.store = self.scratch / "store"
        self.duck, self.house = DuckDb(workspace, self.scratch / "duck"), ClickHouse(self.scratch / "house")

    def build(self) -> tuple[Result, int]:
        """With its peak bytes."""
        source, path = self.source, self.scratch / "cube.toml"
        measures = ", ".join(f'm{nth}_ = "{sql}"' for nth, sql in enumerate(source.measures))
        keys = {"name": "'c'", "fact": "'t'", "dimensions": source.dimensions, "cuboids": self.cuboids}
        keys |= {"tables.t": f"{{ path = '{self.folder}', nulls = ['NA'] }}", "measures": f"{{ {measures} }}"}
        keys |= {"rowkey.order": source.dimensions[:1], **source.more}
        path.write_text("".join(f"{key} = {value}\n" for key, value in keys.items()), encoding="utf-8")
        for file in self.folder.iterdir():
            file.read_bytes()
        rivals: dict[str, DuckDb | ClickHouse] = {"DuckDB": self.duck, "ClickHouse": self.house}
        ours, theirs = [], {name: list[float]() for name in rivals}
        for _ in range(BUILDS):
            shutil.rmtree(self.workspace.store, ignore_errors=True)
            ours.append(usage(self.workspace.command("build", path)))
            for name, own in rivals.items():
                own.clear()
                theirs[name].append(seconds(partial(own.build, source, self.folder, self.cuboids)))
        (took, peak), peers = (
            sorted(ours)[BUILDS // 2],
            {name: median(times) for name, times in theirs.items()},
        )
        self.house.settle()
        return Result(f"{self.name}: build, in {peak / 1e6:.0f} MB", "s", took, peers), peak

    def queries(self) -> tuple[list[list[str]], list[list[str]]]:
        """For the raw table, and for DuckDB's cuboids."""
        keys = self.duck.rows(f"select columns(*) from c1 using sample {RUNS} rows (reservoir, 1)")
        measures, raw, routed = self.source.measures, list[list[str]](), list[list[str]]()
        stored = [merged(sql, nth) for nth, sql in enumerate(measures)]
        for cuboid, shape in shapes(self.source).values():
            table = f"from c{self.cuboids.index(cuboid)} "
            for texts, own, sql in (
                (raw, measures, shape),
                (routed, stored, shape.replace("from t ", table)),
            ):
                filled = sql.replace("ALL", ", ".join(own)).replace("ONE", own[0])
                texts.append([filled.format(*map(literal, key[:2])) for key in keys])
        for ours, theirs in zip(raw, routed, strict=True):
            found = json.loads(self.workspace.cubekv("query", ours[0], "--cube-only", "--format", "json"))
            require_equal(
                ours[0], checksum([row.values() for row in found]), checksum(self.duck.rows(theirs[0]))
            )
        return raw, routed

    def reads(self) -> list[Result]:
        (raw, routed), workspace, path = self.queries(), self.workspace, self.scratch / "queries.json"
        peers = {
            "DuckDB": millis(self.duck.connection.execute, routed),
            "ClickHouse": millis(self.house.run, raw),
        }
        path.write_text(json.dumps(raw), encoding="utf-8")
        ours = {
            name: [repeat / 1e3 for _, repeat in workspace.in_process("sql", path, str(cache))]
            for name, cache in (
                ("library", 256),
                (f"library with {SMALL_CACHE_MB} MiB of cache", SMALL_CACHE_MB),
            )
        }
        with (
            servers.cubekv(workspace.command()) as server,
            psycopg.connect(server.url(), autocommit=True) as client,
        ):
            ours["PostgreSQL wire"] = millis(lambda sql: client.execute(sql.encode()), raw)
            web = http.client.HTTPConnection("127.0.0.1", server.http_port)

            def post(sql: str) -> None:
                web.request("POST", "/api/query", json.dumps({"sql": sql}).encode())
                require_equal(
                    "statuses", ((response := web.getresponse()).status, bool(response.read())), (200, True)
                )

            ours["HTTP"] = millis(post, raw)
        results = [self.result(name, times, peers) for name, times in ours.items()]
        self.duck.connection.close()

        def opened(sql: str) -> None:
            with workspace.duckdb(self.duck.path) as connection:
                connection.execute(sql)

        def cold(run: Callable[[str], object], sql: str) -> float:
            evict(workspace.store, self.duck.path)
            return seconds(partial(run, sql)) * 1e3

        command = partial(workspace.cubekv, "query")
        results.append(
            self.result("command", millis(command, raw, 5), {"DuckDB opened": millis(opened, routed, 5)})
        )
        theirs = {"DuckDB opened": [cold(opened, shape[0]) for shape in routed]}
        return [*results, self.result("command, cold", [cold(command, shape[0]) for shape in raw], theirs)]

    def result(self, interface: str, ours: list[float], peers: dict[str, list[float]]) -> Result:
        best = [min(times) for times in zip(*peers.values(), strict=True)]
        each = ", ".join(
            f"{name} {own:.3g}/{peer:.3g}"
            for name, own, peer in zip(shapes(self.source), ours, best, strict=True)
        )
        means = {name: geometric_mean(times) for name, times in peers.items()}
        return Result(f"{self.name}: {interface} ({each})", "ms", geometric_mean(ours), means)

    def close(self) -> None:
        self.house.session.close()
        shutil.rmtree(self.scratch)


def one(source: Input, workspace: Workspace) -> list[Result]:
    results, builds, store = [], [], workspace.store
    for tenths in (1, 10):
        print(f"{source.name} at {tenths}/10", file=sys.stderr)
        trial = Trial(workspace, source, tenths)
        builds.append(trial.build())
        results += [builds[-1][0], *trial.reads()]
        trial.close()
    workspace.store, ((small, least), (large, most)) = store, builds
    return [
        *results,
        Result(
            f"{source.name}: ten times the job",
            "s",
            large.ours,
            {"ten small builds": 10 * small.ours},
            1 / 1.2,
        ),
        Result(f"{source.name}: its memory", "MB", most / 1e6, {"ten small builds": 10 * least / 1e6}, 1),
    ]


GROUPS = {f"wide-{source.name}": partial(one, source) for source in INPUTS}
