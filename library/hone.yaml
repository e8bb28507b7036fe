# yaml-language-server: $schema=hone.schema.json
# `hone help settings` explains every key.
models:
  {alias}:
{model}
{search}
executor: {{kind: {kind}, model: {alias}, max_steps: {steps}, timeout: 20m}}
editor: {{kind: agent, model: {alias}}}   # for a small model, add `max_steps: 1`

k: 1            # a refined task runs the agent 4 × k times, and an editor 3 × k times
mode: parallel  # or sequential
pinned: [guardrails.md]
