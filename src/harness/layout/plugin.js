// Written by hone. It runs the hooks above in OpenCode as Claude Code and Codex run them.
import { spawn } from "node:child_process"

const NAMES = { bash: "Bash", read: "Read", write: "Write", edit: "Edit", apply_patch: "Edit", skill: "Skill", task: "Task" }

const run = (hook, facts, cwd) =>
  new Promise((resolve) => {
    const env = { ...process.env, CLAUDE_PROJECT_DIR: cwd }
    const child = spawn("bash", ["-c", hook.command], { cwd, env, timeout: hook.timeout * 1000, killSignal: "SIGKILL" })
    const result = { stdout: "", stderr: "" }
    child.stdout.on("data", (data) => (result.stdout += data))
    child.stderr.on("data", (data) => (result.stderr += data))
    child.stdin.on("error", () => {})
    child.on("error", () => resolve(result))
    child.on("close", (code) => resolve({ ...result, code }))
    // A process that the hook left behind can hold its pipes open.
    child.on("exit", (code) => setTimeout(() => resolve({ ...result, code }), 200))
    child.stdin.end(JSON.stringify(facts) + "\n")
  })

const parse = (text) => {
  try {
    const value = JSON.parse(text)
    return typeof value === "object" ? value : null
  } catch {
    return null
  }
}

const snakeCase = (args) =>
  Object.fromEntries(Object.entries(args ?? {}).map(([key, value]) => [key.replace(/[A-Z]/g, (c) => "_" + c.toLowerCase()), value]))

export const HoneHooks = async ({ client, directory }) => {
  const fire = async (event, name, facts) => {
    const ruling = { block: null, notes: [] }
    const groups = (hooks[event] ?? []).filter(({ matcher }) => !name || !matcher || new RegExp(`^(?:${matcher})$`).test(name))
    for (const hook of groups.flatMap((group) => group.hooks)) {
      const { code, stdout, stderr } = await run(hook, { ...facts, hook_event_name: event, cwd: directory }, directory)
      const said = code === 0 ? parse(stdout) : null
      const specific = said?.hookSpecificOutput
      if (code === 2 || said?.decision === "block" || specific?.permissionDecision === "deny") {
        ruling.block ??= (said?.reason ?? specific?.permissionDecisionReason ?? stderr).trim() || "no reason was given"
      }
      const speaksPlainly = code === 0 && !said && ["SessionStart", "UserPromptSubmit"].includes(event)
      const note = (speaksPlainly ? stdout : (specific?.additionalContext ?? "")).trim()
      if (note) ruling.notes.push(note)
    }
    return ruling
  }
  const call = (tool, args) => [NAMES[tool] ?? tool, { tool_name: NAMES[tool] ?? tool, tool_input: snakeCase(args) }]
  const [begun, subagents, heldBack] = [new Set(), new Set(), new Set()]

  return {
    "chat.message": async ({ sessionID }, { parts }) => {
      const part = parts.find((part) => part.type === "text")
      if (!part || subagents.has(sessionID) || heldBack.has(sessionID) || process.env.HONE_HELD_BACK) return
      const opening = begun.has(sessionID) ? { notes: [] } : await fire("SessionStart", "startup", { source: "startup" })
      begun.add(sessionID)
      const { block, notes } = await fire("UserPromptSubmit", null, { prompt: part.text })
      if (block) throw new Error(`blocked by a hook: ${block}`)
      part.text = [part.text, ...opening.notes, ...notes].join("\n\n")
    },
    "tool.execute.before": async ({ tool }, { args }) => {
      const { block } = await fire("PreToolUse", ...call(tool, args))
      if (block) throw new Error(`blocked by a hook: ${block}`)
    },
    "tool.execute.after": async ({ tool, args }, result) => {
      const [name, facts] = call(tool, args)
      const { block, notes } = await fire("PostToolUse", name, { ...facts, tool_response: result.output })
      result.output = [result.output, ...(block ? [block] : []), ...notes].join("\n\n")
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      const id = properties.sessionID
      if (type !== "session.idle" || subagents.has(id)) return
      const { block } = await fire("Stop", null, { stop_hook_active: heldBack.delete(id) })
      if (!block) return
      heldBack.add(id)
      await client.session.promptAsync({ path: { id }, body: { parts: [{ type: "text", text: block }] } })
    },
  }
}
