// In a replay that has no layer to write to, refuses changes to files and names them, by the rule of file_guard.py.
// It sees what goes through fs, so it stops accidents and not a native addon that opens files itself.
"use strict";

const fs = require("node:fs");
const { basename, dirname, isAbsolute, join } = require("node:path");
const { fileURLToPath } = require("node:url");
const journal = require("./journal.cjs");
const wrap = require("./wrap.cjs");

// Taken now, because a test library may replace the file system later.
const { lstatSync, readlinkSync } = fs;
const realpathSync = fs.realpathSync.native;
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC, O_EXCL } = fs.constants;

const MOST_LINKS = 40;
const OWN_STREAMS = /^\/(dev\/(stdout$|stderr$|fd\/)|proc\/self\/fd\/)/;
const GIVEN = (process.env.PLAYHEAD_WRITE ?? "").split("\n").filter(Boolean);
const WRITABLE = [...GIVEN, dirname(journal.PATH), "/dev/shm"].map((path) => resolved(path));
const named = new Set();

class Refusal extends Error {}

function attempt(call, path) {
  try {
    return call(path);
  } catch {
    return null;
  }
}

const status = (path) => attempt(lstatSync, path);
const isWithin = (path, folder) => path === folder || path.startsWith(join(folder, "/"));

/** Follows every link, even one that leads to nothing yet. */
function resolved(path, links = 0) {
  const real = attempt(realpathSync, path);
  if (real) return real;
  const last = entry(path);
  const target = links < MOST_LINKS && attempt(readlinkSync, last);
  return target ? resolved(isAbsolute(target) ? target : `${dirname(last)}/${target}`, links + 1) : last;
}

/** Follows every link but the last, which an operation such as unlink acts on itself. */
function entry(path) {
  return join(resolved(dirname(path)), basename(path));
}

/** Of a string, a Buffer, a URL, a descriptor or a FileHandle. */
function absolute(file) {
  const descriptor = file?.fd ?? file;
  if (typeof descriptor === "number") return `/dev/fd/${descriptor}`;
  const text = file?.href ? fileURLToPath(file) : Buffer.from(file).toString();
  return isAbsolute(text) ? text : `${process.cwd()}/${text}`;
}

function check(path, change) {
  if (WRITABLE.some((each) => isWithin(path, each) || (change === "created" && isWithin(each, path)))) return;
  if (!named.has(`${change} ${path}`)) journal.write("refused", path, change);
  named.add(`${change} ${path}`);
  const message = `Playhead refused to let ${path} be ${change} in this replay. To permit it, pass --write ${path}`;
  throw Object.assign(new Refusal(`EACCES: ${message}`), { code: "EACCES", errno: -13, path });
}

// An operation that would fail by itself is left to do so, since programs rely on errors such as EEXIST.
function checkExisting(path, change) {
  if (status(path)) check(path, change);
}

function create(file, { recursive = false } = {}) {
  const path = entry(absolute(file));
  if (!status(path) && (recursive || status(dirname(path)))) check(path, "created");
}

function open(file, flags) {
  const has = (bits, letters) => (typeof flags === "number" ? flags & bits : letters.test(flags));
  if (!has(O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, /[wa+]/) || OWN_STREAMS.test(absolute(file))) return;
  const path = resolved(absolute(file));
  const found = status(path);
  if (!found && has(O_CREAT, /[wa]/)) create(path);
  if ((found?.isFile() || found?.isBlockDevice()) && !has(O_EXCL, /x/)) check(path, "changed");
}

const change = (file) => checkExisting(resolved(absolute(file)), "changed");
const changeEntry = (file) => checkExisting(entry(absolute(file)), "changed");
const remove = (file) => checkExisting(entry(absolute(file)), "deleted");

function rename(source, target) {
  if (!status(absolute(source))) return;
  check(entry(absolute(source)), "renamed");
  changeEntry(target);
  create(target);
}

// By the name of a function of fs. Each takes that function's arguments. Streams open their files with fs.open.
const OPERATIONS = {
  open: (file, flags) => open(file, typeof flags === "function" ? "r" : (flags ?? "r")),
  readFile: (file, options) => open(file, options?.flag ?? "r"),
  writeFile: (file, _, options) => open(file, options?.flag ?? "w"),
  appendFile: (file, _, options) => open(file, options?.flag ?? "a"),
  truncate: (file) => open(file, "r+"),
  copyFile: (_, target, mode) => open(target, mode & fs.constants.COPYFILE_EXCL ? "wx" : "w"),
  cp: (_, target) => (change(target), create(target, { recursive: true })),
  mkdir: (file, options) => create(file, { recursive: options?.recursive }),
  mkdtemp: (prefix) => create(`${absolute(prefix)}XXXXXX`),
  symlink: (_, file) => create(file),
  // Whoever may write to the new name could change the file through it.
  link: (source, target) => (change(source), create(target)),
  rename,
  ...Object.fromEntries(["unlink", "rm", "rmdir"].map((name) => [name, remove])),
  ...Object.fromEntries(["chmod", "chown", "utimes", "fchmod", "fchown", "futimes"].map((name) => [name, change])),
  ...Object.fromEntries(["lchmod", "lchown", "lutimes"].map((name) => [name, changeEntry])),
};

function refusalOf(operation, args) {
  try {
    operation(...args);
  } catch (error) {
    // Any other error comes from an argument that is no path, and fs has its own words for that.
    if (error instanceof Refusal) return error;
  }
  return null;
}

function guardHandle(handle) {
  for (const name of ["chmod", "chown", "utimes"]) {
    wrap(handle, name, (call, args) => {
      const refusal = refusalOf(change, [handle]);
      return refusal ? Promise.reject(refusal) : call(...args);
    });
  }
  return handle;
}

module.exports = function install() {
  wrap(fs.promises, "open", (call, args) => call(...args).then(guardHandle));
  for (const [name, operation] of Object.entries(OPERATIONS)) {
    wrap(fs, `${name}Sync`, (call, args) => {
      const refusal = refusalOf(operation, args);
      if (refusal) throw refusal;
      return call(...args);
    });
    wrap(fs, name, (call, args) => {
      const done = args.at(-1);
      const refusal = typeof done === "function" && refusalOf(operation, args);
      return refusal ? process.nextTick(done, refusal) : call(...args);
    });
    wrap(fs.promises, name, (call, args) => {
      const refusal = refusalOf(operation, args);
      return refusal ? Promise.reject(refusal) : call(...args);
    });
  }
};
