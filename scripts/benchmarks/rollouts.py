"""Five-turn rollouts with four shell calls, in hone and in its peers."""

import os
from collections.abc import Iterator
from pathlib import Path

from .rig import Cost, Project, Rig, Row

PEERS = {"Inspect AI": "inspect", "mini-swe-agent": "mini-swe-agent"}


def roll_out(rig: Rig, harness: str, count: int, at_once: int, latency: str) -> Cost:
    model = rig.model(4, latency)
    if harness == "hone":
        project = Project(rig, models={"mock": model}, jobs=at_once)
        cost = project.hone(f"solve {project.tasks(count)}")
    else:
        python, driver = Path(os.environ["HONE_CACHE"], PEERS[harness], "bin/python"), Path(__file__).parent
        cost = rig.run([python, driver / "peers.py", PEERS[harness], str(model["url"]), str(count), str(at_once)])
    seen = rig.counts()
    if seen["requests"] < 5 * count or seen["greetings"] < 4 * count:
        raise RuntimeError(f"{harness} did not do the work: {seen['requests']} requests, {seen['greetings']} results")
    return cost


def measure(rig: Rig) -> Iterator[Row]:
    cpu, slowness, megabytes = {}, {}, {}
    for harness in ["hone", *PEERS]:
        # The first run fills the caches, and the second is the start-up that the others are relieved of.
        start_up = [roll_out(rig, harness, 1, 16, "0") for _ in range(2)][1]
        cpu[harness] = (roll_out(rig, harness, 201, 16, "0").cpu - start_up.cpu) / 200 * 1000
        crowd = roll_out(rig, harness, 500, 500, "1000")
        slowness[harness] = (crowd.seconds - (0 if harness == "hone" else start_up.seconds)) / 5
        megabytes[harness] = crowd.megabytes

    def of_peers(figures: dict[str, float], form: str) -> str:
        return ", ".join(f"{peer} {form.format(figures[peer])}" for peer in PEERS)

    share = cpu["hone"] / min(cpu[peer] for peer in PEERS)
    measured = f"{share:.2f} of the better peer's: {cpu['hone']:.1f} ms; {of_peers(cpu, '{:.0f} ms')}"
    yield Row("CPU for a five-turn rollout", measured, "at most 0.15", share <= 0.15)
    measured = f"{slowness['hone']:.2f} times the ideal 5 s; {of_peers(slowness, '{:.1f}')}"
    yield Row("500 rollouts at once, 1 s a call", measured, "at most 1.7", slowness["hone"] <= 1.7)
    measured = f"{megabytes['hone']:.0f} MB; {of_peers(megabytes, '{:.0f} MB')}"
    yield Row("the daemon's memory meanwhile", measured, "under 250 MB", megabytes["hone"] < 250)
