"""A strict stand-in for vLLM's token completions, which reads each prompt with the official Harmony package.

Usage: harmony_server.py PORT TOOLS.json. It refuses a prompt that the package would render in any other way.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openai_harmony as harmony

ENCODING = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
TOOLS = [tool["function"] for tool in json.loads(Path(sys.argv[2]).read_text())]
KEEP_ANALYSIS = harmony.RenderConversationConfig(auto_drop_analysis=False)
START = 200006
GREETING = "<|start|>assistant<|channel|>final<|message|>Hello.<|return|>"


def read(prompt):
    system = harmony.SystemContent.new().with_reasoning_effort(harmony.ReasoningEffort.HIGH)
    tools = [harmony.ToolDescription.new(tool["name"], tool["description"], tool["parameters"]) for tool in TOOLS]
    opening = [
        harmony.Message.from_role_and_content(harmony.Role.SYSTEM, system.with_conversation_start_date("2026-04-01")),
        harmony.Message.from_role_and_content(
            harmony.Role.DEVELOPER, harmony.DeveloperContent.new().with_function_tools(tools)
        ),
    ]
    third = [place for place, token in enumerate(prompt) if token == START][2]
    messages = ENCODING.parse_messages_from_completion_tokens(prompt[third:], None)
    official = ENCODING.render_conversation(harmony.Conversation.from_messages(opening + messages), KEEP_ANALYSIS)
    if official != prompt:
        at = next((place for place, pair in enumerate(zip(official, prompt)) if pair[0] != pair[1]), len(prompt))
        near = slice(max(at - 8, 0), at + 12)
        raise ValueError(f"expected {ENCODING.decode(official[near])!r}, got {ENCODING.decode(prompt[near])!r}")
    return messages


def reply(messages):
    """Uses every tool, with one garbled turn. An editor's advice makes it search more widely."""
    task, last = messages[0].content[0].text, [message.recipient for message in messages if message.recipient][-2:]
    several = [
        {"tool_name": "grep_corpus", "parameters": {"pattern": "café"}},
        {"tool_name": "review_docs", "parameters": {"doc_ids": ["1"]}},
    ]
    tool, arguments = {
        None: ("search_corpus", {"query": "keeper lamp ferry" if "Be exact." in task else "keeper lamp"}),
        "search_corpus": ("fan_out_search", {"queries": ["tower", "oil"]}),
        "fan_out_search": ("multi_tool_use", several),
        "multi_tool_use": ("read_document", {"doc_id": "1_0"}),
        "read_document": ("verify", {"doc_ids": ["1"], "claim": "A keeper lit it."}),
        "verify": ("curate", {"add_ids": ["1"], "importance": {"1": "very_high"}}),
        "curate": ("end_search", {"reasoning": "Done."}),
    }[last[0].removeprefix("functions.") if last else None]
    thought = "<|start|>assistant<|channel|>analysis<|message|>Let me see.<|end|>"
    if tool == "verify" and "no tool call" not in messages[-1].content[0].text:
        return thought
    header = f"<|start|>assistant to=functions.{tool}<|channel|>commentary <|constrain|>json"
    return f"{thought}{header}<|message|>{json.dumps(arguments)}<|call|>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/tokenize":
            return self.answer(200, {"tokens": ENCODING.encode(body["prompt"], allowed_special="all")})
        try:
            assert self.path == "/v1/completions" and body["stop_token_ids"] == [200002, 200012]
            is_doctors_greeting = ENCODING.decode(body["prompt"]).endswith("<|message|>hello<|end|>")
            text = GREETING if is_doctors_greeting else reply(read(body["prompt"]))
            ids = ENCODING.encode(text, allowed_special="all")
        except (AssertionError, ValueError, harmony.HarmonyError) as error:
            return self.answer(400, {"error": repr(error)})
        usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": len(ids)}
        logprobs = {"token_logprobs": [-0.25] * len(ids)} if "logprobs" in body else None
        return self.answer(200, {"choices": [{"token_ids": ids, "logprobs": logprobs}], "usage": usage})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
