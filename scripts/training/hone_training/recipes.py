"""The settings that Harness-1 was published with. Its authors give two recipes for RL, which share one for SFT."""

from dataclasses import dataclass

LORA_RANK = 32
LORA_ALPHA = 32
ADAM_BETAS = (0.9, 0.95)
MAX_SAMPLE_TOKENS = 32_768


@dataclass(frozen=True)
class SftRecipe:
    min_recall: float = 0.1
    epochs: int = 3
    batch: int = 128
    learning_rate: float = 5e-6


@dataclass(frozen=True)
class RlRecipe:
    kl: float
    # hone.yaml sets the real limit, as `max_steps`.
    max_turns: int
    diversity_bonus: float
    turn_penalty: float
    queries: int = 128
    group: int = 8
    steps: int = 4
    epochs: int = 5
    learning_rate: float = 1e-5


RL_RECIPES = {
    # These are the defaults of the original's launch script.
    "launcher": RlRecipe(kl=0.005, max_turns=128, diversity_bonus=0.5, turn_penalty=0.0),
    # This is the run that the original's training README names.
    "readme": RlRecipe(kl=0.0, max_turns=40, diversity_bonus=0.25, turn_penalty=0.02),
}
