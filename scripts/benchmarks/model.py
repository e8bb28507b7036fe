"""A mock of chat completions at /CALLS/LATENCY/v1. It plays the agent and every session.

It gives each reply's latency in milliseconds as its count of output tokens, so that hone's ledger records it.
"""

import asyncio
import json
import random
import re
import sys
import time
from typing import Any

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


class Counts:
    def __init__(self) -> None:
        self.requests = self.greetings = self.in_flight = self.most_in_flight = 0
        self.spans: list[tuple[float, float, str]] = []
        """For each request: when it came, how long it took, and its task."""


counts = Counts()


def session(part: str, text: str, task: str) -> object:
    if part == "propose":
        return {"edits": [{"path": "system.md", "old": "", "new": "Be exact."}], "notes": "It guessed."}
    if part == "compose":
        first = text.split("The candidates ")[1].split(",")[0]
        decision = {"candidate": first, "observations": [f"{first}.1"], "reason": "Exact.", "verdict": "take"}
        return {"decisions": [decision], "start_from": first}
    if part == "choose":
        return {"reason": "Exact.", "choice": "A" if "A/answer.md\n```\nExactly" in text else "B"}
    words = random.Random(task).sample(
        ["sums", "rates", "dates", "units", "totals", "tables", "rows", "notes", "prices", "stock"], 3
    )
    lesson = {"cue": f"Work on {words[0]}", "lesson": f"Be exact about {words[1]} and {words[2]}."}
    return {"edits": [], "lesson": {**lesson, "evidence": "inv1.1", "confidence": "low"}}


def message(request: Any, calls: int, text: str, task: str) -> dict[str, object]:
    if part := re.search(r"# Your part: (\w+)", text):
        return {"content": json.dumps(session(part[1], text, task))}
    turn = sum(said["role"] == "assistant" for said in request["messages"])
    last = request["messages"][-1]
    counts.greetings += last["role"] == "tool" and bool(re.search(r"\bhi\b", str(last["content"])))
    if turn >= calls and SUBMIT not in text:
        return {"content": "Exactly 4" if "Be exact." in text else "About 5"}
    tool = next(tool["function"] for tool in request["tools"] if tool["function"]["name"] in ("bash", "shell"))
    arguments = {tool["parameters"]["required"][0]: "echo hi" if turn < calls else SUBMIT}
    function = {"name": tool["name"], "arguments": json.dumps(arguments)}
    return {"content": "Next.", "tool_calls": [{"id": f"call{turn}", "type": "function", "function": function}]}


async def complete(path: str, body: bytes) -> object:
    request, (_, calls, latency, *_) = json.loads(body), path.split("/")
    text = "\n".join(str(said["content"]) for said in request["messages"])
    task = "".join(re.findall(r"for order (\d+)", text)[:1])
    bounds = [int(bound) for bound in latency.split("-")]
    milliseconds = random.Random(f"{request.get('seed')} {len(request['messages'])}").randint(bounds[0], bounds[-1])
    said = message(request, int(calls), text, task)
    counts.requests += 1
    counts.in_flight += 1
    counts.most_in_flight = max(counts.most_in_flight, counts.in_flight)
    counts.spans.append((time.monotonic(), milliseconds / 1000, task))
    await asyncio.sleep(milliseconds / 1000)
    counts.in_flight -= 1
    ending = "tool_calls" if "tool_calls" in said else "stop"
    prompt, output = len(body) // 3, max(milliseconds, 1)
    return {
        "id": "mock",
        "object": "chat.completion",
        "created": 0,
        "model": "mock",
        "choices": [{"index": 0, "message": {"role": "assistant", **said}, "finish_reason": ending}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output},
    }


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    global counts
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).decode().lower():
            path, answer = head.split()[1], object()
            if length := re.search(r"content-length: ([1-9]\d*)", head):
                answer = await complete(path, await reader.readexactly(int(length[1])))
            elif path == "/counts":
                answer, counts = vars(counts), Counts()
            else:
                answer = {"data": []}
            body = json.dumps(answer).encode()
            writer.write(HEAD % len(body) + body)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port: int) -> None:
    await (await asyncio.start_server(serve, "127.0.0.1", port, backlog=4096)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
