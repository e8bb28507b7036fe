"""Has hone run episodes, and reads them back."""

import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .jsonl import Row, parse_rows, write_rows
from .messages import TrainingError, say
from .run_folder import RunFolder
from .student import Student


@dataclass(frozen=True)
class Hone:
    project: Path
    # These options of `hone solve` limit what each stream spends.
    caps: tuple[str, ...] = ()

    def command(self, *arguments: str) -> list[str]:
        program = shutil.which(os.environ.get("HONE", "hone"))
        if program is None:
            raise TrainingError("hone is not installed", "put it on the PATH, or name it in the variable HONE")
        return [program, "-C", str(self.project), *arguments]

    def rows(self, *arguments: str) -> Iterator[Row]:
        """Yields the lines of a command's JSONL as they are printed."""
        name = f"`hone {' '.join(arguments)}`"
        with subprocess.Popen(self.command(*arguments), stdout=subprocess.PIPE, encoding="utf-8") as hone:
            yield from parse_rows(hone.stdout or [], name)
        if hone.returncode != 0:
            raise TrainingError(f"{name} failed", "its own message is above")

    def _stream_into(self, out: Path) -> Row | None:
        status = subprocess.run(self.command("status", "--json"), stdout=subprocess.PIPE, check=False)
        if status.returncode != 0:
            raise TrainingError("`hone status` failed", "its own message is above")
        streams: list[Row] = json.loads(status.stdout)["streams"]
        usable = [stream for stream in streams if stream["state"] != "cancelled"]
        return next((stream for stream in reversed(usable) if Path(stream["out"] or "").name == out.name), None)

    def _run(self, *arguments: str) -> None:
        with subprocess.Popen(self.command(*arguments, *self.caps), stdout=subprocess.DEVNULL) as hone:
            try:
                hone.wait()
            except KeyboardInterrupt:
                # hone got the signal too, and needs a moment to pause its stream and stop its server.
                hone.wait()
                raise

    def solve(self, run: RunFolder, student: Student, checkpoint: str, tasks: list[Row], options: list[str]) -> int:
        """Returns the stream in which a checkpoint ran the tasks. One that was begun before is not paid for again."""
        student.check_serves(run.current)
        conditions = json.dumps([run.state.id, tasks, options, student.conditions(tasks)])
        out = run.path / "streams" / f"{checkpoint}-{hashlib.sha256(conditions.encode()).hexdigest()[:12]}"
        stream = self._stream_into(out)
        if stream is None or stream["ended_at"] is None:
            student.check_is_not_running()
            with run.serving(checkpoint):
                if stream is None:
                    shutil.rmtree(out, ignore_errors=True)
                    out.parent.mkdir(exist_ok=True)
                    write_rows(out.with_suffix(".jsonl"), tasks)
                    self._run("solve", str(out.with_suffix(".jsonl")), "--out", str(out), *options)
                else:
                    self._run("resume", str(stream["stream"]))
            stream = self._stream_into(out)

        if stream is None:
            raise TrainingError("hone did not start the stream", "its own message is above")
        number = int(stream["stream"])
        if stream["ended_at"] is None:
            what = f"stream {number} has paused: {stream['cause'] or stream['paused_by']}"
            raise TrainingError(what, "mend that, or raise the cap, and run the same command again")
        if stream["tasks_done"] == 0:
            raise TrainingError(f"every task of stream {number} failed", f"see `hone logs {number}`, then `hone retry`")
        if stream["tasks_done"] < len(tasks):
            say(f"warning: only {stream['tasks_done']} of {len(tasks)} tasks finished; see `hone logs {number}`")
        return number
