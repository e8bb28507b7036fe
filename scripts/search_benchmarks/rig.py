"""What the measurements share: running hone, timing, and scoring a ranking."""

import json
import math
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

NO_MODEL = {"executor": {"kind": "command", "run": ["true"]}, "editor": {"kind": "command", "run": ["true"]}}

# Each query's id maps to the ids of its documents, with the best first.
Rankings = dict[str, list[str]]
# Each query's id maps to the grades of its relevant documents.
Grades = dict[str, dict[str, int]]


def write_settings(folder: Path, **settings: Any) -> None:
    (folder / "hone.yaml").write_text(json.dumps(NO_MODEL | settings))


def rows(text: str) -> list[Any]:
    return [json.loads(line) for line in text.split("\n") if line]


def hone(folder: Path, *arguments: str) -> str:
    return subprocess.check_output([os.environ["HONE"], "-C", folder, *arguments], text=True)


def timed(work: Callable[[], Any]) -> tuple[float, float, Any]:
    """Wall seconds, CPU seconds with children, and the result."""
    before, started = sum(os.times()[:4]), time.monotonic()
    result = work()
    return time.monotonic() - started, sum(os.times()[:4]) - before, result


def parse_rankings(printed: str) -> Rankings:
    return {row["id"]: row["documents"] for row in rows(printed)}


def read_grades(beir: Path) -> Grades:
    grades: Grades = {}
    for query, document, grade in map(str.split, (beir / "qrels/test.tsv").read_text().splitlines()[1:]):
        grades.setdefault(query, {})[document] = int(grade)
    return grades


def ndcg_at_10(rankings: Rankings, grades: Grades) -> float:
    def gain(ranked: list[int]) -> float:
        return sum(grade / math.log2(rank + 2) for rank, grade in enumerate(ranked[:10]))

    total = 0.0
    for query, relevant in grades.items():
        found = [relevant.get(document, 0) for document in rankings[query]]
        total += gain(found) / gain(sorted(relevant.values(), reverse=True))
    return total / len(grades)
