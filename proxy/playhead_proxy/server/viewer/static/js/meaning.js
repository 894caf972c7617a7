// What a step meant: what the model was told and what it decided, or what a tool was given and what came back.

import { batched, json, jsonOrProse, prose } from "./code.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { folded, table } from "./widgets.js";

const section = (title, ...content) => h("section.part", h("h3", title), content);

const message = (role, ...content) => h(".message", { "data-role": role }, h(".role", role), h(".said", content));

export function decodedStep(step, rawAddress) {
  if (!step.model) {
    const raw = h("p.faint", "Headers and whole bodies are in the ", h("a", { href: rawAddress }, "raw step"), ".");
    return [section("Sent", plain(step.sent)), section("Came back", plain(step.received)), step.is_http && raw];
  }
  const { prompt, answer } = step.model;
  return [
    section(
      "The model was told",
      prompt.system && message("system", prose(prompt.system)),
      prompt.continues && h("p.faint", "The provider keeps the history, up to ", h("code", prompt.continues), "."),
      historyOf(prompt.messages),
    ),
    section("It decided", answerOf(answer) ?? h("p.faint", "No answer was recorded.")),
    prompt.tools.length > 0 && section("Tools on offer", batched(prompt.tools, toolOf)),
    prompt.settings.length > 0 && section("Settings", table(prompt.settings)),
  ];
}

/** Shows what the user last asked, and what has come since the model last spoke. The rest is folded. */
function historyOf(turns) {
  const known = turns.findLastIndex((turn) => turn.role === "assistant") + 1;
  const asked = turns.findLastIndex((turn) => turn.role === "user" && turn.text);
  const fold = (some, words) => some.length > 0 && folded(words(some.length), () => batched(some, turnOf));
  const earlier = (end) => fold(turns.slice(0, end), (length) => count(length, "earlier message"));
  const fresh = batched(turns.slice(known), turnOf);
  if (asked < 0 || asked >= known) return [earlier(known), fresh];
  const between = fold(turns.slice(asked + 1, known), (length) => `${count(length, "message")} in between`);
  return [earlier(asked), turnOf(turns[asked]), between, fresh];
}

const plain = (text) => (text ? jsonOrProse(text) : h("p.faint", "Nothing."));

/** A step as one passage of the conversation. A prompt holds only what is new. */
export function passageOf(step) {
  if (!step.model) {
    const sides = Object.entries({ sent: step.sent, received: step.received });
    return sides.map(([role, text]) => text && message(role, jsonOrProse(text)));
  }
  const { prompt, answer } = step.model;
  return [prompt.system && message("system", prose(prompt.system)), batched(prompt.messages, turnOf), answerOf(answer)];
}

function turnOf(turn) {
  return message(
    turn.role,
    reasoningOf(turn),
    turn.tool_results.map(resultOf),
    prose(turn.text),
    turn.attachments.map((words) => h("span.chip", words)),
    turn.tool_calls.map(callOf),
  );
}

function answerOf(answer) {
  if (!answer.text && !answer.reasoning && !answer.tool_calls.length && !answer.error) return null;
  const error = answer.error && h("p.failure", answer.error);
  return message("assistant", reasoningOf(answer), prose(answer.text), answer.tool_calls.map(callOf), error);
}

const reasoningOf = ({ reasoning }) => reasoning && h(".reasoning", h(".caption", "reasoning"), prose(reasoning));

const callOf = (call) =>
  h(".call", h(".caption", "calls ", h("strong", call.name), idOf(call.id)), json(call.arguments));

function resultOf(result) {
  const caption = [result.is_error ? "error" : "result", result.name && [" of ", h("strong", result.name)]];
  const content = [h(".caption", caption, idOf(result.call_id)), jsonOrProse(result.text)];
  return h(result.is_error ? ".result.is-error" : ".result", content);
}

const idOf = (id) => id && h("code.cut", id);

function toolOf(tool) {
  const hosted = tool.is_hosted && h("span.chip", "hosted");
  const summary = [h("code", tool.name), hosted, h("span.cut.faint", tool.description)];
  return folded(summary, () => [prose(tool.description), json(tool.parameters)]);
}
