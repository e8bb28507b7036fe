"""Runs rollouts in a peer, with its own defaults and no sandbox. Each has a Python of its own."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

PROMPT = "Say hi, then stop."


def inspect(url: str, rollouts: int, at_once: int) -> None:
    os.environ |= {"MOCK_BASE_URL": url, "MOCK_API_KEY": "dummy"}
    ai, dataset, solver, tool = (import_module(f"inspect_ai{part}") for part in ["", ".dataset", ".solver", ".tool"])
    samples = [dataset.Sample(input=PROMPT) for _ in range(rollouts)]
    task = ai.Task(dataset=samples, solver=[solver.use_tools(tool.bash()), solver.generate()], sandbox="local")
    ai.eval(task, model="openai-api/mock/mock", max_connections=at_once, max_samples=at_once, display="none")


def mini_swe_agent(url: str, rollouts: int, at_once: int) -> None:
    os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_COST_TRACKING": "ignore_errors"}
    import_module("litellm.cost_calculator")
    parts = ["config", "agents.default", "models.litellm_model", "environments.local"]
    config, agent, model, environment = (import_module(f"minisweagent.{part}") for part in parts)
    stock = import_module("yaml").safe_load((config.builtin_config_dir / "mini.yaml").read_text())
    stock["model"] |= {"model_name": "openai/mock", "model_kwargs": {"api_base": url, "api_key": "dummy"}}
    stock["agent"].pop("mode", None)

    def roll_out(number: int) -> None:
        agent.DefaultAgent(
            model.LitellmModel(**stock["model"]),
            environment.LocalEnvironment(**stock["environment"]),
            **stock["agent"],
            output_path=Path(f"trajectories/{number}.json"),
        ).run(PROMPT)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(roll_out, range(rollouts)))


if __name__ == "__main__":
    {"inspect": inspect, "mini-swe-agent": mini_swe_agent}[sys.argv[1]](sys.argv[2], *map(int, sys.argv[3:]))
