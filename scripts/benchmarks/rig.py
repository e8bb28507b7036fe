"""A scratch folder, the mock model, and projects to run hone in."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

HONE = os.environ["HONE"]
Command = Sequence[str | Path]


class Row(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool | None = None


class Cost(NamedTuple):
    seconds: float
    cpu: float
    """With all its descendants."""
    megabytes: float
    """Of its largest process."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return str(answer.read().decode())


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except OSError:
            pass
        time.sleep(0.05)
    raise TimeoutError("something that the benchmark started did not come up")


class Rig(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8"}
        port = free_port()
        self.start([sys.executable, Path(__file__).with_name("model.py"), str(port)])
        self.mock = f"http://127.0.0.1:{port}"
        until(self.counts)

    def counts(self) -> Any:
        """What the mock has seen since it was last asked."""
        return json.loads(get(f"{self.mock}/counts"))

    def model(self, calls: int, latency: str = "0", **more: object) -> dict[str, object]:
        """Its rollouts make so many tool calls. The latency is in milliseconds, or a range such as 200-1800."""
        price = {"input": 1, "output": 2}
        url = f"{self.mock}/{calls}/{latency}/v1"
        return {"url": url, "name": "mock", "usd_per_million": price, "concurrency": 1000, **more}

    def start(self, command: Command) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.enter_context(process)
        self.callback(process.terminate)
        return process

    def run(self, command: Command) -> Cost:
        with tempfile.TemporaryFile("w+") as log:
            started = time.monotonic()
            process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - started
            if status:
                log.seek(0)
                sys.exit(f"{command} failed:\n{log.read()[-3000:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


class Project:
    """With the stock harness, the bubblewrap sandbox and the usual ledger."""

    def __init__(self, rig: Rig, **settings: object) -> None:
        self.rig, self.root, self.tasks_made = rig, Path(tempfile.mkdtemp(dir=rig.folder)), 0
        self.settings: dict[str, object] = {"sandbox": {"kind": "bubblewrap"}}
        rig.run([HONE, "init", self.root])
        self.set(**settings)

    def set(self, **settings: object) -> None:
        self.settings |= settings
        (self.root / "hone.yaml").write_text(json.dumps(self.settings))

    def tasks(self, count: int, domains: int = 1) -> str:
        numbers = range(self.tasks_made, self.tasks_made + count)
        self.tasks_made += count
        rows = (
            {"domain": f"d{n % domains}", "id": f"t{n}", "prompt": f"Say hi for order {n}, then stop.", "answer": "4"}
            for n in numbers
        )
        (self.root / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return "tasks.jsonl"

    def command(self, arguments: str) -> Command:
        return [HONE, "-C", self.root, *arguments.split()]

    def hone(self, arguments: str) -> Cost:
        return self.rig.run(self.command(arguments))

    def json(self, arguments: str) -> Any:
        return json.loads(subprocess.check_output(self.command(f"{arguments} --json"), env=self.rig.env))

    def daemon(self) -> "subprocess.Popen[str]":
        daemon = self.rig.start(self.command("daemon"))
        until(lambda: self.json("status")["owned"])
        return daemon

    def sql(self, query: str) -> list[Any]:
        with closing(sqlite3.connect(self.root / ".hone/ledger.sqlite")) as ledger:
            return ledger.execute(query).fetchall()
