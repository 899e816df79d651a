"""`publish`, and the replicas that follow it."""

import shutil
from collections.abc import Callable

import pytest

import visits
from harness import Server, Store, eventually
from services import Storage
from visits import cells, on_disk, printed, run

URL = "s3://lake/cubes"
FILES = {f"{number}.csv": visits.rows(number) for number in range(2)}
HEADER = ",".join(visits.COLUMNS)


def total(server: Server) -> int:
    with server.connect() as client:
        return client.execute("select rows from visits where grouping__id = 0").fetchone()[0]


def grow(primary: Store, month: int) -> None:
    """Adds a segment of one row."""
    primary.write(f"log/m{month}.csv", f"{HEADER}\n2024-{month:02}-01,1,web,new{month},1,1.00,1\n")
    primary.build(visits.definition())


def publish(primary: Store, *arguments: str) -> str:
    done = run(primary, "publish", URL, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stderr


def segments(s3: Storage, method: str) -> set[str]:
    return {path.split("/")[-2] for own, path in s3.requests if own == method and "/segment-" in path}


@pytest.fixture
def primary(s3: Storage, store: Store) -> Store:
    own = on_disk(store.folder / "primary", FILES)
    publish(own)
    return own


def test_replicas_fetch_only_what_is_new_and_outlive_the_storage(
    s3: Storage, primary: Store, store: Store
) -> None:
    with Server(store, "--follow", URL) as one, Server(Store(store.folder / "two"), "--follow", URL) as two:
        first = total(one)
        assert cells(store) == cells(primary)
        s3.requests.clear()
        grow(primary, 4)
        publish(primary)
        eventually(lambda: (total(one), total(two)) == (first + 1, first + 1))
        assert len(segments(s3, "PUT")) == 1
        assert segments(s3, "GET") == segments(s3, "PUT")
        assert "no new version: 0 file(s)" in publish(primary)

        s3.fault = lambda *_: "denied"
        assert any("still serving" in line for line in one.process.stderr)
        assert total(one) == first + 1
    with Server(store, "--follow", URL) as restarted:
        assert total(restarted) == first + 1
        s3.fault = lambda *_: None
        grow(primary, 5)
        publish(primary)
        eventually(lambda: total(restarted) == first + 2)
    assert cells(store) == cells(primary)


@pytest.mark.parametrize(
    ("fault", "part", "words"),
    [
        ("flip", ".sst", "not what was published"),
        ("flip", "catalog-", "not what was"),
        ("cut", "blob-", "storage failed"),
    ],
)
def test_a_bad_download_is_never_visible(
    s3: Storage, primary: Store, store: Store, fault: str, part: str, words: str
) -> None:
    assert run(store, "fetch", URL).returncode == 0
    before, files = cells(store), store.files()
    grow(primary, 4)
    publish(primary)
    s3.fault = lambda _, path: fault if part in path else None
    assert words in run(store, "fetch", URL).stderr
    assert cells(store) == before
    assert {path for path in store.files() if "primary" not in path} <= files
    s3.fault = lambda *_: None
    assert run(store, "fetch", URL).returncode == 0
    assert cells(store) == cells(primary)


def test_a_publishing_that_fails_or_is_overtaken_is_never_visible(
    s3: Storage, primary: Store, store: Store
) -> None:
    before, rival = cells(primary), Store(store.folder / "rival")
    shutil.copytree(primary.folder, rival.folder)
    grow(primary, 4)
    s3.fault = lambda method, path: "denied" if method == "PUT" and path.endswith(".sst") else None
    assert "refuses access" in run(primary, "publish", URL).stderr
    run(store, "fetch", URL)
    assert cells(store) == before

    grow(rival, 5)
    pending: list[Callable[[], object]] = [lambda: publish(rival)]
    s3.fault = lambda method, path: (
        method == "PUT" and "MANIFEST" in path[-8:] and pending and pending.pop()()
    )
    assert "changed meanwhile" in run(primary, "publish", URL).stderr
    run(store, "fetch", URL)
    assert cells(store) == cells(rival)


def test_old_files_are_removed_and_lost_ones_sent_again(s3: Storage, primary: Store, store: Store) -> None:
    s3.put("cubes/notes.txt", b"mine")
    first = {key for key in s3.names() if "segment-" in key}
    for remains in (True, False):
        run(primary, "build", "cube.toml", "--rebuild")
        publish(primary)
        assert first & set(s3.names()) == (first if remains else set())
    assert "cubes/notes.txt" in s3.names()
    s3.client.delete_object(Bucket="lake", Key=max(s3.names("cubes/cubekv-files")))
    assert "no such object" in run(store, "fetch", URL).stderr
    assert "1 file(s)" in publish(primary)
    run(store, "fetch", URL)
    assert cells(store) == cells(primary)


def test_a_file_of_many_parts_arrives_whole(s3: Storage, store: Store) -> None:
    primary = Store(store.folder / "primary")
    primary.folder.mkdir()
    primary.write("t.csv", "k\n" + "".join(f"{number:0400}x\n" for number in range(50_000)))
    primary.build("name='c'\nfact='t'\ndimensions=[]\ntables.t='t.csv'\nmeasures.n='count(distinct k)'")
    publish(primary)
    assert any("partNumber=2" in path for _, path in s3.requests)
    run(store, "fetch", URL)
    assert printed(store, "verify", "c")
    assert printed(store, "get", "c") == [{"n": 50_000}]
