// How each event is drawn.
import { compare, diff, isDiff } from "./diff.js";
import { asText, badge, h } from "./dom.js";
import { count, dollars, duration, outcome, scoreBadge, words } from "./format.js";
import { block, content, fields, folded, isRecord } from "./text.js";

const brief = (value) => asText(value ?? "").slice(0, 200);
const without = (event, ...names) =>
  Object.fromEntries(Object.entries(event).filter(([name]) => !["type", "time", ...names].includes(name)));
const head = (clock, ...parts) => h(".head", parts, h("time", clock));
const output = (text) => (typeof text === "string" && isDiff(text) ? diff(text) : block(".output", text));

function message(event, clock) {
  const said = block(".prose", event.text ?? "");
  if (event.role === "system") return folded(".event.minor", "System prompt", () => said);
  const [kind, label] = event.role === "assistant" ? ["student", "Student"] : ["prompt", "Prompt"];
  const { reasoning, ...more } = without(event, "role", "text");
  return h(`.event.${kind}`, head(clock, h("b", reasoning && !event.text ? "Reasoning" : label)),
    reasoning ? block(".prose.reasoning", reasoning) : null, event.text ? said : null, fields(more));
}

/** Arguments are known by their shape, so that a CLI agent's own tools look like Chalk's. */
function request(given) {
  if (!isRecord(given)) return { body: given == null ? null : output(given) };
  const rest = { ...given };
  const take = (...names) => {
    const name = names.find((each) => typeof rest[each] === "string");
    if (name) delete rest[name];
    return name && given[name];
  };
  const [path, command] = [take("file_path", "path"), take("command", "cmd")];
  const body = [command !== undefined && (isDiff(command) ? diff(command) : block(".command", command))];
  if (["old" in rest && "new" in rest, "old_string" in rest && "new_string" in rest].includes(true)) {
    body.push(diff(compare(take("old", "old_string"), take("new", "new_string"))));
  } else if (path && typeof rest.content === "string") {
    body.push(diff(compare("", take("content"))));
  }
  const inline = JSON.stringify(rest).length < 100;
  const small = inline && Object.entries(rest).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(" ");
  return { path, small, body: [body, !inline && fields(rest)] };
}

function answer(result) {
  const shown = Array.isArray(result.content) ? result.content.slice(0, 100).map(content) : [];
  return h(".answer", shown.length ? shown : result.text ? output(result.text) : h("p.aside", "No output"));
}

function tool(event, clock, result) {
  const { path, small, body } = request(event.arguments);
  return h(result?.is_error ? ".event.tool.refused" : ".event.tool",
    head(clock, h("b", brief(event.tool)), path && h("code", brief(path)), small && h("code.quiet", small),
      result?.is_error && badge("failed", "error"), h("span.took", result ? duration(result.seconds) : "no result")),
    body, result && answer(result));
}

function modelCall(event) {
  const facts = [
    brief(event.model) || "Model call",
    `${count(event.input_tokens)} in, ${count(event.output_tokens)} out`,
    event.cost_note === "unknown price" ? "unknown price" : dollars(event.cost_usd),
    duration(event.seconds),
  ];
  const failure = event.error ?? (event.status >= 400 ? event.status : null);
  return folded(".event.minor", [facts.join("  ·  "), failure && badge("error", brief(failure))], () => fields(without(event)));
}

const verdict = (event, clock) =>
  h(`.event.verdict.${outcome(event)}`,
    head(clock, h("b", "Judge"), scoreBadge(event), h("span.quiet", `step ${event.step}, ${words(event.stop_reason)}`)),
    fields(event.details));

const DRAWERS = new Map(Object.entries({
  message,
  tool_call: tool,
  tool_result: (event, clock) => tool({ tool: event.tool }, clock, event),
  model_call: modelCall,
  step_start: (event) => h(".rule", `Step ${event.step}`),
  step_end: verdict,
  log: (event, clock) => h(".event.other", head(clock, h("b", "Log")), block(".output", event.text)),
  run_end: (event, clock) =>
    event.error ? h(".event.verdict.error", head(clock, h("b", "Error"), h("span.quiet", "no score")), block(".output", event.error))
      : h(".rule", `Ended at ${clock}`),
}));

const plainly = (event, clock) => h(".event.other", head(clock, h("b", brief(event.type))), fields(without(event)));

/** `result` is the `tool_result` that answers a `tool_call`. `started` is the time of the run's first event. */
export function drawEvent({ event, result }, started) {
  const seconds = event.time - started;
  const clock = Number.isFinite(seconds)
    ? `${Math.floor(seconds / 60)}:${(Math.floor((seconds % 60) * 10) / 10).toFixed(1).padStart(4, "0")}` : "";
  try {
    return (DRAWERS.get(event.type) ?? plainly)(event, clock, result);
  } catch {
    // A student chooses the shape of its arguments, and must not be able to hide what comes after them.
    return h(".event.other", head(clock, h("b", brief(event.type))), h("p.aside", "This event cannot be drawn."));
  }
}
