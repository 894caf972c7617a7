// Reports the values that the agent makes up, as evidence that a changed id in a request is no real change.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");
const journal = require("./journal.cjs");
const wrap = require("./wrap.cjs");

const ID_ENCODINGS = ["hex", "base64url"];
const LONGEST_ID = 64;

function made(value) {
  journal.write("made", value);
  return value;
}

function madeFolder(path) {
  made(String(path).slice(-6));
  return path;
}

// Random bytes count only once they are spelled as an id, so keys that stay bytes are never written down.
function watchSpelling(bytes) {
  if (!Buffer.isBuffer(bytes) || bytes.length > LONGEST_ID) return bytes;
  const drawn = Buffer.from(bytes);
  function toString(...args) {
    const text = Buffer.prototype.toString.apply(this, args);
    return ID_ENCODINGS.includes(args[0]) && drawn.equals(this) ? made(text) : text;
  }
  return Object.defineProperty(bytes, "toString", { value: toString, writable: true, configurable: true });
}

module.exports = function install() {
  for (const owner of [crypto, Object.getPrototypeOf(crypto.webcrypto)]) {
    wrap(owner, "randomUUID", (call, args) => made(call(...args)));
  }
  wrap(crypto, "randomBytes", (call, args) => watchSpelling(call(...args)));
  wrap(fs, "mkdtempSync", (call, args) => madeFolder(call(...args)));
  wrap(fs.promises, "mkdtemp", (call, args) => call(...args).then(madeFolder));
  wrap(fs, "mkdtemp", (call, args) => {
    const done = args.at(-1);
    if (typeof done !== "function") return call(...args);
    return call(...args.slice(0, -1), (error, path) => (error ? done(error) : done(error, madeFolder(path))));
  });
};
