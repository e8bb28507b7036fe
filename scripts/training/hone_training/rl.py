"""Reinforcement learning, in rounds: hone samples groups of episodes, and the student moves towards the better ones."""

import gc
import math
import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

import torch
from tqdm import tqdm

from .episodes import advantages, read_groups
from .evaluate import evaluate, is_evaluated
from .jsonl import Row
from .loss import cispo_loss
from .messages import TrainingError, say
from .plot import plot
from .policy import Policy
from .recipes import RlRecipe
from .run_folder import BASE, SFT
from .samples import Sample
from .session import Session
from .tasks import query_key

# The server's log-probabilities are compared with the trainer's on so many samples.
COMPARED_SAMPLES = 4
# Rounding and quantising cause a mean gap of hundredths. Other weights cause a gap of more than this.
MAX_LOGPROB_GAP = 0.3


@dataclass
class Round:
    # Each group whose rewards differ has a list of samples here.
    groups: list[list[Sample]] = field(default_factory=list)
    equal_groups: int = 0
    found_relevant: bool = False
    rewards: list[float] = field(default_factory=list)
    recalls: list[float] = field(default_factory=list)


def train(
    session: Session, tasks: list[Row], recipe: RlRecipe, rounds: int | None, held_out: list[Row], evaluate_every: int
) -> None:
    run = session.run
    if run.state.latest.startswith(f"{SFT}-"):
        raise TrainingError("SFT has not finished", "run the same `hone-train sft` again, which goes on")
    max_turns = max(session.student.max_turns(domain) for domain in {task["domain"] for task in tasks})
    if max_turns != recipe.max_turns:
        say(f"warning: the recipe has {recipe.max_turns} turns, but `max_steps` in hone.yaml allows {max_turns}")
    run.keep_apart(
        trained=frozenset(query_key(task["prompt"]) for task in tasks),
        held_out=frozenset(query_key(task["prompt"]) for task in held_out),
    )
    last_round = rounds or recipe.epochs * math.ceil(len(tasks) / recipe.queries)
    while True:
        done = len(run.state.rounds)
        is_due = done % evaluate_every == 0 or done >= last_round
        if held_out and is_due and not is_evaluated(session, held_out, run.state.latest):
            evaluate(session, held_out, run.state.latest)
        if done >= last_round:
            break
        say(f"Round {done + 1} of {last_round}")
        drawn = tasks_of_round(tasks, recipe.queries, done + run.state.empty_rounds)
        _take_round(session, done + 1, drawn, recipe, max_turns)
        # The server needs the GPU's memory for the next round.
        gc.collect()
        torch.cuda.empty_cache()
    say(f"{run.current} is the adapter after {done} rounds, and {run.path / 'progress.png'} shows them.")


def tasks_of_round(tasks: list[Row], count: int, rounds_done: int) -> list[Row]:
    """Each epoch takes every task once, in an order of its own. Its rounds differ in size by one task at most."""
    rounds_in_epoch = math.ceil(len(tasks) / count)
    epoch, part = divmod(rounds_done, rounds_in_epoch)
    return random.Random(epoch).sample(tasks, len(tasks))[part::rounds_in_epoch]


def _take_round(session: Session, number: int, tasks: list[Row], recipe: RlRecipe, max_turns: int) -> None:
    run = session.run
    options = ["--samples", str(recipe.group), "--seed", str(number + run.state.empty_rounds)]
    stream = session.hone.solve(run, session.student, run.state.latest, tasks, options)
    sampled = read_round(session, session.hone.rows("episodes", str(stream), "--turns"), recipe, max_turns)
    if missing := len(tasks) * recipe.group - len(sampled.rewards):
        say(f"warning: {missing} episodes have no turns, and are left out of their groups and of the round's means")
    if not sampled.found_relevant:
        say("warning: no episode found a relevant document; check that the ids in `relevant` are the corpus's own")
    record: Row = {
        "round": number,
        "stream": stream,
        "reward": fmean(sampled.rewards),
        "recall": fmean(sampled.recalls),
        "groups": len(sampled.groups),
        "equal_groups": sampled.equal_groups,
    }
    if not sampled.groups:
        run.state.empty_rounds += 1
        run.save_state()
        what = f"round {number} taught nothing: the rewards were equal within each of its {sampled.equal_groups} groups"
        hint = "run `sft` first if the model cannot search yet, and otherwise raise --group or --queries"
        raise TrainingError(f"{what}, with a mean of {record['reward']:.2f}", hint)

    policy = session.load_policy()
    samples = [sample for group in sampled.groups for sample in group]
    record["logprob_gap"] = add_old_logprobs(policy, samples)
    if recipe.kl > 0:
        with policy.with_weights_of(run.checkpoint(SFT if run.state.sft_losses else BASE)):
            for sample in tqdm(samples, desc="reference", unit="sample"):
                sample.reference_logprobs = policy.fixed_logprobs(sample)
    record["loss"] = take_steps(policy, sampled.groups, recipe)

    run.state.rounds.append(record)
    with run.new_checkpoint(f"round-{number}") as folder:
        policy.save(folder, with_optimizer=True)
    plot(run)
    groups = f"learned from {record['groups']} groups, and dropped {sampled.equal_groups} with equal rewards"
    say(f"Round {number}: reward {record['reward']:.3f}, recall {record['recall']:.3f}; {groups}.")


def read_round(session: Session, rows: Iterable[Row], recipe: RlRecipe, max_turns: int) -> Round:
    sampled = Round()
    packer = session.new_packer()
    for group in read_groups(rows):
        _check_sampling(group[0].facts)
        rewards = [episode.reward(recipe, max_turns) for episode in group]
        sampled.rewards += rewards
        sampled.recalls += [episode.recall for episode in group]
        sampled.found_relevant |= any(episode.facts["score"]["discovery"] > 0 for episode in group)
        centred = advantages(rewards)
        if centred is None:
            # A wrong tokenizer or template is a likely reason for equal rewards, and this names it.
            session.encoder.of_student(group[0].facts)
            sampled.equal_groups += 1
            continue
        packed = [
            packer.pack(episode.id, list(map(session.encoder.of_student, episode.turns)), advantage)
            for episode, advantage in zip(group, centred, strict=True)
        ]
        # The advantages of a group sum to 0 only with all its episodes.
        if all(packed):
            sampled.groups.append([sample for samples in packed for sample in samples])
    packer.report_skipped()
    if not sampled.rewards or (packer.skipped and not sampled.groups):
        raise TrainingError("the round has no group to train on", "the warnings above say what was left out")
    return sampled


def _check_sampling(row: Row) -> None:
    request = row.get("request") or {}
    for name, needed in {"temperature": 1, "top_p": 1, "top_k": -1, "min_p": 0}.items():
        if request.get(name, needed) != needed:
            what = f"the episodes were sampled with `{name}` at {request[name]}, and RL needs {needed}"
            raise TrainingError(what, f"remove `{name}` from the model's `extra` in hone.yaml")


def add_old_logprobs(policy: Policy, samples: list[Sample]) -> float | None:
    """Works out those that the server did not give. Returns the mean gap between its own and the trainer's."""
    given = [(sample, sample.old_logprobs) for sample in samples if sample.old_logprobs is not None]
    if not given:
        say("warning: the server gave no log-probabilities, so nothing shows that it has the trained weights")
    compared = given[:: math.ceil(len(given) / COMPARED_SAMPLES) or 1]
    gaps = [(policy.fixed_logprobs(sample) - served).abs() for sample, served in compared]
    gap = torch.cat(gaps).mean().item() if gaps else None
    if gap is not None and gap > MAX_LOGPROB_GAP:
        what = f"the server's log-probabilities differ from the trained model's by {gap:.2f} a token"
        raise TrainingError(what, "serve the same model, with its adapter and its tokenizer, at 8 bits or more")
    for sample in samples:
        if sample.old_logprobs is None:
            sample.old_logprobs = policy.fixed_logprobs(sample)
    return gap


def take_steps(policy: Policy, groups: list[list[Sample]], recipe: RlRecipe) -> float:
    """Divides the groups among the steps, and returns the mean loss. A group is never split."""
    steps = min(recipe.steps, len(groups))
    batches = [[sample for group in groups[step::steps] for sample in group] for step in range(steps)]
    loss = partial(cispo_loss, kl_weight=recipe.kl)
    with tqdm(desc="rl", unit="sample", total=sum(map(len, batches))) as progress:
        return fmean(policy.step(batch, loss, recipe.learning_rate, progress.update) for batch in batches)
