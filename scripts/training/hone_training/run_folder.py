"""The folder of a training run: its checkpoints, and the file that says how far it has come.

A checkpoint is whole on disk before `state.json` names it, so a kill at any moment loses only the work since the last.
"""

import fcntl
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .jsonl import Row
from .messages import TrainingError

BASE = "base"
SFT = "sft"
OPTIMIZER_FILE = "optimizer.pt"


@dataclass
class RunState:
    # This is a name on the Hugging Face hub, or a folder.
    model: str
    # hone.yaml knows the served model by this alias.
    alias: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    latest: str = BASE
    # SFT goes on only with the same samples and settings, of which this is a digest.
    sft_plan: str | None = None
    sft_losses: list[float] = field(default_factory=list)
    rounds: list[Row] = field(default_factory=list)
    # These taught nothing, and are not among `rounds`. They are counted so that the next one takes other queries.
    empty_rounds: int = 0
    evaluations: list[Row] = field(default_factory=list)
    # These are digests of queries. No query may be in both lists.
    trained_queries: list[str] = field(default_factory=list)
    held_out_queries: list[str] = field(default_factory=list)


class RunFolder:
    def __init__(self, path: Path, state: RunState | None = None) -> None:
        """Opens a run, or with a `state` begins one. No other command can open it until this process ends."""
        self.path = path
        self.current = path / "current"
        state_file = path / "state.json"
        if state is None and not state_file.exists():
            raise TrainingError(f"{path} holds no training run", "begin one with `hone-train init MODEL --alias ALIAS`")
        if state is not None and state_file.exists():
            raise TrainingError(f"{path} holds a training run already", "remove it, or name another with --run")
        path.mkdir(parents=True, exist_ok=True)
        self._lock = (path / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise TrainingError(f"another command is working in {path}", "wait for it to end") from error
        self.state = state or RunState(**json.loads(state_file.read_text()))
        # A command that was killed may have left another checkpoint as the current one.
        self._make_current(self.state.latest)

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / name

    def save_state(self) -> None:
        draft = self.path / "state.draft"
        with draft.open("w") as file:
            json.dump(asdict(self.state), file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / "state.json")

    @contextmanager
    def new_checkpoint(self, name: str) -> Iterator[Path]:
        """Yields a folder to fill. It then becomes the latest checkpoint, and the state is saved with it."""
        folder = self.checkpoint(name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        yield folder
        for path in folder.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        previous = self.state.latest
        self.state.latest = name
        self.save_state()
        self._make_current(name)
        if previous.startswith(f"{SFT}-"):
            shutil.rmtree(self.checkpoint(previous))
        elif previous != name:
            (self.checkpoint(previous) / OPTIMIZER_FILE).unlink(missing_ok=True)

    @contextmanager
    def serving(self, name: str) -> Iterator[None]:
        """A server that starts meanwhile loads this checkpoint."""
        self._make_current(name)
        try:
            yield
        finally:
            self._make_current(self.state.latest)

    def _make_current(self, name: str) -> None:
        draft = self.path / "current.draft"
        draft.unlink(missing_ok=True)
        draft.symlink_to(self.checkpoint(name).relative_to(self.path))
        draft.replace(self.current)

    def keep_apart(self, trained: frozenset[str] = frozenset(), held_out: frozenset[str] = frozenset()) -> None:
        """Records queries as used for training or as held out, and fails if one would be both."""
        all_trained = trained.union(self.state.trained_queries)
        all_held_out = held_out.union(self.state.held_out_queries)
        if both := all_trained & all_held_out:
            what = f"{len(both)} of the queries would be both trained on and held out, so a score would mean nothing"
            raise TrainingError(what, "divide the tasks with `hone-train split`, and train on one side alone")
        self.state.trained_queries = sorted(all_trained)
        self.state.held_out_queries = sorted(all_held_out)
