// Usage: node agent.mjs HTTPS_URL HTTP_URL. Prints one line for each client's answer.
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import OpenAI from "openai";

const [secure, plain] = process.argv.slice(2);
const say = async (request) => console.log(await text((await once(request, "response"))[0]));

for (const url of [secure, plain]) console.log(await (await fetch(`${url}/fetch`)).text());
await say(https.get(`${secure}/https`));
await say(http.get(`${plain}/http`, { headers: { host: `localhost:${new URL(plain).port}` } }));
await say(https.get(`${secure}/own-bundle`, { agent: new https.Agent({ ca: tls.rootCertificates[0] }) }));
const createConnection = (options) => tls.connect({ ...options, path: undefined });
await say(https.get(`${secure}/no-agent`, { createConnection }));

const session = http2.connect(secure);
console.log(await text(session.request({ ":path": "/http2" })));
session.close();

const { completions } = new OpenAI().chat;
const asking = { model: "stand-in", messages: [{ role: "user", content: "hello" }] };
console.log((await completions.create(asking)).choices[0].message.content);
console.log(await completions.stream(asking).finalContent());
