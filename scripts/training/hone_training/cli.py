"""Runs one stage, and prints an error with its hint."""

import dataclasses
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TypeVar

from .arguments import parser
from .jsonl import read_rows
from .messages import TrainingError, say
from .recipes import RL_RECIPES, RlRecipe, SftRecipe
from .run_folder import BASE, RunFolder, RunState
from .streams import Hone
from .student import Student
from .tasks import read_tasks, split

Recipe = TypeVar("Recipe", SftRecipe, RlRecipe)


def main() -> None:
    arguments = parser().parse_args()
    # The weights are loaded again for each round, and a bar for that would bury the round's own progress.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        if arguments.stage == "split":
            split(arguments.tasks, arguments.held_out)
        elif arguments.stage == "init":
            _init(arguments)
        else:
            _work_in_run(arguments)
    except TrainingError as error:
        sys.exit(f"error: {error}\nhint: {error.hint}")
    except OSError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from the last checkpoint.")
        sys.exit(130)


def _init(arguments: Namespace) -> None:
    project = arguments.project.resolve()
    student = Student.read(project, arguments.alias)
    student.check_serves(project / arguments.run / "current")
    model = str(Path(arguments.model).resolve()) if Path(arguments.model).is_dir() else arguments.model
    run = RunFolder(project / arguments.run, RunState(model, arguments.alias))

    # torch takes seconds to import, so a mistake in the command is found before that.
    from .policy import Policy

    policy = Policy.create(model, arguments.rank)
    with run.new_checkpoint(BASE) as folder:
        policy.save(folder, with_optimizer=False)
        if any("adapter.gguf" in word for word in student.serve) and not (folder / "adapter.gguf").exists():
            what = f"no adapter for llama.cpp can be written for the architecture `{policy.model.config.model_type}`"
            raise TrainingError(what, "serve the model with vLLM")
    say(f"{run.current} is an adapter that changes nothing yet. Next: hone-train sft --stream TEACHERS_STREAM")


def _work_in_run(arguments: Namespace) -> None:
    options = vars(arguments)
    project = arguments.project.resolve()
    run = RunFolder(project / arguments.run)
    student = Student.read(project, run.state.alias)
    caps = [f"--{name.replace('_', '-')}={options[name]}" for name in ("max_usd", "max_tokens") if options.get(name)]
    hone = Hone(project, tuple(caps))
    tasks = read_tasks(arguments.tasks) if "tasks" in options else []

    from . import evaluate, rl, sft
    from .session import Session

    session = Session(run, student, hone, options.get("dtype"), options.get("skip_long", False))
    if arguments.stage == "evaluate":
        evaluate.evaluate(session, tasks, arguments.checkpoint or run.state.latest)
    elif arguments.stage == "rl":
        recipe = _with_options(RL_RECIPES[arguments.recipe], arguments)
        held_out = read_tasks(arguments.held_out) if arguments.held_out else []
        rl.train(session, tasks, recipe, arguments.rounds, held_out, arguments.evaluate_every)
    else:
        export = ("--turns", "--wire", student.wire())
        of_streams = (row for stream in arguments.stream or [] for row in hone.rows("episodes", str(stream), *export))
        rows = read_rows(arguments.turns) if arguments.turns else of_streams
        sft.train(session, rows, _with_options(SftRecipe(), arguments), arguments.save_every)


def _with_options(recipe: Recipe, arguments: Namespace) -> Recipe:
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(recipe)}
    return dataclasses.replace(recipe, **{name: value for name, value in given.items() if value is not None})
