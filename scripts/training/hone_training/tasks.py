"""Search tasks in JSONL, and their split into those for training and those that are held out."""

import hashlib
import json
from pathlib import Path

from .jsonl import Row, read_rows, write_rows
from .messages import TrainingError, say


def read_tasks(path: Path) -> list[Row]:
    """Fails on a task that could earn no reward, before anything is spent on it."""
    tasks = list(read_rows(path))
    if not tasks:
        raise TrainingError(f"{path} holds no task", "write some with `hone questions`")
    for number, task in enumerate(tasks, start=1):
        for field in ("prompt", "domain"):
            if not isinstance(task.get(field), str):
                raise TrainingError(f"task {number} of {path} has no `{field}`", "`hone help training` shows a task")
        if not (_names_a_document(task.get("relevant")) or _names_a_document(task.get("gold"))):
            what = f"task {number} of {path} has no `relevant`, so its episodes would have no reward"
            raise TrainingError(what, "list its relevant documents, or remove the task")
    return tasks


def _names_a_document(judgments: object) -> bool:
    if isinstance(judgments, dict):
        return any(isinstance(grade, int | float) and grade > 0 for grade in judgments.values())
    return judgments not in (None, "", [])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def query_key(prompt: str) -> str:
    """Is the same for queries that differ only in case or in white space."""
    return hashlib.sha256(" ".join(prompt.casefold().split()).encode()).hexdigest()


def split(path: Path, held_out_share: float) -> None:
    """A query's side depends on its text alone, so it stays there as the file grows."""
    sides: dict[str, list[Row]] = {"train": [], "held-out": []}
    for task in read_tasks(path):
        place = int(query_key(task["prompt"])[:8], 16) / 16**8
        sides["held-out" if place < held_out_share else "train"].append(task)
    outs = {side: path.with_name(f"{path.stem}.{side}.jsonl") for side in sides}
    for side, tasks in sides.items():
        if not tasks:
            raise TrainingError(f"no task of {path} falls on the side `{side}`", "add tasks, or change --held-out")
        if outs[side].exists():
            raise TrainingError(f"{outs[side]} exists already", "remove it first")
    for side, tasks in sides.items():
        write_rows(outs[side], tasks)
        say(f"{outs[side]}: {len(tasks)} tasks")
