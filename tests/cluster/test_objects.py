"""Sources in object storage."""

import gzip
import io
import itertools

import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet
import pytest

import visits
from harness import Store
from services import CREDENTIALS, Storage
from visits import cells, on_disk, printed, run

FILES = {f"{number}.csv": visits.rows(number) for number in range(8)}
IN_S3 = visits.definition('"s3://lake/log/"', '"s3://lake/shops.csv"')
COUNT = "select count(*) as n from log join shops on shop = id where channel <> 'test'"


def fill(s3: Storage) -> None:
    for name, text in FILES.items():
        s3.put(f"log/{name}", text.encode())
    s3.put("shops.csv", visits.SHOPS.encode())


def converted(text: str, write: object, **options: int) -> bytes:
    types = {"price": pyarrow.decimal128(18, 2)}
    table = pyarrow.csv.read_csv(
        io.BytesIO(text.encode()),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True),
    )
    write(table, out := io.BytesIO(), **options)
    return out.getvalue()


def test_every_format_gives_the_cells_that_files_on_disk_do(s3: Storage, store: Store) -> None:
    files = FILES | {"large.csv": visits.rows(9, 60_000)}
    texts = list(files.values())
    s3.put("shops.csv", visits.SHOPS.encode())
    s3.put("log/a b+%é.csv.gz", gzip.compress(texts[0].encode()))
    s3.put("log/deep/1.parquet", converted(texts[1], pyarrow.parquet.write_table, row_group_size=90))
    s3.put("log/000002_0", converted(texts[2], pyarrow.orc.write_table))
    for number, text in enumerate(texts[3:]):
        s3.put(f"log/{number}.csv", text.encode())
    for ignored in ("log/_temporary/0.csv", "log/.0.csv", "logs/0.csv"):
        s3.put(ignored, b"x\ny\n")
    s3.put("log/deep/", b"")
    store.build(IN_S3)
    local = on_disk(store.folder / "local", files)
    assert cells(store) == cells(local)
    assert any("continuation-token" in path for _, path in s3.requests)
    unanswered = "select buyer, max(weight) from log group by 1 order by 1"
    assert printed(store, "query", unanswered) == printed(local, "query", unanswered)


def test_a_glob_picks_objects_and_folders_give_columns(s3: Storage, store: Store) -> None:
    for key in ("t/y=2023/a.csv", "t/y=2024/a.csv", "t/y=2024/b.txt", "t/z=1/a.csv"):
        s3.put(key, b"v\n2\n")
    for pattern, expected in (("y=*/*.csv", [2, 2]), ("y=202[34]", [2, 4]), ("y=*/**/a.csv", [2, 2])):
        store.build(
            f"name='c'\nfact='t'\ndimensions=['y']\ntables.t='s3://lake/t/{pattern}'\nmeasures.v='sum(v)'"
        )
        assert [row["v"] for row in printed(store, "scan", "c", "--by", "y")] == expected
        run(store, "drop", "c")


def test_etags_tell_what_has_changed(s3: Storage, store: Store) -> None:
    fill(s3)
    store.build(IN_S3)
    fill(s3)
    s3.requests.clear()
    assert "up to date" in run(store, "build", "cube.toml").stderr
    assert not [path for method, path in s3.requests if method == "GET" and "list-type" not in path]

    files = FILES | {"3.csv": FILES["3.csv"].replace("till", "shop"), "8.csv": visits.rows(8)}
    for name in ("3.csv", "8.csv"):
        s3.put(f"log/{name}", files[name].encode())
    local = on_disk(store.folder / "local", files)
    assert printed(store, "query", COUNT) == printed(local, "query", COUNT)
    store.build(IN_S3)
    assert cells(store)[1:] == cells(local)[1:]


@pytest.mark.parametrize("expires", ["true", "false"])
def test_a_file_that_moves_from_disk_to_storage_counts_once(s3: Storage, store: Store, expires: str) -> None:
    local = on_disk(store.folder / "local", FILES)
    store.write("shops.csv", visits.SHOPS)
    for name, text in FILES.items():
        store.write(f"log/{name}", text) if name < "4" else s3.put(f"old/{name}", text.encode())
    store.build(visits.definition(f'{{ path = "log/", also = ["s3://lake/old"], expires = {expires} }}'))
    assert cells(store) == cells(local)
    s3.put("old/0.csv.gz", gzip.compress(FILES["0.csv"].encode()))
    s3.put("old/1.csv", FILES["1.csv"].encode())
    assert "up to date" in run(store, "build", "cube.toml").stderr
    (store.folder / "log/0.csv").unlink()
    assert printed(store, "query", "--cube-only", COUNT) == printed(local, "query", COUNT)
    assert "up to date" in run(store, "build", "cube.toml").stderr


@pytest.mark.parametrize("fault", ["busy", "cut", "hang up"])
def test_a_passing_failure_is_retried(s3: Storage, store: Store, fault: str) -> None:
    fill(s3)
    turns = itertools.count()
    s3.fault = lambda method, path: (
        fault if next(turns) % 3 == 0 and method == "GET" and "list-type" not in path else None
    )
    store.build(IN_S3)
    assert cells(store) == cells(on_disk(store.folder / "local", FILES))


@pytest.mark.parametrize(
    ("fault", "words"), [("busy", "SlowDown"), ("cut", "storage failed"), ("denied", "refuses access")]
)
def test_a_lasting_failure_is_named_and_changes_nothing(
    s3: Storage, store: Store, fault: str, words: str
) -> None:
    fill(s3)
    store.build(IN_S3)
    before = cells(store)
    s3.put("log/8.csv", visits.rows(8).encode())
    s3.fault = lambda _, path: fault if path.endswith("8.csv") else None
    done = run(store, "build", "cube.toml")
    assert done.returncode == 1
    assert words in done.stderr
    assert "s3://lake/log/8.csv" in done.stderr
    assert not [secret for secret in CREDENTIALS.values() if secret in done.stderr]
    assert cells(store) == before
    stored = b"".join(path.read_bytes() for path in (store.folder / "store").rglob("*") if path.is_file())
    assert not [secret for secret in CREDENTIALS.values() if secret.encode() in stored]


def test_an_object_that_is_replaced_while_it_is_read_stops_the_build(s3: Storage, store: Store) -> None:
    fill(s3)
    s3.fault = lambda _, path: (
        s3.put("log/5.csv", visits.rows(50).encode()) if path.endswith("5.csv") else None
    )
    store.write("cube.toml", IN_S3)
    assert "5.csv: it changed meanwhile" in run(store, "build", "cube.toml").stderr
    assert printed(store, "list") == []


def test_wrong_addresses_say_what_to_mend(s3: Storage, store: Store, monkeypatch: pytest.MonkeyPatch) -> None:
    def refusal(url: str) -> str:
        store.write("shops.csv", visits.SHOPS)
        store.write("cube.toml", visits.definition(f'"{url}"'))
        return run(store, "build", "cube.toml").stderr

    assert "no such bucket" in refusal("s3://pond/log/")
    assert "no file matches s3://lake/log" in refusal("s3://lake/log/")
    assert "spark-submit" in refusal("viewfs://here/log/")
    for url in ("s3://ann:hunter/2@lake/log/", "s3://lake/log?Key=1&Signature=hunter"):
        assert "no password or signature" in refusal(url)
        assert "hunter" not in refusal(url)
    assert "hunter" not in refusal('s3://lake/log/"\nx = { path = "y", secret_key = "hunter" } #')
    # The proxy stands for the instance's metadata service too.
    s3.fault = lambda *_: "denied"
    for name in CREDENTIALS:
        monkeypatch.delenv(name)
    assert "needs credentials" in refusal("s3://lake/log/")
