"""Reads from hone.yaml how the model that is being trained is served and used."""

import json
import os
import socket
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from .jsonl import Row
from .messages import TrainingError

DEFAULT_MAX_TURNS = 40
TEMPLATE_OPTIONS = ("--chat-template-file", "--chat-template")


@dataclass(frozen=True)
class Student:
    project: Path
    alias: str
    settings: dict[str, Any]

    @staticmethod
    def read(project: Path, alias: str) -> "Student":
        path = project / "hone.yaml"
        try:
            settings = yaml.safe_load(path.read_bytes())
        except (OSError, yaml.YAMLError) as error:
            raise TrainingError(f"{path} cannot be read: {error}", "run this in a project, or give -C") from error
        if not isinstance(settings, dict) or alias not in (settings.get("models") or {}):
            raise TrainingError(
                f"{path} has no model `{alias}`", "list it under `models`, as `hone help training` shows"
            )
        return Student(project, alias, settings)

    @property
    def model(self) -> dict[str, Any]:
        return dict(self.settings["models"][self.alias])

    @property
    def serve(self) -> list[str]:
        return [str(word) for word in self.model.get("serve") or []]

    def executor(self, domain: str | None = None) -> dict[str, Any]:
        """Returns a domain's executor, or without a domain the first one that searches with this model."""
        own = {
            name: (settings or {}).get("executor") for name, settings in (self.settings.get("domains") or {}).items()
        }
        default = self.settings.get("executor")
        only_model = self.alias if len(self.settings["models"]) == 1 else None
        for executor in [*own.values(), default] if domain is None else [own.get(domain) or default]:
            if executor and executor.get("kind") == "harness1" and executor.get("model", only_model) == self.alias:
                return dict(executor)
        what = "no executor searches" if domain is None else f"the executor of the domain `{domain}` does not search"
        raise TrainingError(f"{what} with the model `{self.alias}`", f"set `kind: harness1` and `model: {self.alias}`")

    def wire(self, domain: str | None = None) -> str:
        return str(self.executor(domain).get("wire") or "chat")

    def max_turns(self, domain: str) -> int:
        return int(self.executor(domain).get("max_steps") or DEFAULT_MAX_TURNS)

    def chat_template(self) -> str | None:
        """Returns the template that the server is given in place of the model's own."""
        words = [part for word in self.serve for part in word.split("=", 1)]
        for option, value in pairwise(words):
            if option in TEMPLATE_OPTIONS and (self.project / value).is_file():
                return (self.project / value).read_text(encoding="utf-8")
        return None

    def conditions(self, tasks: list[Row]) -> str:
        """Returns the settings that shape the tasks' episodes. Episodes are reused only while these stay the same."""
        executors = [self.executor(domain) for domain in sorted({task["domain"] for task in tasks})]
        model = [self.model.get(field) for field in ("name", "serve", "extra", "context", "max_output")]
        return json.dumps([executors, model, self.chat_template()], default=str)

    def check_serves(self, adapter: Path) -> None:
        """Fails unless hone starts the server with the adapter that lies in this folder."""
        path = os.path.relpath(adapter, self.project)
        wanted = (os.path.abspath(adapter), os.path.abspath(adapter / "adapter.gguf"))
        words = [word for word in self.serve if os.path.abspath(self.project / word.rpartition("=")[2]) in wanted]
        if not words:
            hint = f"add `--lora {path}/adapter.gguf` for llama.cpp, or `--lora-modules NAME={path}` for vLLM"
            raise TrainingError(f"models.{self.alias}.serve does not load the adapter in {path}", hint)
        # Under any other name, vLLM answers with the base model.
        name, has_name, _ = words[0].removeprefix("--lora-modules=").partition("=")
        if has_name and not name.startswith("-") and name != self.model.get("name"):
            what = f"the adapter is served as `{name}`, but hone asks for `{self.model.get('name')}`"
            raise TrainingError(what, f"set models.{self.alias}.name to {name}")

    def check_is_not_running(self) -> None:
        """hone uses a server that answers already, and that one would still have the weights that it started with."""
        url = urlsplit(str(self.model.get("url", "")))
        if url.hostname is None or url.port is None:
            raise TrainingError(f"models.{self.alias}.url names no port", "give the address that `serve` listens on")
        try:
            socket.create_connection((url.hostname, url.port), timeout=5).close()
        except OSError:
            return
        what = f"a server runs at {url.hostname}:{url.port} already, and may have older weights"
        raise TrainingError(what, "wait for any hone command that is still running; or stop the server, and any daemon")
