"""Has a checkpoint search for held-out queries through hone, and records how well it did."""

from statistics import fmean

from .jsonl import Row
from .messages import TrainingError
from .plot import plot
from .session import Session
from .tasks import digest, query_key


def is_evaluated(session: Session, tasks: list[Row], checkpoint: str) -> bool:
    wanted = (checkpoint, digest(tasks))
    return any((record["checkpoint"], record["tasks"]) == wanted for record in session.run.state.evaluations)


def evaluate(session: Session, tasks: list[Row], checkpoint: str) -> None:
    run = session.run
    known = sorted(folder.name for folder in run.checkpoint(run.state.latest).parent.iterdir())
    if checkpoint not in known:
        raise TrainingError(f"there is no checkpoint `{checkpoint}`", f"name one of {', '.join(known)}")
    run.keep_apart(held_out=frozenset(query_key(task["prompt"]) for task in tasks))
    # Each evaluation runs anew, since the harness or the corpus may have changed. Only an unfinished one goes on.
    stream = session.hone.solve(run, session.student, checkpoint, tasks, [], attempt=len(run.state.evaluations))

    episodes = [
        {
            "recall": episode["recall"],
            "reward": episode["reward"],
            "finished": episode["ending"] == "finished",
            "called_tool": any(step.get("tool_calls") for step in episode["trajectory"]["steps"]),
        }
        for episode in session.hone.rows("episodes", str(stream))
    ]
    record: Row = {"checkpoint": checkpoint, "tasks": digest(tasks), "stream": stream, "queries": len(episodes)}
    record |= {count: sum(episode[count] for episode in episodes) for count in ("called_tool", "finished")}
    record |= {mean: fmean(episode[mean] for episode in episodes) for mean in ("recall", "reward")}
    run.state.evaluations.append(record)
    run.save_state()
    plot(run)
    counts = f"of {record['queries']} episodes, {record['called_tool']} called a tool and {record['finished']} finished"
    if len(episodes) < len(tasks):
        counts += f", but {len(tasks) - len(episodes)} more failed and are not counted"
    scores = f"recall {record['recall']:.3f}, reward {record['reward']:.3f}"
    print(f"{checkpoint}: {counts}; {scores} (stream {stream})", flush=True)
