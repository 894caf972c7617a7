// While recording, reports each connection that goes round the proxy, since the run will not hold what it carried.
"use strict";

const net = require("node:net");
const journal = require("./journal.cjs");
const peers = require("./peers.cjs");
const wrap = require("./wrap.cjs");

module.exports = function install() {
  const reported = new Set();
  peers.watchServers();
  wrap(net.Socket.prototype, "connect", (call, args) => {
    const socket = call(...args);
    const peer = peers.destination(args);
    const address = peers.spell(peer);
    if (!reported.has(address) && peers.isOutside(peer)) {
      reported.add(address);
      journal.write("direct", address);
    }
    return socket;
  });
};
