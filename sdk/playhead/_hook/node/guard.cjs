// In a replay that has no network namespace, refuses connections and look-ups that would leave it.
// It sees what goes through net, dns and dgram, so it stops accidents and not a native addon with sockets of its own.
"use strict";

const dgram = require("node:dgram");
const dns = require("node:dns");
const net = require("node:net");
const { hostname } = require("node:os");
const journal = require("./journal.cjs");
const peers = require("./peers.cjs");
const wrap = require("./wrap.cjs");

const ALLOWED = (process.env.PLAYHEAD_ALLOW ?? "").split("\n").filter(Boolean).map((text) => peers.parse("tcp", text));
const reported = new Set();
/** For each address that an allowed name resolved to, that name. */
const names = new Map();

function refusal(where, what, remedy) {
  if (!reported.has(where)) journal.write("blocked", where);
  reported.add(where);
  const message = `Playhead blocked ${what} in this replay. To permit it, pass --allow ${remedy}`;
  return Object.assign(new Error(message), { code: "EPERM" });
}

function check(peer) {
  const named = { ...peer, host: names.get(peer.host) ?? peer.host };
  if (ALLOWED.some((allowed) => peers.same(allowed, peer) || peers.same(allowed, named))) return null;
  const address = peers.spell(peer);
  return peers.isOutside(peer) ? refusal(address, `a connection to ${address}`, address) : null;
}

function checkName(asked, method) {
  const name = peers.plain(asked);
  if (ALLOWED.some(({ host }) => host === name)) return null;
  // The resolve functions ask a name server even about localhost.
  const local = /^(|(.*\.)?localhost|127(\.\d+){3}|::1)$/.test(name) || name === peers.plain(hostname());
  if (method.startsWith("lookup") && (local || (method === "lookup" && net.isIP(name)))) return null;
  return refusal(name, `a look-up of ${name}`, `${name}:PORT`);
}

function remember(name, answer) {
  if (!ALLOWED.some(({ host }) => host === peers.plain(name))) return answer;
  for (const entry of [answer].flat()) names.set(peers.plain(entry?.address ?? entry), peers.plain(name));
  return answer;
}

function guardConnections() {
  wrap(net.Socket.prototype, "connect", (call, args, socket) => {
    const error = check(peers.destination(args));
    if (!error) return call(...args);
    // As a real failure comes: later, with writes held back meanwhile.
    socket.connecting = true;
    setImmediate(() => socket.destroy(error));
    return socket;
  });
}

function guardLookups(owner, promised) {
  for (const method of Object.getOwnPropertyNames(owner).filter((name) => /^(lookup|resolve|reverse)/.test(name))) {
    wrap(owner, method, (call, args) => {
      const [name, done] = [args[0], args.at(-1)];
      const error = checkName(name, method);
      if (promised) return error ? Promise.reject(error) : call(...args).then((answer) => remember(name, answer));
      if (typeof done !== "function") return call(...args);
      if (error) return void setImmediate(done, error);
      return call(...args.slice(0, -1), (failure, ...answer) => {
        if (!failure) remember(name, answer[0]);
        done(failure, ...answer);
      });
    });
  }
}

// send(message[, offset, length][, port][, address][, callback]), with no port once the socket is connected.
function datagramDestination(socket, args) {
  try {
    const { address, port } = socket.remoteAddress();
    return peers.internet("udp", address, port);
  } catch {
    const [port, address] = args.slice(typeof args[2] === "number" ? 3 : 1);
    return peers.internet("udp", typeof address === "string" ? address : "localhost", port);
  }
}

function guardDatagrams() {
  wrap(dgram.Socket.prototype, "bind", (call, args, socket) => {
    peers.noteWhenListening(socket, "udp");
    return call(...args);
  });
  wrap(dgram.Socket.prototype, "send", (call, args, socket) => {
    const error = check(datagramDestination(socket, args));
    if (!error) return call(...args);
    const done = args.at(-1);
    setImmediate(() => (typeof done === "function" ? done(error) : socket.emit("error", error)));
  });
}

module.exports = function install() {
  peers.watchServers();
  guardConnections();
  guardDatagrams();
  for (const owner of [dns, dns.Resolver.prototype]) guardLookups(owner, false);
  for (const owner of [dns.promises, dns.promises.Resolver.prototype]) guardLookups(owner, true);
};
