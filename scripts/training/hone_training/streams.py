"""Has hone run episodes, and reads them back."""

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
from .tasks import digest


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

    def _streams(self) -> list[Row]:
        """Lists the streams that have episodes or may yet get some, with the newest first."""
        status = subprocess.run(self.command("status", "--json"), stdout=subprocess.PIPE, check=False)
        if status.returncode != 0:
            raise TrainingError("`hone status` failed", "its own message is above")
        streams: list[Row] = json.loads(status.stdout)["streams"]
        usable = [stream for stream in streams if stream["state"] != "cancelled"]
        return [stream for stream in reversed(usable) if stream["ended_at"] is None or stream["tasks_done"] > 0]

    def _begun_before(self, out: Path) -> Row | None:
        """A paused stream goes on after a setting is mended. A finished one counts only under the same settings."""
        work, _, _ = out.name.rpartition("-")
        for stream in self._streams():
            name = Path(stream["out"] or "").name
            if name == out.name or (stream["ended_at"] is None and name.startswith(f"{work}-")):
                return stream
        return None

    def _run(self, *arguments: str) -> None:
        with subprocess.Popen(self.command(*arguments, *self.caps), stdout=subprocess.DEVNULL) as hone:
            try:
                hone.wait()
            except KeyboardInterrupt:
                # hone got the signal too, and needs a moment to pause its stream and stop its server.
                hone.wait()
                raise

    def solve(
        self, run: RunFolder, student: Student, checkpoint: str, tasks: list[Row], options: list[str], attempt: int = 0
    ) -> int:
        """Returns the stream in which a checkpoint ran the tasks. One that was begun before is not paid for again."""
        student.check_serves(run.current)
        work = digest([run.state.id, tasks, options, attempt])
        out = run.path / "streams" / f"{checkpoint}-{work}-{digest(student.conditions(tasks))}"
        stream = self._begun_before(out)
        if stream is not None:
            say(f"Using stream {stream['stream']}, which was begun for the same work.")
            out = Path(stream["out"])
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
            stream = self._begun_before(out)

        if stream is None:
            raise TrainingError("hone finished none of the tasks", "its own messages are above")
        number = int(stream["stream"])
        if stream["ended_at"] is None:
            what = f"stream {number} has paused: {stream['cause'] or stream['paused_by']}"
            raise TrainingError(what, "mend that, and run this command again; `hone resume` may serve other weights")
        if stream["tasks_done"] < len(tasks):
            say(f"warning: only {stream['tasks_done']} of {len(tasks)} tasks finished; see `hone logs {number}`")
        return number
