"""A store in a scratch folder, a server on it, and the sample star."""

import csv
import datetime
import http.client
import json
import os
import random
import re
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import psycopg

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = "=1+1"
CHANNELS = ["web", "store", "O'Hara", MARKUP, FORMULA, "007", None]
SHOPS = [(1, "CH", "Bern"), (2, "CH", "Zürich"), (3, "FR", "Lyon"), (4, "FR", "Paris"), (5, "FR", "Paris")]
STAR = "orders left join crm.shops on shop_id = shops.id"
# It would take many minutes.
ENDLESS = "select sum(a.weight * b.weight * c.weight) from orders a, orders b, orders c"

SALES = """
name = "sales"
fact = "orders"
dimensions = ["day", "shop_id", "country", "city", "channel", "paid"]
tables = { orders = { path = "orders.csv", types = { weight = "double" } }, "crm.shops" = "shops.csv" }
joins = [{ table = "crm.shops", on = "shop_id = shops.id" }]
segments = { column = "day", every = "month" }
groups = [{ hierarchies = [["country", "city"]] }]

[measures]
revenue = "sum(price)"
units = "sum(quantity)"
orders = "count(*)"
heaviest = "max(weight)"
buyers = "count(distinct buyer)"
"""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def command(self, *arguments: str) -> list[str]:
        return [os.environ["CUBEKV"], "--store", str(self.folder / "store"), *arguments]

    def write(self, name: str, text: str) -> None:
        """The file appears whole."""
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / "partial").write_text(text, encoding="utf-8")
        (self.folder / "partial").rename(self.folder / name)

    def build(self, definition: str) -> None:
        self.write("cube.toml", definition)
        subprocess.run(self.command("build", str(self.folder / "cube.toml")), check=True)

    def with_sales(self) -> Self:
        """Shop 6 is in no lookup row, and every column has NULLs."""
        draw = random.Random(6)

        def order() -> list[object]:
            day = datetime.date(2024, 1, 1) + datetime.timedelta(draw.randrange(70))
            price, weight = f"{draw.randrange(-500, 9999) / 100:.2f}", f"{draw.randrange(999) / 8}"
            row = [day, draw.randint(1, 6), draw.choice(CHANNELS), draw.choice(["true", "false"]), price]
            row += [draw.randint(0, 9), weight, draw.randrange(50), f"{day} 08:{draw.randrange(60):02}:00"]
            return [None if draw.random() < 0.02 else value for value in row]

        columns = ["day", "shop_id", "channel", "paid", "price", "quantity", "weight", "buyer", "placed"]
        tables = {
            "orders": [columns, *(order() for _ in range(5000))],
            "shops": [["id", "country", "city"], *SHOPS],
        }
        for name, rows in tables.items():
            with (self.folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)
        self.build(SALES)
        return self

    def files(self) -> set[str]:
        """All but the query log."""
        return {str(path) for path in self.folder.rglob("*") if path.name != "QUERIES"}


class Server:
    def __init__(self, store: Store, *arguments: str, **environment: str) -> None:
        command = store.command("serve", "--pg", "127.0.0.1:0", "--http", "127.0.0.1:0", *arguments)
        self.store = store
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
        )
        line = self.process.stderr.readline()
        ports = re.findall(r"127\.0\.0\.1:(\d+)", line)
        assert len(ports) == 2, line
        self.pg_port, self.http_port = map(int, ports)
        self.url = f"postgresql://ann@127.0.0.1:{self.pg_port}/cubekv"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        assert "panicked" not in self.process.communicate()[1]

    def connect(self, **settings: Any) -> psycopg.Connection:
        return psycopg.connect(self.url, **{"autocommit": True} | settings)

    def fetch(self, path: str, body: object = None, **headers: str) -> tuple[http.client.HTTPResponse, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", self.http_port)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response, content

    def api(self, path: str, body: object = None, status: int = 200, **headers: str) -> Any:
        """Numbers with a point come as their digits."""
        response, content = self.fetch(path, body, **headers)
        assert response.status == status, content
        return json.loads(content, parse_float=str)

    def metric(self, name: str) -> float:
        lines = self.fetch("/metrics")[1].decode().splitlines()
        [value] = [line.split()[-1] for line in lines if line.startswith(f"cubekv_{name} ")]
        return float(value)

    def http_socket(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.http_port))

    def is_listening(self) -> bool:
        try:
            self.http_socket().close()
        except ConnectionError:
            return False
        return True

    def is_idle(self) -> bool:
        """Whether none of its threads is running, or waiting to."""
        states = ["ps", "-L", "-o", "state=", "-p", str(self.process.pid)]
        return all(b"R" not in subprocess.check_output(states) for _ in range(5))

    def processor_ticks(self) -> int:
        return sum(map(int, Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]))


def eventually(condition: Callable[[], object]) -> None:
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never came to hold")
