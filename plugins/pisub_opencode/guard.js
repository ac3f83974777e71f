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

// An agent's rules outrank the user's, so those that the user wrote for particular files are repeated after them.
function withUsersRules(ours, theirs) {
  const rules = { ...ours }
  for (const [pattern, action] of Object.entries(typeof theirs === "object" ? theirs : {})) {
    if (pattern === "*") continue
    delete rules[pattern]
    rules[pattern] = action === "allow" ? "allow" : "deny" // Nobody is there to ask.
  }
  return rules
}

export const Pisub = async ({ client, directory }, options) => {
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
  return {
    config: async (config) => {
      const permission = { ...run.permission }
      for (const name of ["read", "edit"]) {
        if (permission[name]) permission[name] = withUsersRules(permission[name], config.permission?.[name])
      }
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
