// Written by `pisub install`. It tells pisub which session is calling, so that a child can be a fork of it.
export const PisubCaller = async () => ({
  "shell.env": async ({ sessionID }, output) => {
    if (sessionID) output.env.OPENCODE_SESSION_ID = sessionID
  },
  "tool.execute.before": async ({ tool, sessionID }, output) => {
    if (tool === "pisub_delegate") output.args.caller = `opencode:${sessionID}`
  },
})
