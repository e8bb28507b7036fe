"""Editing sessions with the built-in prompts on llama.cpp. The mock plays the other parts."""

import os
from collections.abc import Iterator
from pathlib import Path

from .rig import Project, Rig, Row, free_port


def cached_share(rig: Rig, slots: int, concurrency: int) -> float:
    port, weights = free_port(), f"{os.environ['HONE_CACHE']}/SmolLM2-135M-Instruct.gguf"
    template = Path(__file__).parents[1] / "local-model/smollm2-tools.jinja"
    serve = [os.environ["LLAMA_SERVER"], "-m", weights, "--host", "127.0.0.1", "--port", str(port)]
    serve += ["-c", str(8192 * slots), "-np", str(slots), "--chat-template-file", str(template)]
    real = {"url": f"http://127.0.0.1:{port}/v1", "name": "smol", "context": 8192, "max_output": 16}
    mock = {"model": "mock"}
    project = Project(
        rig,
        models={"mock": rig.model(4), "real": {**real, "serve": serve, "concurrency": concurrency}},
        editor={"model": "real", "max_steps": 1},
        executor=mock,
        selector=mock,
        reflector=mock,
    )
    project.hone(f"run {project.tasks(1)} --k 2")
    # A session's retry repeats its own prompt, so only first requests count.
    firsts = project.sql(
        "SELECT kind = 'compose', cached_input, input, min(requests.id) FROM units JOIN attempts ON unit = units.id"
        " JOIN requests ON attempt = attempts.id WHERE model = 'real' GROUP BY attempt ORDER BY cached_input"
    )
    later = [row for family in [0, 1] for row in [row for row in firsts if row[0] == family][1:]]
    return float(sum(row[1] for row in later) / sum(row[2] for row in later))


def measure(rig: Rig) -> Iterator[Row]:
    for server, slots, concurrency in [
        ("one slot", 1, 32),
        ("four slots", 4, 32),
        ("four slots, `concurrency: 1`", 4, 1),
    ]:
        share = cached_share(rig, slots, concurrency)
        measured = f"{share:.0%} of the later ones' prompt tokens are cached"
        yield Row(f"sibling sessions on llama.cpp, {server}", measured, "at least 80%", share >= 0.8)
