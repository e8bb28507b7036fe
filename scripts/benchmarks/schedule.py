"""Streams at k=5 on a model of uneven latency, with slots to spare and with few."""

from collections import defaultdict
from collections.abc import Iterator

from .rig import Project, Rig, Row

K, SCARCE = 5, 8
LATENCY = "200-1800"


def critical_path(seconds: dict[tuple[str, int], float], mode: str) -> float:
    """Of one task, if nothing but the model took time."""

    def probed(step: int) -> float:
        return max(seconds[f"propose-{scope}", step] + seconds[scope, step] for scope in ["inv", "dom"])

    def composed(step: int) -> float:
        return seconds["compose", step] + seconds["final", step]

    steps = range(1, K + 1)
    ends = max(seconds["base", step] for step in steps) + seconds["select", 1] + seconds["reflect", 1]
    if mode == "parallel":
        return ends + max(map(probed, steps)) + max(map(composed, steps))
    return ends + sum(map(probed, steps)) + sum(map(composed, steps))


def ample(rig: Rig, mode: str) -> Row:
    project = Project(rig, models={"mock": rig.model(1, LATENCY)}, jobs=200, k=K, mode=mode)
    wall = project.hone(f"run {project.tasks(8, domains=4)}").seconds
    tasks: dict[tuple[str, str], dict[tuple[str, int], float]] = defaultdict(lambda: defaultdict(float))
    for domain, name, kind, number, milliseconds in project.sql(
        "SELECT domain, name, kind, number, output FROM tasks JOIN units ON task = tasks.id"
        " JOIN attempts ON unit = units.id JOIN requests ON attempt = attempts.id"
    ):
        tasks[domain, name][kind, number] += milliseconds / 1000
    domains: dict[str, float] = defaultdict(float)
    for (domain, _), seconds in tasks.items():
        domains[domain] += critical_path(seconds, mode)
    ideal = max(domains.values())
    measured = f"{wall / ideal:.3f} times its critical path of {ideal:.1f} s"
    return Row(f"k={K} {mode}, ample slots", measured, "at most 1.05", wall <= 1.05 * ideal)


def scarce(rig: Rig, mode: str) -> Row:
    project = Project(rig, models={"mock": rig.model(1, LATENCY)}, jobs=SCARCE, k=K, mode=mode)
    rig.counts()
    project.hone(f"run {project.tasks(12, domains=12)}")
    spans = rig.counts()["spans"]

    def busy_until(end: float) -> float:
        busy = sum(max(0, min(seconds, end - start)) for start, seconds, _ in spans)
        return float(busy / SCARCE / (end - spans[0][0]))

    last_task_starts = max({task: start for start, _, task in reversed(spans)}.values())
    busy, whole = busy_until(last_task_starts), busy_until(max(start + seconds for start, seconds, _ in spans))
    measured = f"{busy:.1%} busy while tasks wait; {whole:.1%} with the stream's tail"
    return Row(f"k={K} {mode}, {SCARCE} slots", measured, "at least 95%; 90%", busy >= 0.95 and whole >= 0.9)


def measure(rig: Rig) -> Iterator[Row]:
    return (slots(rig, mode) for slots in [ample, scarce] for mode in ["parallel", "sequential"])
