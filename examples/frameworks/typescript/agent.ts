// A shop's help desk on the openai package. Each argument is one message from the customer.
//
//   node dist/agent.js "Where is order A-1?" "Please refund it."

import { randomUUID } from "node:crypto";
import OpenAI from "openai";

const SHOP = process.env.SHOP_URL ?? "https://shop.test";

async function shop(path: string, body?: object): Promise<string> {
  const headers = { Authorization: `Bearer ${process.env.SHOP_API_KEY}` };
  const post = body && {
    method: "POST",
    headers: { ...headers, "Content-Type": "application/json", "Idempotency-Key": randomUUID() },
    body: JSON.stringify(body),
  };
  const response = await fetch(SHOP + path, post ?? { headers });
  return response.ok ? response.text() : `The shop answered ${response.status}.`;
}

interface Tool {
  description: string;
  parameters: Record<string, "string" | "number">;
  run(input: any): Promise<string>;
}

const TOOLS: Record<string, Tool> = {
  track: {
    description: "Find an order's parcel.",
    parameters: { order: "string" },
    run: ({ order }) => shop(`/parcels/${encodeURIComponent(order)}`),
  },
  policy: {
    description: "Look up the shop's policy.",
    parameters: { topic: "string" },
    run: ({ topic }) => shop(`/policies/${encodeURIComponent(topic)}`),
  },
  refund: {
    description: "Pay money back to the customer.",
    parameters: { order: "string", euros: "number" },
    run: ({ order, euros }) => shop("/refunds", { order, cents: Math.round(euros * 100) }),
  },
};

const tools = Object.entries(TOOLS).map(([name, { description, parameters }]): OpenAI.ChatCompletionTool => {
  const properties = Object.fromEntries(Object.entries(parameters).map(([key, type]) => [key, { type }]));
  const schema = { type: "object", properties, required: Object.keys(properties) };
  return { type: "function", function: { name, description, parameters: schema } };
});

const client = new OpenAI();
const messages: OpenAI.ChatCompletionMessageParam[] = [
  { role: "system", content: `It is ${new Date().toISOString()}. Answer questions about orders, and refund late ones.` },
];

async function answer(): Promise<void> {
  for (;;) {
    const stream = client.chat.completions.stream({ model: "gpt-6.1-terra", reasoning_effort: "none", messages, tools });
    const reply = await stream.on("content", (piece) => process.stdout.write(piece)).finalMessage();
    messages.push(reply);
    const calls = (reply.tool_calls ?? []).filter((call) => call.type === "function");
    if (calls.length === 0) return console.log();
    const results = calls.map(async ({ id, function: { name, arguments: input } }) => {
      return { role: "tool" as const, tool_call_id: id, content: await TOOLS[name].run(JSON.parse(input)) };
    });
    messages.push(...(await Promise.all(results)));
  }
}

for (const content of process.argv.slice(2)) {
  messages.push({ role: "user", content });
  await answer();
}
