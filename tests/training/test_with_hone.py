"""The stages against the real hone, which is named by HONE, and the real llama.cpp."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from conftest import REPOSITORY
from hone_training import rl, sft
from hone_training.messages import TrainingError
from hone_training.policy import Policy
from hone_training.recipes import RL_RECIPES, SftRecipe
from hone_training.streams import Hone

TASKS = [{"domain": "d", "prompt": "Which keeper tended the lamp?", "relevant": ["lamp.txt"]}]


def test_the_server_gets_the_trained_weights_and_a_round_of_equal_rewards_is_an_error(session, project, model):
    converter = REPOSITORY / "scripts/local-model/to_gguf.py"
    subprocess.run([sys.executable, converter, model, project / "student.gguf"], check=True)
    (project / "docs").mkdir()
    (project / "docs/lamp.txt").write_text("The keeper lit the lamp.")
    (project / "tasks.jsonl").write_text(json.dumps(TASKS[0]))
    hone = session.hone
    subprocess.run(hone.command("index", "docs", "--name", "documents"), check=True)
    settings = (project / "hone.yaml").read_text()
    (project / "hone.yaml").write_text(settings.replace("model: student", "model: teacher"))
    subprocess.run(hone.command("solve", "tasks.jsonl"), check=True)
    (project / "hone.yaml").write_text(settings)
    sft.train(session, hone.rows("episodes", "1", "--turns"), SftRecipe(epochs=2, learning_rate=0.05), 300)

    recipe = replace(RL_RECIPES["readme"], group=2)
    session.hone = Hone(project, caps=("--max-tokens=1",))
    with pytest.raises(TrainingError, match="stream 2 has paused"):
        rl.train(session, TASKS, recipe, rounds=1, held_out=[], evaluate_every=1)
    session.hone = Hone(project, caps=("--max-tokens=1000000",))
    with pytest.raises(TrainingError, match="round 1 taught nothing: the rewards were equal"):
        rl.train(session, TASKS, recipe, rounds=1, held_out=[], evaluate_every=1)
    status = json.loads(subprocess.check_output(hone.command("status", "--json")))
    assert [stream["state"] for stream in status["streams"]] == ["done", "done"], "the paused stream was not resumed"
    assert session.run.state.rounds == []

    rows = [row for row in hone.rows("episodes", "2", "--turns") if row["logprobs"]]
    samples = session.new_packer().pack("all", [session.encoder.of_student(row) for row in rows])
    assert rl.add_old_logprobs(session.load_policy(), samples) < 0.05
    with pytest.raises(TrainingError, match="log-probabilities differ"):
        rl.add_old_logprobs(Policy.load(str(model), session.run.checkpoint("base")), samples)
