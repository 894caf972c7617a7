// Sends http, https, http2 and undici (which is fetch) through the proxy, by giving each a CONNECT tunnel where it
// would have had a connection to its origin. Other sockets, and clients that have a proxy already, are left alone.
"use strict";

const channels = require("node:diagnostics_channel");
const { readFileSync, readSync, writeSync } = require("node:fs");
const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const tls = require("node:tls");
const peers = require("./peers.cjs");
const wrap = require("./wrap.cjs");

const TIMEOUT_MS = 30_000;
const POLL_MS = 0.2;
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));

/** The origin that an HTTP client has just said it is about to connect to. */
let expected = null;

const isForAProxy = ({ method, path }) => method === "CONNECT" || /^(http|ws)s?:\/\//.test(path ?? "");

function expect(host, port) {
  const origin = (expected = peers.internet("tcp", host || "localhost", port));
  queueMicrotask(() => {
    if (expected === origin) expected = null;
  });
}

function watchHttp() {
  wrap(http.Agent.prototype, "createSocket", (call, args) => {
    const [request, options] = args;
    if (!isForAProxy(request)) expect(options.host, options.port);
    return call(...args);
  });
  // A request may bring a way to connect instead of an agent, as those of the ws package do.
  const announcing = (given) => {
    if (typeof given?.createConnection !== "function" || isForAProxy(given)) return given;
    const options = { ...given };
    wrap(options, "createConnection", (call, args) => {
      expect(args[0].host, args[0].port);
      return call(...args);
    });
    return options;
  };
  for (const owner of [http, https]) {
    for (const name of ["request", "get"]) wrap(owner, name, (call, args) => call(...args.map(announcing)));
  }
  // http2.connect is known by what it offers. Loading that module to patch it would slow every start.
  wrap(tls, "connect", (call, args) => {
    const options = args.find((given) => given?.ALPNProtocols);
    if (options?.ALPNProtocols[0] === "h2" && !options.socket) {
      const { host, port } = typeof args[0] === "object" ? options : { port: args[0], host: args[1] };
      expect(host, port);
    }
    return call(...args);
  });
}

function watchUndici() {
  const proxies = new Set();
  channels.subscribe("undici:request:create", ({ request }) => {
    if (isForAProxy(request)) proxies.add(String(request.origin).replace(/\/$/, ""));
  });
  channels.subscribe("undici:client:beforeConnect", ({ connectParams: { protocol, host, hostname, port } }) => {
    if (!proxies.has(`${protocol}//${host}`)) expect(hostname, port || (protocol === "https:" ? 443 : 80));
  });
}

// `ca` replaces NODE_EXTRA_CA_CERTS, and the proxy answers in every origin's name.
function extendTrust(file) {
  wrap(tls, "createSecureContext", (call, args) => {
    const [options] = args;
    return expected && options?.ca ? call({ ...options, ca: [options.ca, readFileSync(file)].flat() }) : call(...args);
  });
}

// Under NODE_USE_ENV_PROXY, Node 24 asks the proxy for the host in a request's Host header, not the one in its URL.
function preferTunnelsForPlainHttp() {
  const { proxyEnv, ...options } = http.globalAgent.options;
  if (proxyEnv?.http_proxy === `http://${peers.spell(peers.PROXY)}`) http.globalAgent = new http.Agent(options);
}

function readAnswer(descriptor) {
  const buffer = Buffer.alloc(4096);
  let answer = "";
  for (let waited = 0; waited < TIMEOUT_MS && !answer.includes("\r\n\r\n"); ) {
    try {
      const size = readSync(descriptor, buffer);
      if (size === 0) break;
      answer += buffer.toString("latin1", 0, size);
    } catch (error) {
      if (error.code !== "EAGAIN" && error.code !== "EINTR") throw error;
      Atomics.wait(neverSignalled, 0, 0, POLL_MS);
      waited += POLL_MS;
    }
  }
  return answer.split("\r\n")[0];
}

// Node ties TLS to a socket before it connects, and offers no way to speak beneath it. So the CONNECT handshake is made
// synchronously, on the descriptor: the event loop waits for a proxy on this machine, which contacts no origin to answer.
function openTunnel(socket, origin) {
  try {
    const descriptor = socket._handle.fd;
    writeSync(descriptor, `CONNECT ${origin} HTTP/1.1\r\nHost: ${origin}\r\n\r\n`);
    const said = readAnswer(descriptor);
    if (said.split(" ")[1] !== "200") throw new Error(said || "it did not answer");
  } catch (cause) {
    const error = new Error(`Playhead's proxy opened no tunnel to ${origin}: ${cause.message}`, { cause });
    socket.destroy(Object.assign(error, { code: "ECONNREFUSED" }));
  }
}

function reroute(call, args, socket) {
  const [options, ...rest] = Array.isArray(args[0]) ? args[0] : args;
  const origin = peers.destination(args);
  if (!expected || origin.transport !== "tcp" || !peers.same(origin, expected)) return call(...args);
  expected = null;
  // A look-up of the agent's own may redirect or forbid hosts, and the proxy would do neither.
  if (peers.isPlayhead(origin) || options.lookup) return call(...args);

  socket.prependOnceListener("connect", () => openTunnel(socket, peers.spell(origin)));
  const kept = typeof options === "object" ? options : {};
  const { host, port } = peers.PROXY;
  const callbacks = rest.filter((given) => typeof given === "function");
  return call({ ...kept, host, port, family: undefined, localAddress: undefined }, ...callbacks);
}

module.exports = function install(certificateFile) {
  watchHttp();
  watchUndici();
  extendTrust(certificateFile);
  wrap(net.Socket.prototype, "connect", reroute);
  preferTunnelsForPlainHttp();
};
