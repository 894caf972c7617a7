// Reports the values that the agent makes up, as evidence that a changed id in a request is no real change.
// A `made` line holds a whole id or temporary name. A `drawn` line holds randomness from which the agent may spell one.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");
const journal = require("./journal.cjs");
const wrap = require("./wrap.cjs");

const ID_ENCODINGS = ["hex", "base64url"];
const LONGEST_ID = 64;
const LARGEST_POOL = 65536;
// A simulation draws millions of numbers, and must not wait for each to be written down.
const DRAWS_PER_SECOND = 5000;

// Taken now, because a test library may replace the timers later.
const { setTimeout } = require("node:timers");
// In this second, by source, so that a busy one does not silence the others.
const draws = { bytes: 0, integers: 0, fractions: 0 };

// A pool of bytes counts as many draws.
function mayReport(source, count = 1) {
  if (draws[source] === 0) setTimeout(() => (draws[source] = 0), 1000).unref();
  return draws[source] < DRAWS_PER_SECOND && (draws[source] += count) > 0;
}

function drawnBytes(filled, offset = 0, length = undefined) {
  const isView = ArrayBuffer.isView(filled);
  const whole = isView ? Buffer.from(filled.buffer, filled.byteOffset, filled.byteLength) : Buffer.from(filled);
  const unit = filled.BYTES_PER_ELEMENT ?? 1;
  const bytes = whole.subarray(offset * unit, length === undefined ? undefined : (offset + length) * unit);
  if (bytes.length <= LARGEST_POOL && mayReport("bytes", 1 + Math.floor(bytes.length / LONGEST_ID))) {
    journal.write("drawn", "bytes", bytes.toString("hex"));
  }
  return filled;
}

// Each fraction is reported as a number, which may pick a letter, and as the digits that `toString` would give.
function reportingFractions(draw) {
  const random = () => {
    const fraction = draw();
    if (mayReport("fractions")) {
      const digits = [10, 16, 36].map((base) => fraction.toString(base).slice(2));
      journal.write("drawn", "fraction", [fraction, ...digits].join(" "));
    }
    return fraction;
  };
  return random;
}

function made(value) {
  journal.write("made", value);
  return value;
}

function madeFolder(path) {
  made(String(path).slice(-6));
  return path;
}

// Random bytes that are spelled in one of these encodings are a whole id.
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
  journal.write("drawn", "watching");
  Math.random = reportingFractions(Math.random);
  wrap(Object.getPrototypeOf(crypto.webcrypto), "getRandomValues", (call, args) => drawnBytes(call(...args)));
  wrap(crypto, "randomInt", (call, args) => {
    const number = call(...args);
    const [least, limit] = args.length > 1 ? args : [0, args[0]];
    const fraction = (number - least + 0.5) / (limit - least);
    if (number !== undefined && mayReport("integers")) journal.write("drawn", "fraction", fraction);
    return number;
  });
  wrap(crypto, "randomFillSync", (call, args) => drawnBytes(call(...args), ...args.slice(1, 3)));
  for (const owner of [crypto, Object.getPrototypeOf(crypto.webcrypto)]) {
    wrap(owner, "randomUUID", (call, args) => made(call(...args)));
  }
  wrap(crypto, "randomBytes", (call, [size, done]) => {
    const watched = (bytes) => watchSpelling(drawnBytes(bytes));
    if (done === undefined) return watched(call(size));
    return call(size, typeof done === "function" ? (error, bytes) => done(error, bytes && watched(bytes)) : done);
  });
  wrap(fs, "mkdtempSync", (call, args) => madeFolder(call(...args)));
  wrap(fs.promises, "mkdtemp", (call, args) => call(...args).then(madeFolder));
  wrap(fs, "mkdtemp", (call, args) => {
    const done = args.at(-1);
    if (typeof done !== "function") return call(...args);
    return call(...args.slice(0, -1), (error, path) => (error ? done(error) : done(error, madeFolder(path))));
  });
};

module.exports.reportingFractions = reportingFractions;
