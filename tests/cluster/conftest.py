from collections.abc import Iterator
from pathlib import Path

import pytest

import services
from harness import Store


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[services.Storage]:
    with services.storage(tmp_path_factory.mktemp("s3")) as storage:
        yield storage


@pytest.fixture
def s3(s3_server: services.Storage, monkeypatch: pytest.MonkeyPatch) -> services.Storage:
    """An empty bucket `lake`, which every cubekv that the test starts is pointed at."""
    s3_server.fault = lambda *_: None
    s3_server.empty()
    s3_server.requests.clear()
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture
def store(tmp_path: Path) -> Store:
    return Store(tmp_path)
