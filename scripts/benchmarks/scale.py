"""A project that has grown large by really running, against one a tenth the size. The model answers at once."""

import statistics
import time
from collections.abc import Iterator

from .rig import Project, Rig, Row, get, until

TIMED_TASKS = 60
PAGES = [
    "",
    "streams/1",
    "streams/3",
    "streams/3?page=200",
    "streams/3?q=t99&state=done",
    "tasks/1/d0/t1999",
    "tasks/1/d0/t1999/inv1",
    "library",
    "library?q=exact+rates&page=5",
    "library/d0/t1999",
    "results?stream=1",
    "results?stream=3",
]


def seconds_a_task(project: Project, entries: int) -> float:
    project.set(window=8)
    project.hone(f"run {project.tasks(entries)}")
    project.set(window=1)
    return project.hone(f"run {project.tasks(TIMED_TASKS)}").seconds / TIMED_TASKS


def seconds_for_status(project: Project, tasks: int) -> float:
    daemon = project.daemon()
    project.hone(f"enqueue {project.tasks(tasks - project.tasks_made)}")
    daemon.terminate()
    daemon.wait()
    return statistics.median(project.hone("status").seconds for _ in range(51))


def pages(rig: Rig, project: Project) -> Iterator[Row]:
    ui = rig.start(project.command("ui"))
    address = next(iter(ui.stdout or [])).strip()

    def milliseconds(page: str) -> float:
        started = time.monotonic()
        get(address + page)
        return (time.monotonic() - started) * 1000

    library, started = milliseconds("library"), time.monotonic()
    until(lambda: "Reading every task" not in get(f"{address}results?stream=3"))
    evaluation = time.monotonic() - started
    times = [(milliseconds(page), page) for page in PAGES for _ in range(5)]
    (slowest, page), median = max(times), statistics.median(taken for taken, _ in times)
    measured = f"the slowest of {len(times)} takes {slowest:.0f} ms (`/{page}`), and the median {median:.0f} ms"
    yield Row(f"pages, with {project.tasks_made:,} tasks done", measured, "under 200 ms", slowest < 200)
    measured = (
        f"the library is read in {library:.0f} ms; an evaluation of 10,000 tasks fills in after {evaluation:.1f} s"
    )
    yield Row("once, as the dashboard starts", measured)


def measure(rig: Rig) -> Iterator[Row]:
    small, large = (Project(rig, models={"mock": rig.model(0)}, editor={"max_steps": 1}) for _ in range(2))
    few, many = seconds_a_task(small, 200), seconds_a_task(large, 2000)
    measured = f"{many / few:.2f} times that with 200: {many * 1000:.0f} ms"
    yield Row("a task, with 2,000 entries in its domain", measured, "at most 2", many <= 2 * few)
    small.hone(f"solve {small.tasks(1000)}")
    large.hone(f"solve {large.tasks(10_000)}")
    yield from pages(rig, large)
    few, many = seconds_for_status(small, 10_000), seconds_for_status(large, 100_000)
    measured = f"{many / few:.2f} times that with 10,000: {many * 1000:.0f} ms"
    yield Row("`status`, with 100,000 tasks", measured, "at most 2", many <= 2 * few)
