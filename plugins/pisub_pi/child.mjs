// The extension that every pi child loads. launch.py puts the definition of `attempt` before this text.
import { existsSync, lstatSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";

// What git and pi run or obey the next time that they start. Some file systems ignore letter case.
const CLOSED_NAMES = /^\.(git|pi|agents)$/i;

/** Where a write to this path would land. It throws for a link that leads nowhere. */
function real(path) {
  if (lstatSync(path, { throwIfNoEntry: false })) return realpathSync(path);
  return join(real(dirname(path)), basename(path));
}

const steps = (folder, path) => relative(folder, path).split(sep);
const holds = (folder, path) => steps(folder, path)[0] !== "..";

function mayWrite(path) {
  const { root } = attempt;
  try {
    const target = real(path);
    const closed = attempt.closed.filter(existsSync).map(real);
    return (
      holds(root, target) &&
      ![...steps(root, path), ...steps(root, target)].some((name) => CLOSED_NAMES.test(name)) &&
      !closed.some((folder) => holds(folder, target) && !holds(folder, root))
    );
  } catch {
    return false;
  }
}

function guard({ toolName, input }) {
  if (toolName !== "write" && toolName !== "edit") return;
  // Once it is absolute, pi has no ~ or file:// left to expand.
  input.path = resolve(attempt.root, input.path);
  if (!mayWrite(input.path)) {
    return { block: true, reason: `Access denied: write only in ${attempt.root}, and not in .git, .pi or .agents.` };
  }
  // For a missing file, edit tries other spellings, which have not been checked.
  if (toolName === "edit" && !existsSync(input.path)) return { block: true, reason: `No such file: ${input.path}` };
}

export default function (pi) {
  for (const [name, server] of Object.entries(attempt.servers)) pi.registerMcpServer(name, server);
  if (attempt.root) pi.on("tool_call", guard);

  // --append-system-prompt would displace the user's own APPEND_SYSTEM.md.
  pi.on("before_agent_start", ({ systemPromptOptions }) => {
    systemPromptOptions.sections.role = attempt.role;
  });

  // Nobody is there to answer another extension's dialog, so it is dismissed, as in pi's print mode.
  pi.on("session_start", (_event, { ui }) => {
    const dismiss = async () => undefined;
    Object.assign(ui, { select: dismiss, input: dismiss, editor: dismiss, confirm: async () => false });
  });
}
