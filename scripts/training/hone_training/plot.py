"""Draws a run's SFT loss, and its reward and recall in each round."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .run_folder import BASE, SFT, RunFolder


def plot(run: RunFolder) -> None:
    state = run.state
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    loss_axes, reward_axes, recall_axes = figure.subplots(1, 3)
    loss_axes.plot(range(1, len(state.sft_losses) + 1), state.sft_losses)
    loss_axes.set(title="SFT loss", xlabel="step")

    # A point's place is the number of rounds that its weights had been trained for.
    start = SFT if state.sft_losses else BASE
    places = {start: 0} | {f"round-{record['round']}": record["round"] for record in state.rounds}
    # Only scores on the same tasks can be compared, so those of the latest evaluation are shown.
    comparable = [record for record in state.evaluations if record["tasks"] == state.evaluations[-1]["tasks"]]
    evaluations = {record["checkpoint"]: record for record in comparable}
    held_out = {place: evaluations[name] for name, place in places.items() if name in evaluations}
    sampled = {record["round"] - 1: record for record in state.rounds}
    for axes, measure in ((reward_axes, "reward"), (recall_axes, "recall")):
        for label, records in (("training queries", sampled), ("held-out queries", held_out)):
            axes.plot(list(records), [record[measure] for record in records.values()], marker="o", label=label)
        if start == SFT and BASE in evaluations:
            axes.axhline(evaluations[BASE][measure], color="grey", linestyle=":", label="held out, before SFT")
        axes.set(title=measure, xlabel="rounds of RL")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
    figure.savefig(run.path / "progress.png")
