"""A project with a tiny model of random weights, which has a real model's tokenizer."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest
import torch
import transformers
from hone_training.policy import Policy
from hone_training.run_folder import BASE, RunFolder, RunState
from hone_training.session import Session
from hone_training.streams import Hone
from hone_training.student import Student

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=4096,
        initializer_range=0.2,
        tie_word_embeddings=True,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
    # The converter to GGUF reads this where published checkpoints have it.
    saved = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(saved | {"rope_theta": config.rope_parameters["rope_theta"]}))
    return folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture
def project(tmp_path):
    shutil.copytree(REPOSITORY / "fixtures/training", tmp_path, dirs_exist_ok=True)
    shutil.copy(REPOSITORY / "scripts/local-model/smollm2-tools.jinja", tmp_path / "tools.jinja")
    settings = (tmp_path / "hone.yaml").read_text()
    for old, new in {
        "TEACHER_PORT": free_port(),
        "STUDENT_PORT": free_port(),
        "LLAMA_SERVER": os.environ.get("HONE_TEST_LLAMA_SERVER", "llama-server"),
        "max_output: 128": "max_output: 8",
        "model: teacher, corpus": "model: student, corpus",
    }.items():
        settings = settings.replace(old, new)
    (tmp_path / "hone.yaml").write_text(settings)
    return tmp_path


@pytest.fixture
def new_session(project, model):
    def begin(name="training"):
        run = RunFolder(project / name, RunState(str(model), "student"))
        with run.new_checkpoint(BASE) as folder:
            Policy.create(str(model), rank=4).save(folder, with_optimizer=False)
        return Session(run, Student.read(project, "student"), Hone(project))

    return begin


@pytest.fixture
def session(new_session):
    return new_session()
