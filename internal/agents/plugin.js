// Written by `cairn hook install opencode`, which replaces any edits. It makes a checkpoint of
// each turn. `cairn hook uninstall opencode` removes it.
import { spawnSync } from "node:child_process"
import { homedir } from "node:os"

// Where to look if cairn is not on PATH.
const installDir = INSTALL_DIR.replace("$HOME", homedir)

export const Cairn = async ({ client, directory }) => {
  const turns = new Map() // by session, from its prompt until the next
  const subagents = new Set() // sessions that work within another's turn

  // opencode may exit without awaiting an event's handler, so the save is synchronous.
  const save = (event, session) => {
    const turn = turns.get(session)
    const { stdout, status, error } = spawnSync("cairn", ["hook", "--agent", "opencode"], {
      input: JSON.stringify({
        hook_event_name: event,
        cwd: directory,
        session_id: session,
        turn_id: turn?.id,
        model: turn?.model,
        last_assistant_message: turn?.reply,
      }),
      env: { ...process.env, PATH: [process.env.PATH, installDir].filter(Boolean).join(":") },
      encoding: "utf8",
      timeout: TIMEOUT_MS,
    })
    let message
    try {
      message = JSON.parse(stdout).systemMessage
    } catch {
      message = `Cairn did not save: the cairn command is not on PATH, or it crashed (${error?.code ?? status}).`
    }
    if (message) void warn(message)
  }

  // The log is for a run that has no screen.
  const warn = (message) =>
    Promise.allSettled([
      (async () => client.tui.showToast({ body: { message, variant: "warning" } }))(),
      (async () => client.app.log({ body: { service: "cairn", level: "warn", message } }))(),
    ])

  return {
    "chat.message": async ({ sessionID, model }, { message }) => {
      if (subagents.has(sessionID)) return
      turns.set(sessionID, { id: message.id, model: model?.modelID })
      save("UserPromptSubmit", sessionID)
    },
    event: async ({ event: { type, properties } }) => {
      switch (type) {
        case "session.created":
        case "session.updated":
          if (properties.info.parentID) subagents.add(properties.info.id)
          break
        case "session.deleted":
          turns.delete(properties.info.id)
          subagents.delete(properties.info.id)
          break
        case "message.part.updated": {
          const { part } = properties
          const turn = turns.get(part.sessionID)
          if (turn && part.type === "text" && part.text && !part.synthetic && part.messageID !== turn.id) turn.reply = part.text
          break
        }
        case "session.idle":
          if (!subagents.has(properties.sessionID)) save("Stop", properties.sessionID)
      }
    },
  }
}
