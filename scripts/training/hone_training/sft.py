"""Supervised training: the student learns to write the actions of a teacher's good episodes."""

import hashlib
import random
import time
from collections.abc import Iterable

from tqdm import tqdm

from .episodes import read_episodes
from .jsonl import Row
from .loss import sft_loss
from .messages import TrainingError, say
from .plot import plot
from .recipes import SftRecipe
from .run_folder import SFT
from .samples import Sample
from .session import Session
from .tasks import query_key


def train(session: Session, rows: Iterable[Row], recipe: SftRecipe, save_every_seconds: float) -> None:
    run = session.run
    state = run.state
    if state.rounds:
        raise TrainingError(f"RL has begun in {run.path}, and SFT comes before it", "begin another run with --run")
    samples = _samples(session, rows, recipe)
    plan = _digest(samples, recipe)
    if state.sft_plan not in (None, plan):
        what = f"SFT was begun in {run.path} with other episodes or settings"
        raise TrainingError(what, "give the same ones to go on, or begin another run with --run")
    state.sft_plan = plan
    if state.latest == SFT:
        say("SFT has finished already.")
        return

    batches = _batches(samples, recipe)
    steps_done = len(state.sft_losses)
    if steps_done:
        say(f"Going on after step {steps_done} of {len(batches)}.")
    policy = session.load_policy()
    saved_at = time.monotonic()
    samples_done = sum(map(len, batches[:steps_done]))
    with tqdm(desc="sft", unit="sample", initial=samples_done, total=recipe.epochs * len(samples)) as progress:
        for step in range(steps_done, len(batches)):
            learning_rate = recipe.learning_rate * (1 - step / len(batches))
            state.sft_losses.append(policy.step(batches[step], sft_loss, learning_rate, progress.update))
            progress.set_postfix(loss=f"{state.sft_losses[-1]:.3f}")
            is_last = step + 1 == len(batches)
            if is_last or time.monotonic() - saved_at >= save_every_seconds:
                with run.new_checkpoint(SFT if is_last else f"{SFT}-{step + 1}") as folder:
                    policy.save(folder, with_optimizer=not is_last)
                saved_at = time.monotonic()
    plot(run)
    say(
        f"SFT took {len(batches)} steps, and its loss went from {state.sft_losses[0]:.3f} to {state.sft_losses[-1]:.3f}."
    )


def _samples(session: Session, rows: Iterable[Row], recipe: SftRecipe) -> list[Sample]:
    packer = session.new_packer()
    wire = session.student.wire()
    samples: list[Sample] = []
    recalls = []
    kept_queries = []
    for episode in read_episodes(rows):
        if episode.facts["wire"] != wire or (wire == "chat" and not _is_chat_completions(episode.facts)):
            what = f"the episode {episode.id} is not in the form of the student's wire"
            raise TrainingError(what, f"make the rows with `hone episodes STREAM --turns --wire {wire}`")
        recalls.append(episode.recall)
        if episode.recall >= recipe.min_recall:
            turns = [session.encoder.of_teacher(turn) for turn in episode.turns if turn["readable"]]
            if packed := packer.pack(episode.id, turns):
                samples += packed
                kept_queries.append(query_key(episode.facts["query"]))
    packer.report_skipped()
    if not samples:
        what = f"there is nothing to train on, among {len(recalls)} episodes"
        if recalls and max(recalls) < recipe.min_recall:
            raise TrainingError(f"{what}: their best recall is {max(recalls):.2f}", "lower --min-recall")
        raise TrainingError(what, "give episodes that the model has room for, and whose replies could be read")
    session.run.keep_apart(trained=frozenset(kept_queries))
    action_tokens = sum(len(sample.action_positions) for sample in samples)
    say(f"Kept {len(kept_queries)} of {len(recalls)} episodes: {len(samples)} samples, {action_tokens} action tokens.")
    return samples


def _is_chat_completions(row: Row) -> bool:
    return all("function" in tool for tool in row.get("tools") or [])


def _digest(samples: list[Sample], recipe: SftRecipe) -> str:
    digest = hashlib.sha256(repr(recipe).encode())
    for sample in samples:
        digest.update(sample.ids.numpy().tobytes())
    return digest.hexdigest()


def _batches(samples: list[Sample], recipe: SftRecipe) -> list[list[Sample]]:
    """The order is the same each time, so a run that goes on sees what it would have seen."""
    batches = []
    for epoch in range(recipe.epochs):
        shuffled = random.Random(epoch).sample(samples, len(samples))
        batches += [shuffled[start : start + recipe.batch] for start in range(0, len(shuffled), recipe.batch)]
    return batches
