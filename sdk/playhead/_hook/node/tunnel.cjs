// The CONNECT handshake, made on a socket's descriptor in the moment between connecting and its first use.
//
// Node ties TLS to a socket before it connects, and offers no way to speak beneath it. So the handshake is synchronous:
// the event loop waits for one exchange with a proxy on this machine, which answers without contacting the origin.
"use strict";

const { readSync, writeSync } = require("node:fs");

const PATIENCE_MS = 30_000;
const POLL_MS = 0.2;
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));

function readAnswer(descriptor) {
  const buffer = Buffer.alloc(4096);
  let answer = "";
  for (let waited = 0; waited < PATIENCE_MS && !answer.includes("\r\n\r\n"); ) {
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

module.exports = function openTunnel(socket, origin) {
  try {
    const descriptor = socket._handle.fd;
    writeSync(descriptor, `CONNECT ${origin} HTTP/1.1\r\nHost: ${origin}\r\n\r\n`);
    const said = readAnswer(descriptor);
    if (said.split(" ")[1] !== "200") throw new Error(said || "it did not answer");
  } catch (cause) {
    const error = new Error(`Playhead's proxy opened no tunnel to ${origin}: ${cause.message}`, { cause });
    socket.destroy(Object.assign(error, { code: "ECONNREFUSED" }));
  }
};
