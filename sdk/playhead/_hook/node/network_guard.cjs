// Watches for connections that go round the proxy. A recording reports them, since the run will not hold what they
// carried. A replay that has no network namespace refuses them, and look-ups too.
// It sees what goes through net, dns and dgram, so it stops accidents and not a native addon with sockets of its own.
"use strict";

const net = require("node:net");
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
  const own = peers.plain(require("node:os").hostname());
  // The resolve functions ask a name server even about localhost.
  const local = /^(|(.*\.)?localhost|127(\.\d+){3}|::1)$/.test(name) || name === own;
  if (method.startsWith("lookup") && (local || (method === "lookup" && net.isIP(name)))) return null;
  return refusal(name, `a look-up of ${name}`, `${name}:PORT`);
}

function remember(name, answer) {
  if (!ALLOWED.some(({ host }) => host === peers.plain(name))) return answer;
  for (const entry of [answer].flat()) names.set(peers.plain(entry?.address ?? entry), peers.plain(name));
  return answer;
}

function guardConnection(call, args, socket) {
  const error = check(peers.destination(args));
  if (!error) return call(...args);
  // As a real failure comes: later, with writes held back meanwhile.
  socket.connecting = true;
  setImmediate(() => socket.destroy(error));
  return socket;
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

function guardDatagrams(dgram) {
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

function reportConnection(call, args) {
  const socket = call(...args);
  const peer = peers.destination(args);
  const address = peers.spell(peer);
  if (!reported.has(address) && peers.isOutside(peer)) {
    reported.add(address);
    journal.write("direct", address);
  }
  return socket;
}

module.exports = function install(refuses) {
  peers.watchServers();
  wrap(net.Socket.prototype, "connect", refuses ? guardConnection : reportConnection);
  if (!refuses) return;
  const dns = require("node:dns");
  guardDatagrams(require("node:dgram"));
  for (const owner of [dns, dns.Resolver.prototype]) guardLookups(owner, false);
  for (const owner of [dns.promises, dns.promises.Resolver.prototype]) guardLookups(owner, true);
};
