// How a process tells the launcher what it saw: by appending a line of tab-separated fields to a file.
"use strict";

// Taken now, because a test library may replace the file system later.
const { appendFileSync } = require("node:fs");

const PATH = process.env.PLAYHEAD_JOURNAL;

function append(path, ...fields) {
  const line = fields.map((field) => String(field).replace(/[\t\n]/g, " ")).join("\t");
  try {
    appendFileSync(path, `${line}\n`, { mode: 0o600 });
  } catch {
    // The launcher has gone; the agent carries on.
  }
}

module.exports = { PATH, append, write: (...fields) => append(PATH, ...fields) };
