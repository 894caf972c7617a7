// Seeds Math.random so that each process or worker of a run has a stream of its own, and the same one in a replay.
"use strict";

const { createHash } = require("node:crypto");
const fs = require("node:fs");
const journal = require("./journal.cjs");
const { reportingFractions } = require("./generated_ids.cjs");

// The first number that no other process has taken. pins.py draws from the same folder.
function claimOrdinal() {
  const folder = `${journal.PATH}.processes`;
  fs.mkdirSync(folder, { recursive: true });
  for (let ordinal = fs.readdirSync(folder).length + 1; ; ordinal++) {
    try {
      fs.closeSync(fs.openSync(`${folder}/${ordinal}`, "wx", 0o600));
      return ordinal;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
  }
}

// The sfc32 generator. Recordings depend on its exact output.
function generator(state) {
  let [a, b, c, counter] = [0, 4, 8, 12].map((offset) => state.readInt32LE(offset));
  return () => {
    const result = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return result >>> 0;
  };
}

module.exports = function install(seed) {
  const next = generator(createHash("sha256").update(`${seed}/${claimOrdinal()}`).digest());
  Math.random = reportingFractions(() => ((next() >>> 11) * 2 ** 32 + next()) / 2 ** 53);
};
