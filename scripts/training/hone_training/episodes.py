"""Gathers the rows of `hone episodes --turns` into episodes, and gives those their rewards and advantages."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from .jsonl import Row
from .messages import TrainingError
from .recipes import RlRecipe

NEEDED_FIELDS = ("group", "episode", "query", "wire", "readable", "prompt", "action")

# hone's own reward has this bonus for using so many tools, and this floor for an episode that curated anything.
HONE_DIVERSITY_BONUS = 0.5
TARGET_TOOLS = 6
MIN_REWARD = 0.001
# The turn penalty begins after so many turns.
FREE_TURNS = 24


@dataclass(frozen=True)
class Episode:
    id: str
    turns: list[Row]

    @property
    def facts(self) -> Row:
        """Each row repeats what is known of its whole episode."""
        return self.turns[0]

    @property
    def recall(self) -> float:
        return float(self.facts["score"]["recall"])

    def reward(self, recipe: RlRecipe, max_turns: int) -> float:
        """Changes the two terms of hone's reward in which the recipes differ."""
        facts = self.facts
        has_only_a_penalty = facts["reward"] < 0
        if has_only_a_penalty:
            return float(facts["reward"])
        reward = float(sum(facts["score"][part] for part in ("selection", "discovery", "tool_diversity")))
        reward += (recipe.diversity_bonus - HONE_DIVERSITY_BONUS) * min(facts["tools_used"] / TARGET_TOOLS, 1)
        late_share = (facts["turns_taken"] - FREE_TURNS) / max(max_turns - FREE_TURNS, 1)
        reward -= recipe.turn_penalty * min(max(late_share, 0), 1)
        return max(reward, MIN_REWARD)


def _checked(row: Row) -> Row:
    if missing := [field for field in NEEDED_FIELDS if field not in row]:
        raise TrainingError(f"a row has no `{missing[0]}`", "give the rows of `hone episodes STREAM --turns`")
    reward = row.get("reward")
    if not isinstance(reward, int | float) or not math.isfinite(reward) or not row.get("score"):
        what = f"the episode {row['episode']} has no reward"
        raise TrainingError(what, "a reward needs a task with `relevant`; `hone questions` writes such tasks")
    return row


def read_episodes(rows: Iterable[Row]) -> Iterator[Episode]:
    for episode, turns in groupby(map(_checked, rows), key=lambda row: row["episode"]):
        yield Episode(episode, list(turns))


def read_groups(rows: Iterable[Row]) -> Iterator[list[Episode]]:
    for _, group in groupby(read_episodes(rows), key=lambda episode: episode.facts["group"]):
        yield list(group)


def advantages(rewards: list[float]) -> list[float] | None:
    """Subtracts the group's mean, and does not divide by its deviation. Equal rewards give `None`."""
    if math.isclose(min(rewards), max(rewards), abs_tol=1e-9):
        return None
    mean = fmean(rewards)
    return [reward - mean for reward in rewards]
