"""Workers on this machine, with a real NATS server."""

import os
import socket
from collections.abc import Iterator
from pathlib import Path

from .rig import Project, Rig, Row, free_port, until


def fleet(rig: Rig, workers: int, jobs: int, model: object) -> tuple[Project, int]:
    """With its daemon's process id."""
    port = free_port()
    rig.start(["nats-server", "--jetstream", "--addr", "127.0.0.1", "--port", str(port), "--store_dir", str(port)])
    until(lambda: rig.enter_context(socket.create_connection(("127.0.0.1", port))))
    settings = {"models": {"mock": model}, "nats": {"url": f"nats://127.0.0.1:{port}"}}
    project = Project(rig, **settings)
    daemon = project.daemon()
    for _ in range(workers):
        rig.start(Project(rig, **settings).command(f"worker --jobs {jobs}"))
    until(lambda: len(project.json("status")["workers"]) == workers)
    return project, daemon.pid


def cpu_seconds(process: Path) -> float:
    user, system = (process / "stat").read_text().rsplit(")")[-1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(rig: Rig) -> Iterator[Row]:
    seconds = {}
    for workers in [1, 4]:
        project, _ = fleet(rig, workers, 4, rig.model(4, "500"))
        seconds[workers] = project.hone(f"solve {project.tasks(96)}").seconds
    gain = seconds[1] / seconds[4]
    yield Row("four workers against one", f"{gain:.2f} times the throughput", "at least 3.6", gain >= 3.6)

    project, pid = fleet(rig, 4, 32, rig.model(19))
    wall, requests = project.hone(f"solve {project.tasks(1000)}").seconds, project.json("status 1")["requests"]
    threads = Path(f"/proc/{pid}/task").iterdir()
    writer = max(cpu_seconds(thread) for thread in threads if (thread / "comm").read_text().startswith("sqlx"))
    measured = (
        f"{requests / wall:,.0f} requests a second, each costing {writer / requests * 1000:.2f} ms of CPU"
        f" in the ledger's writer and {cpu_seconds(Path(f'/proc/{pid}')) / requests * 1000:.2f} ms in the whole daemon"
    )
    yield Row("a fleet whose model answers at once", measured)
