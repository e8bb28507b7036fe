"""Turns a recorded turn into the student's token ids, and checks that they are the ids that its server used."""

import copy
import json
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .jsonl import Row
from .messages import TrainingError

# So many characters of the query must be found again in the decoded prompt.
QUERY_CHARS = 40
TEMPLATE_HINT = "give the server a chat template for tools, with --chat-template-file in its `serve`"


@dataclass(frozen=True)
class EncodedTurn:
    prompt: list[int]
    action: list[int]
    # The server sampled the action's tokens with these log-probabilities.
    logprobs: list[float] | None = None


def _with_parsed_arguments(message: Row) -> Row:
    """The API has a call's arguments as text, and servers give them to the template as an object."""
    message = copy.deepcopy(message)
    for call in message.get("tool_calls") or []:
        with suppress(json.JSONDecodeError):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return message


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).split())


def _other_tokenizer(row: Row, sign: str) -> TrainingError:
    what = f"the server's tokenizer or chat template differs from the trained model's: in {row['episode']}, {sign}"
    return TrainingError(what, "serve the model that `hone-train init` was given, with its template in a file")


@dataclass(frozen=True)
class TurnEncoder:
    tokenizer: Any
    # This replaces the tokenizer's own template.
    chat_template: str | None

    def of_teacher(self, row: Row) -> EncodedTurn:
        """Ignores the ids of a chat reply, since they are the teacher's own."""
        if row["wire"] == "harmony":
            return EncodedTurn(self._checked_prompt(row, row["prompt"]), row["action"])
        prompt = self._render(row, [])
        return EncodedTurn(self._ids(prompt), self._ids(self._action_text(row, prompt)))

    def of_student(self, row: Row) -> EncodedTurn:
        """Uses the very ids that were sampled, where the server gave them."""
        if row["wire"] == "harmony":
            return EncodedTurn(self._checked_prompt(row, row["prompt"]), row["action"], row.get("logprobs"))
        if row.get("prompt_ids"):
            prompt = self._checked_prompt(row, row["prompt_ids"])
        else:
            prompt = self._ids(self._render(row, []))
            if row.get("prompt_tokens") not in (None, len(prompt)):
                raise _other_tokenizer(row, f"it read {row['prompt_tokens']} tokens, and the trainer {len(prompt)}")
        if not row.get("action_ids"):
            return EncodedTurn(prompt, self._ids(self._action_text(row, self._render(row, []))))
        if not self._names_every_call(row, self._decode(row, row["action_ids"])):
            raise _other_tokenizer(row, "the ids of a reply do not spell its tool call")
        return EncodedTurn(prompt, row["action_ids"], row.get("logprobs"))

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _decode(self, row: Row, ids: list[int]) -> str:
        if max(ids) >= len(self.tokenizer):
            raise _other_tokenizer(row, f"the id {max(ids)} is beyond the model's {len(self.tokenizer)} tokens")
        return str(self.tokenizer.decode(ids))

    def _checked_prompt(self, row: Row, ids: list[int]) -> list[int]:
        if _plain(row["query"])[:QUERY_CHARS] not in _plain(self._decode(row, ids)):
            raise _other_tokenizer(row, "the ids of the prompt do not spell its query")
        return ids

    def _render(self, row: Row, reply: list[Row]) -> str:
        if self.chat_template is None and self.tokenizer.chat_template is None:
            raise TrainingError("the model has no chat template", TEMPLATE_HINT)
        text = self.tokenizer.apply_chat_template(
            [_with_parsed_arguments(message) for message in row["prompt"] + reply],
            tools=row.get("tools"),
            chat_template=self.chat_template,
            add_generation_prompt=not reply,
            tokenize=False,
        )
        return str(text)

    def _action_text(self, row: Row, prompt: str) -> str:
        whole = self._render(row, [row["action"]])
        if not whole.startswith(prompt):
            raise TrainingError("the chat template writes a prompt differently once a reply follows it", TEMPLATE_HINT)
        # A template puts a line break after the token that ends the turn, which the model never writes.
        action = whole.removeprefix(prompt).rstrip("\n")
        if not self._names_every_call(row, action):
            raise TrainingError("the chat template leaves tool calls out, so none would be learned", TEMPLATE_HINT)
        return action

    @staticmethod
    def _names_every_call(row: Row, text: str) -> bool:
        return all(call["function"]["name"] in text for call in row["action"].get("tool_calls") or [])
