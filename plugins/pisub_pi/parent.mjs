// Written by `pisub install`. It tells pisub which session is calling, and wakes pi when a child ends or asks.
import { execFile } from "node:child_process";

const [PROGRAM, ...ARGS] = PISUB_COMMAND;
const PRINTED_ID = /^(?:\{"id":")?([0-9][0-9a-z]{8})(?:"|$)/gm; // by --bg, with or without --json
const isLive = (run) => run.state === "queued" || run.state === "running";

// The user's copy and a project's may both be loaded, and only one may wake.
const shared = (globalThis[Symbol.for("pisub.parent")] ??= {});

function parsed(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

export default function (pi) {
  if (process.env.PISUB_RUN) return; // pisub knows a child's session, and a child that has ended must stay so.
  const pending = new Set(); // the runs whose end the model has not seen
  let watcher;

  function rest() {
    watcher?.kill();
    watcher = undefined;
  }

  function watch() {
    const args = [...ARGS, "wait", "--any", "--json", ...pending];
    const own = execFile(PROGRAM, args, { maxBuffer: 1 << 28 }, (_error, stdout) => {
      if (watcher !== own) return;
      watcher = undefined;
      const ended = (parsed(stdout).runs ?? []).filter((run) => !isLive(run));
      if (!ended.length) return pending.clear();
      for (const run of ended) pending.delete(run.id);
      // Only ids and states: what a child wrote must reach the model as a tool's result.
      const news = ended.map((run) => `${run.id} (${run.state})`).join(", ");
      const content = `This is pisub, not the user. These runs have ended or ask: ${news}. Read them with pisub's wait.`;
      pi.sendMessage({ customType: "pisub", content, display: true }, { triggerTurn: true, deliverAs: "followUp" });
    });
    watcher = own;
  }

  function noteTool(result) {
    for (const run of [result, ...(result.runs ?? []), ...(result.also_finished ?? [])]) {
      if (!run.id || !run.state) continue;
      if (isLive(run)) pending.add(run.id.split(".")[0]);
      else pending.delete(run.id);
    }
  }

  function noteShell(command, output) {
    if (/\bpisub\s+(wait|stop)\b/.test(command)) {
      for (const id of pending) {
        const status = output.match(`${id}(  .*|","state":"\\w+)`);
        if (status && !/queued|running/.test(status[0])) pending.delete(id);
      }
    } else if (/\bpisub\s/.test(command) && /\s--bg\b/.test(command)) {
      for (const [, id] of output.matchAll(PRINTED_ID)) pending.add(id);
    }
  }

  pi.on("session_start", () => void (shared.owner = pi));
  pi.on("session_shutdown", rest);
  pi.on("agent_start", rest);
  pi.on("agent_settled", (event, { hasUI }) => {
    // Without an interface, pi is about to exit. After the user's Escape, it must not start again by itself.
    if (hasUI && !event.aborted && pending.size && !watcher && shared.owner === pi) watch();
  });

  // pi shows the model no server's instructions.
  pi.on("before_agent_start", ({ systemPromptOptions }) => {
    systemPromptOptions.sections.pisub = PISUB_RULES;
  });

  pi.on("tool_call", ({ toolName, input }, { sessionManager }) => {
    if (toolName === "mcp__pisub__delegate") input.caller = `pi:${sessionManager.getSessionId()}`;
  });

  pi.on("tool_result", ({ toolName, input, content }) => {
    const text = content.map((part) => part.text ?? "").join("\n");
    if (toolName === "bash") noteShell(String(input.command), text);
    else if (/^mcp__pisub__(delegate|wait|send|answer|control)$/.test(toolName)) noteTool(parsed(text));
  });
}
