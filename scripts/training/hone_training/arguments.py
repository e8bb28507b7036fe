"""The command line of `hone-train`."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from .recipes import LORA_RANK, RL_RECIPES, SftRecipe


def _number(kind: type[int] | type[float], lowest: float, highest: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not (math.isfinite(value) and lowest <= value <= highest):
            limits = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
            raise argparse.ArgumentTypeError(f"it must be {limits}")
        return value

    return number


COUNT = _number(int, 1)
SHARE = _number(float, 0, 1)
WEIGHT = _number(float, 0)
RATE = _number(float, 1e-12, 1)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="hone-train", description="Trains a search model on hone's episodes.")
    stages = top.add_subparsers(dest="stage", required=True)

    in_run = argparse.ArgumentParser(add_help=False)
    in_run.add_argument("-C", dest="project", type=Path, default=Path(), metavar="DIR", help="hone's project")
    in_run.add_argument("--run", default="training", metavar="DIR", help="the run's folder in it [%(default)s]")
    trains = argparse.ArgumentParser(add_help=False)
    trains.add_argument("--dtype", choices=["float32", "bfloat16"], help="[bfloat16 on a GPU, and else float32]")
    trains.add_argument("--skip-long", action="store_true", help="leave out episodes that are too long for the model")
    trains.add_argument("--epochs", type=COUNT, metavar="N", help="passes over the data")
    trains.add_argument("--learning-rate", type=RATE, metavar="RATE", help="a small model needs more than the recipe's")
    spends = argparse.ArgumentParser(add_help=False)
    spends.add_argument("--max-usd", metavar="USD", help="hone's cap on each round, and on each evaluation")
    spends.add_argument("--max-tokens", metavar="N", help="the same in tokens")

    split = stages.add_parser("split", help="divide tasks into those for training and those that are held out")
    split.add_argument("tasks", type=Path)
    split.add_argument("--held-out", type=SHARE, default=0.2, metavar="SHARE", help="[%(default)s]")

    init = stages.add_parser("init", parents=[in_run], help="begin a run, with an adapter that changes nothing yet")
    init.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    init.add_argument("--alias", required=True, help="the model in hone.yaml that serves it")
    init.add_argument("--rank", type=COUNT, default=LORA_RANK, metavar="N", help="the adapter's rank [%(default)s]")

    sft = stages.add_parser("sft", parents=[in_run, trains], help="learn from a teacher's episodes")
    source = sft.add_mutually_exclusive_group(required=True)
    source.add_argument("--stream", type=COUNT, nargs="+", help="the streams in which the teacher ran")
    source.add_argument("--turns", type=Path, metavar="FILE", help="or the rows of `hone episodes --turns`")
    sft.add_argument("--min-recall", type=SHARE, metavar="SHARE", help=f"of an episode [{SftRecipe.min_recall}]")
    sft.add_argument("--batch", type=COUNT, metavar="N", help=f"samples in a step [{SftRecipe.batch}]")
    sft.add_argument("--save-every", type=WEIGHT, default=300, metavar="SECONDS", help="[%(default)s]")

    rl = stages.add_parser("rl", parents=[in_run, trains, spends], help="learn from the model's own episodes")
    rl.add_argument("tasks", type=Path)
    rl.add_argument("--recipe", choices=list(RL_RECIPES), default="readme", help="[%(default)s]")
    rl.add_argument("--rounds", type=COUNT, metavar="N", help="stop once the run has so many [by --epochs]")
    rl.add_argument("--queries", type=COUNT, metavar="N", help="queries in a round")
    rl.add_argument("--group", type=_number(int, 2), metavar="N", help="episodes of each query")
    rl.add_argument("--steps", type=COUNT, metavar="N", help="optimizer steps in a round")
    rl.add_argument("--kl", type=WEIGHT, metavar="WEIGHT", help="of the KL divergence from the SFT model")
    rl.add_argument("--held-out", type=Path, metavar="FILE", help="tasks to evaluate on: first, last and on the way")
    rl.add_argument("--evaluate-every", type=COUNT, default=5, metavar="ROUNDS", help="[%(default)s]")

    evaluate = stages.add_parser("evaluate", parents=[in_run, spends], help="search for held-out queries")
    evaluate.add_argument("tasks", type=Path)
    evaluate.add_argument("--checkpoint", metavar="NAME", help="base, sft or round-N [the latest]")
    return top
