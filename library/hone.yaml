# hone's docs/settings.md lists every key.
models:
  local:
    url: {url}
    name: {name}
    api: {api}   # openai or anthropic
    {key_env}   # the name of the variable that holds the key, if the server wants one
    context: {context}      # set this to what the server really allows
    max_output: {max_output}
    # usd_per_million: {{input: 0.40, output: 1.60}}   # left out, the model is unpriced, and --max-usd is refused
{search}
executor: {{kind: {kind}, model: local, max_steps: {steps}, timeout: 20m}}
editor: {{kind: agent, model: local}}   # for a small model, add `max_steps: 1`

k: 1            # each task gets 4k rollouts and 3k editing sessions
mode: parallel  # or sequential
pinned: [guardrails.md]
