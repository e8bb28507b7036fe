"""Input that would teach nothing, or the wrong thing, is refused with its cause."""

import socket
from urllib.parse import urlsplit

import pytest
from hone_training import rl, sft
from hone_training.encoding import TurnEncoder
from hone_training.messages import TrainingError
from hone_training.recipes import RL_RECIPES, SftRecipe
from hone_training.tasks import query_key, read_tasks
from rows import turn

LONG_PROMPT = [{"role": "user", "content": "lamp " * 5000}]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prompt": LONG_PROMPT}, "episode b has 5... tokens, and a sample may have 4096"),
        ({"reward": None}, "episode b has no reward"),
        ({"prompt_tokens": 7}, "tokenizer or chat template differs.*it read 7 tokens"),
        ({"prompt_ids": [5, 6, 7]}, "do not spell its query"),
        ({"action_ids": [5, 6, 7]}, "do not spell its tool call"),
        ({"wire": "harmony", "prompt": [200006], "action": [200012]}, "the id 200006 is beyond"),
        ({"request": {"top_p": 0.9}}, "`top_p` at 0.9"),
    ],
)
def test_a_round_is_refused(session, fields, message):
    rows = [turn("b", "bread", 0.1) | fields, turn("a", "keeper")]
    with pytest.raises(TrainingError, match=message):
        rl.read_round(session, rows, RL_RECIPES["readme"], 40)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "nothing to train on, among 0"),
        ([turn("a", "keeper", 0.05)], "their best recall is 0.05"),
        ([turn("a", "keeper", readable=False)], "nothing to train on"),
        ([turn("a", "keeper", prompt=LONG_PROMPT)], "nothing to train on"),
        ([turn("a", "keeper", wire="harmony")], "not in the form of the student's wire"),
        ([{"id": "a", "reward": 1}], "a row has no `group`"),
    ],
)
def test_sft_is_refused(session, rows, message):
    session.skips_long = True
    with pytest.raises(TrainingError, match=message):
        sft.train(session, rows, SftRecipe(), 300)
    assert session.run.state.latest == "base"


def test_a_held_out_query_is_never_trained_on(session):
    session.run.keep_apart(held_out=frozenset([query_key("who kept  the lamp?")]))
    with pytest.raises(TrainingError, match="both trained on and held out"):
        sft.train(session, [turn("a", "keeper")], SftRecipe(), 300)


def test_a_template_that_drops_tool_calls_is_refused(session):
    with pytest.raises(TrainingError, match="leaves tool calls out"):
        TurnEncoder(session.encoder.tokenizer, chat_template=None).of_teacher(turn("a", "keeper"))


def test_a_task_without_labels_is_refused_before_it_runs(tmp_path):
    (tmp_path / "tasks.jsonl").write_text('{"domain": "d", "prompt": "Who?", "relevant": {"a.txt": 0}}')
    with pytest.raises(TrainingError, match="task 1 .* would have no reward"):
        read_tasks(tmp_path / "tasks.jsonl")


def test_a_server_that_would_not_have_the_new_weights_is_refused(session):
    student = session.student
    address = ("127.0.0.1", urlsplit(student.model["url"]).port)
    with socket.create_server(address), pytest.raises(TrainingError, match="may have older weights"):
        student.check_is_not_running()
    for serve, message in [
        (["llama-server", "--lora", "old-training/current/adapter.gguf"], "does not load the adapter"),
        (["vllm", "serve", "m", "--lora-modules", "other=training/current"], "served as `other`"),
    ]:
        student.settings["models"]["student"]["serve"] = serve
        with pytest.raises(TrainingError, match=message):
            student.check_serves(session.run.current)
