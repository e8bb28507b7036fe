"""Reads JSONL one row at a time."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .messages import TrainingError

Row = dict[str, Any]


def parse_rows(lines: Iterable[str], source: str) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise TrainingError(f"line {number} of {source} is not JSON: {error}", "give a JSONL file") from error
        if not isinstance(row, dict):
            raise TrainingError(f"line {number} of {source} is not a JSON object", "give a JSONL file")
        yield row


def read_rows(path: Path) -> Iterator[Row]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            yield from parse_rows(lines, str(path))
    except UnicodeDecodeError as error:
        raise TrainingError(f"{path} is not in UTF-8", "save it as UTF-8") from error


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
