"""Packs an episode's turns into samples. A sample is a row of tokens, of which only the actions' are trained on."""

from dataclasses import dataclass, field

import numpy as np
import torch

from .encoding import EncodedTurn
from .messages import TrainingError, say


@dataclass
class Sample:
    ids: torch.Tensor
    # These are the places in `ids` of the tokens that the model wrote.
    action_positions: torch.Tensor
    advantage: float = 1.0
    # These are the actions' log-probabilities under the weights that sampled them, and under the reference model.
    old_logprobs: torch.Tensor | None = None
    reference_logprobs: torch.Tensor | None = None


def _sample(turns: list[EncodedTurn], advantage: float) -> Sample:
    ids = torch.from_numpy(np.array(turns[-1].prompt + turns[-1].action, dtype=np.int32))
    positions = torch.cat([len(turn.prompt) + torch.arange(len(turn.action)) for turn in turns])
    logprobs = [logprob for turn in turns for logprob in turn.logprobs or []]
    return Sample(ids, positions, advantage, torch.tensor(logprobs) if len(logprobs) == len(positions) else None)


@dataclass
class SamplePacker:
    max_tokens: int
    skips_long: bool
    skipped: list[str] = field(default_factory=list)

    def pack(self, episode: str, turns: list[EncodedTurn], advantage: float = 1.0) -> list[Sample]:
        """A turn whose prompt extends the turn before it joins that one's sample, so their tokens are read once."""
        runs: list[list[EncodedTurn]] = []
        so_far: list[int] = []
        for turn in turns:
            if not turn.action:
                continue
            if not runs or turn.prompt[: len(so_far)] != so_far:
                runs.append([])
            runs[-1].append(turn)
            so_far = turn.prompt + turn.action
            if len(so_far) > self.max_tokens:
                self._skip(episode, len(so_far))
                return []
        return [_sample(run, advantage) for run in runs]

    def _skip(self, episode: str, tokens: int) -> None:
        if not self.skips_long:
            what = f"a turn of the episode {episode} has {tokens} tokens, and a sample may have {self.max_tokens}"
            hint = "leave such episodes out with --skip-long, or lower the `context` of the model that ran them"
            raise TrainingError(what, hint)
        self.skipped.append(episode)

    def report_skipped(self) -> None:
        if self.skipped:
            say(
                f"warning: left out {len(self.skipped)} episodes of over {self.max_tokens} tokens: {self.skipped[0]}, …"
            )
