"""Has a checkpoint search for held-out queries through hone, and records how well it did."""

from statistics import fmean

from .jsonl import Row
from .messages import TrainingError
from .plot import plot
from .session import Session
from .tasks import query_key


def evaluate(session: Session, tasks: list[Row], checkpoint: str) -> None:
    run = session.run
    known = sorted(folder.name for folder in run.checkpoint(run.state.latest).parent.iterdir())
    if checkpoint not in known:
        raise TrainingError(f"there is no checkpoint `{checkpoint}`", f"name one of {', '.join(known)}")
    run.keep_apart(held_out=frozenset(query_key(task["prompt"]) for task in tasks))
    stream = session.hone.solve(run, session.student, checkpoint, tasks, [])

    episodes = [
        {
            "recall": episode["recall"],
            "reward": episode["reward"],
            "finished": episode["ending"] == "finished",
            "called_tool": any(step.get("tool_calls") for step in episode["trajectory"]["steps"]),
        }
        for episode in session.hone.rows("episodes", str(stream))
    ]
    record: Row = {"checkpoint": checkpoint, "stream": stream, "queries": len(episodes)}
    record |= {count: sum(episode[count] for episode in episodes) for count in ("called_tool", "finished")}
    record |= {mean: fmean(episode[mean] for episode in episodes) for mean in ("recall", "reward")}
    run.state.evaluations = [other for other in run.state.evaluations if other["checkpoint"] != checkpoint] + [record]
    run.save_state()
    plot(run)
    counts = f"of {record['queries']} episodes, {record['called_tool']} called a tool and {record['finished']} finished"
    scores = f"recall {record['recall']:.3f}, reward {record['reward']:.3f}"
    print(f"{checkpoint}: {counts}; {scores} (stream {stream})", flush=True)
