// The opencode plugin that pisub loads into each child. It grants the child's rights, so without it there are none.
// It does what opencode's own rules cannot: they follow no symlink, miss where a patch moves a file, and confine
// to the repository and not the folder. It also prints what `opencode run` leaves out of its events.
import fs from "node:fs"
import path from "node:path"

// What git or opencode would run the next time.
const PROTECTED = /^(\.git|\.opencode|(opencode|tui)\.jsonc?)$/i
const PATCH_TARGET = /^\*\*\* (?:Add File|Update File|Delete File|Move to):(.*)$/s

function print(type, sessionID, fields) {
  process.stdout.write(JSON.stringify({ type: `pisub_${type}`, sessionID, ...fields }) + "\n")
}

function targets(tool, args) {
  if (tool === "write" || tool === "edit") return [args.filePath]
  if (tool !== "apply_patch") return []
  return args.patchText.split("\n").flatMap((line) => line.trim().match(PATCH_TARGET)?.[1].trim() ?? [])
}

// Throws for a dangling symlink, through which a write could create a file anywhere.
function real(file) {
  if (fs.lstatSync(file, { throwIfNoEntry: false })) return fs.realpathSync(file)
  return path.join(real(path.dirname(file)), path.basename(file))
}

function writable(folder, target) {
  // The system resolves `link/..` behind the link, and `path` in front of it.
  if (path.isAbsolute(target) && target.split("/").includes("..")) return false
  const file = path.resolve(folder, target)
  try {
    const inside = path.relative(real(folder), real(file)).split("/")
    const named = path.relative(folder, file).split("/")
    return inside[0] !== ".." && ![...inside, ...named].some((name) => PROTECTED.test(name))
  } catch {
    return false
  }
}

// An agent's rules outrank the user's, so the user's are repeated after ours. The last rule that matches wins.
function followedBy(rules, later) {
  return Object.fromEntries([...Object.entries(rules).filter(([key]) => !(key in later)), ...Object.entries(later)])
}

// Nobody is there to ask.
function answered(rule, answer) {
  const patterns = Object.entries(typeof rule === "string" ? { "*": rule } : (rule ?? {}))
  return Object.fromEntries(patterns.map(([pattern, action]) => [pattern, action === "ask" ? answer : action]))
}

function withUsersRules(run, users = {}) {
  if (!run.confined) {
    const theirs = Object.entries(users).map(([tool, rule]) => [tool, answered(rule, "allow")])
    return followedBy({ "*": "allow", ...Object.fromEntries(theirs) }, run.permission)
  }
  const permission = { ...run.permission }
  for (const tool of ["read", "edit", "external_directory"].filter((name) => name in permission)) {
    const theirs = answered(users[tool], "deny")
    if (answered(users[tool], "allow")["*"] !== "deny") delete theirs["*"] // The launch has answered that question.
    permission[tool] = followedBy(permission[tool], theirs)
  }
  permission.external_directory = followedBy(permission.external_directory, run.readable)
  return permission
}

// The search tool obeys no rule for paths. Its output has a paragraph for each file, which begins with `PATH:`.
function withoutUnreadable(output, rules, worktree) {
  const matches = (name, pattern) => {
    const source = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&").replaceAll("*", ".*").replaceAll("?", ".")
    return new RegExp(`^${source}$`, "s").test(name)
  }
  return output.replace(/^(\/.*):\n(?: {2}Line [^\n]*\n*)+/gm, (paragraph, file) => {
    const name = path.relative(worktree, file)
    const rule = Object.entries(rules).findLast(([pattern]) => matches(name, pattern))
    return rule?.[1] === "deny" ? `${file}: you may not read it.\n\n` : paragraph
  })
}

export const Pisub = async ({ client, directory, worktree }, options) => {
  const run = JSON.parse(fs.readFileSync(new URL(options.settings), "utf8"))
  for (const name of run.variables) delete process.env[name] // They are not meant for what the child starts.

  // opencode retries for over a minute and names the status only at the end.
  let status
  const fetch = globalThis.fetch
  globalThis.fetch = Object.assign(async (input, init) => {
    if (init?.method !== "POST") return fetch(input, init)
    status = undefined
    const response = await fetch(input, init)
    if (!response.ok) status = response.status
    return response
  }, fetch)

  const announced = new Set()
  let permission
  return {
    config: async (config) => {
      permission = withUsersRules(run, config.permission)
      const { model, variant } = config.agent[config.default_agent ?? "build"] ?? {}
      Object.assign(config, run.overrides)
      config.instructions = [...(config.instructions ?? []), ...run.instructions]
      config.mcp = { ...config.mcp, ...run.mcp }
      config.agent[run.agent] = { mode: "primary", permission, ...(run.fresh && { model, variant }) }
      print("ready")
    },
    "chat.message": async ({ agent }) => {
      if (agent !== run.agent) throw new Error(`opencode chose the agent ${agent}, whose rights are not the child's`)
      for (const name of Object.keys(run.mcp)) {
        const server = (await client.mcp.status()).data[name]
        if (server.status !== "connected") throw new Error(`the MCP server ${name} did not start: ${server.error}`)
      }
    },
    "chat.params": async ({ sessionID, agent, model }) => {
      if (agent !== run.agent || !run.effort || model.variants?.[run.effort] || announced.has(run.effort)) return
      announced.add(run.effort)
      print("notice", sessionID, { text: `${model.id} has no effort named ${run.effort}, and uses its default.` })
    },
    "tool.execute.before": async ({ sessionID, tool, callID }, { args }) => {
      const files = targets(tool, args)
      const detail = args?.command ?? files[0] ?? args?.filePath ?? args?.pattern ?? args?.url ?? args?.query
      print("tool", sessionID, { tool, call: callID, text: String(detail ?? "").slice(0, 500) })
      const refused = run.confined ? files.find((file) => !writable(directory, file)) : undefined
      if (refused === undefined) return
      throw new Error(`pisub denies writing ${refused}: stay in ${directory}, out of git's and opencode's own files.`)
    },
    "tool.execute.after": async ({ tool }, result) => {
      if (tool === "grep") result.output = withoutUnreadable(result.output, permission.read ?? {}, worktree)
    },
    event: async ({ event: { type, properties } }) => {
      const { info, status: state, sessionID } = properties
      if (type === "session.status" && state.type === "retry") {
        print("retry", sessionID, { status, text: state.message, wait: (state.next - Date.now()) / 1000 })
      }
      // A fork announces the messages that it copies too.
      if (type !== "message.updated" || info.role !== "assistant" || info.time.completed) return
      if (announced.has(info.id) || !(info.summary || info.agent === run.agent)) return
      announced.add(info.id)
      print(info.summary ? "summary" : "reply", info.sessionID, { message: info.id, text: info.modelID })
    },
  }
}
