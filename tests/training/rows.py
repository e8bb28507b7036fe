"""Makes rows as `hone episodes --turns` prints them."""

import json

TOOLS = [{"type": "function", "function": {"name": "search_corpus", "parameters": {"type": "object"}}}]


def searches_for(query):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "search_corpus", "arguments": json.dumps({"query": query})},
    }
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def turn(episode, query, reward=1.0, **fields):
    score = {"recall": reward, "selection": reward, "discovery": 0.0, "tool_diversity": 0.0}
    return {
        "group": "g",
        "episode": episode,
        "query": "Who kept the lamp?",
        "reward": reward,
        "score": score,
        "turns_taken": 1,
        "tools_used": 0,
        "readable": True,
        "wire": "chat",
        "prompt": [{"role": "user", "content": "Who kept the lamp?"}],
        "tools": TOOLS,
        "action": searches_for(query),
    } | fields
