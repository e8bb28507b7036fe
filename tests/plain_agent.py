"""An agent that knows nothing of hone: a loop with one shell tool, over any of the three APIs, streamed or not.

Usage: plain_agent.py ROUTE whole|streamed PROMPT. A streamed reply is put together from its deltas, as an SDK does.
"""

import json
import os
import subprocess
import sys
import urllib.request
from typing import Any

Json = dict[str, Any]

ROUTE, DELIVERY, PROMPT = sys.argv[1:]
SYSTEM = "You are the user's own agent."
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


def post(**fields: Any) -> Any:
    """Returns the reply or, if it is streamed, the list of its events."""
    if ROUTE == "messages":
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    else:
        url = f"{os.environ['OPENAI_BASE_URL']}/{ROUTE}"
        headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    body = json.dumps({"model": "its-own", "temperature": 0, "stream": DELIVERY == "streamed", **fields})
    with urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)) as response:
        text = response.read().decode()
    if DELIVERY == "whole":
        return json.loads(text)
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]


def shell(arguments: Json) -> str:
    done = subprocess.run(arguments["command"], shell=True, capture_output=True, text=True, check=False)
    return f"exit code {done.returncode}\n{done.stdout}"


def chat_message(reply: Any) -> Any:
    if DELIVERY == "whole":
        return reply["choices"][0]["message"]
    text = ""
    calls: dict[int, Json] = {}
    for delta in (choice["delta"] for event in reply for choice in event["choices"]):
        text += delta.get("content") or ""
        for piece in delta.get("tool_calls", []):
            if piece["index"] in calls:
                calls[piece["index"]]["function"]["arguments"] += piece["function"]["arguments"]
            else:
                calls[piece["index"]] = piece
    return {"role": "assistant", "content": text, "tool_calls": list(calls.values())}


def over_chat_completions() -> Any:
    messages: list[Json] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": PROMPT}]
    tools = [{"type": "function", "function": {"name": "shell", "parameters": SCHEMA}}]
    while True:
        message = chat_message(post(messages=messages, tools=tools))
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            result = shell(json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def over_responses() -> Any:
    items: list[Json] = [{"role": "user", "content": PROMPT}]
    tools = [{"type": "function", "name": "shell", "parameters": SCHEMA, "strict": False}]
    while True:
        reply = post(instructions=SYSTEM, input=items, tools=tools)
        if DELIVERY == "whole":
            output = reply["output"]
        else:
            output = [event["item"] for event in reply if event["type"] == "response.output_item.done"]
        calls = [item for item in output if item["type"] == "function_call"]
        if not calls:
            return output[-1]["content"][0]["text"]
        items += output
        for call in calls:
            result = shell(json.loads(call["arguments"]))
            items.append({"type": "function_call_output", "call_id": call["call_id"], "output": result})


def anthropic_blocks(reply: Any) -> Any:
    if DELIVERY == "whole":
        return reply["content"]
    blocks = [event["content_block"] for event in reply if event["type"] == "content_block_start"]
    for event in (event for event in reply if event["type"] == "content_block_delta"):
        block = blocks[event["index"]]
        for field in event["delta"].keys() - {"type"}:
            block[field] = block.get(field, "") + event["delta"][field]
    for block in (block for block in blocks if "partial_json" in block):
        block["input"] = json.loads(block.pop("partial_json"))
    return blocks


def over_messages() -> Any:
    messages: list[Json] = [{"role": "user", "content": [{"type": "text", "text": PROMPT}]}]
    tools = [{"name": "shell", "input_schema": SCHEMA}]
    while True:
        blocks = anthropic_blocks(post(system=SYSTEM, messages=messages, tools=tools, max_tokens=1000))
        calls = [block for block in blocks if block["type"] == "tool_use"]
        if not calls:
            return blocks[-1]["text"]
        results = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": shell(call["input"])} for call in calls
        ]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


print({"chat/completions": over_chat_completions, "responses": over_responses, "messages": over_messages}[ROUTE]())
