// What each event shows.
import { compare, diff, isDiff } from "./diff.js";
import { asText, h } from "./dom.js";
import { count, dollars, duration, outcome, plural, score, words } from "./format.js";
import { folded, label, part, unsearched } from "./outline.js";
import { block, content, fields, isRecord, prose } from "./text.js";

const EDITS = [
  ["old", "new"],
  ["old_string", "new_string"],
];
const MOST_BLOCKS = 100;

const brief = (value) => asText(value ?? "").slice(0, 200);
const without = (event, ...names) =>
  Object.fromEntries(Object.entries(event).filter(([name]) => !["type", "time", ...names].includes(name)));
const head = (clock, ...parts) =>
  part(
    ".head",
    parts,
    unsearched(() => h("time", clock())),
  );
const output = (text) => (typeof text === "string" && isDiff(text) ? diff(text) : block(".output", text));

function message(event, clock) {
  const said = prose(".prose", event.text ?? "");
  if (event.role === "system") return folded(".event.minor", "System prompt", () => said);
  const [kind, speaker] = event.role === "assistant" ? ["student", "Student"] : ["prompt", "Prompt"];
  const { reasoning, ...more } = without(event, "role", "text");
  return part(
    `.event.${kind}`,
    head(clock, part("b", reasoning && !event.text ? "Reasoning" : speaker)),
    reasoning ? prose(".prose.reasoning", reasoning) : null,
    event.text ? said : null,
    fields(more),
  );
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
  const path = (given.file_path ?? given.path)?.length <= 200 ? take("file_path", "path") : null;
  const command = take("command", "cmd");
  const body = [command !== undefined && (isDiff(command) ? diff(command) : block(".command", command))];
  const edit = EDITS.find((names) => names.every((name) => typeof rest[name] === "string"));
  if (edit) {
    body.push(diff(compare(take(edit[0]), take(edit[1]))));
  } else if (path && typeof rest.content === "string") {
    body.push(diff(compare("", take("content"))));
  }
  const written = JSON.stringify(rest);
  const inline = written.length < 100 && !written.includes("\\"); // text that JSON would escape is a field
  const small =
    inline &&
    Object.entries(rest)
      .map(([name, value]) => `${name}=${JSON.stringify(value)}`)
      .join(" ");
  return { path, small, body: [body, !inline && fields(rest)] };
}

function answer(result) {
  const parts = Array.isArray(result.content) ? result.content : [];
  if (!parts.length) return part(".answer", result.text ? output(result.text) : part("p.aside", "No output"));
  // `text` is what the model saw, and some agents pass it the first block alone.
  const first = parts[0]?.text ?? `[${parts[0]?.type}]`;
  const rest = () => [
    parts.slice(1, MOST_BLOCKS).map(content),
    parts.length > MOST_BLOCKS && fields(parts.slice(MOST_BLOCKS)),
  ];
  return part(
    ".answer",
    content(parts[0]),
    parts.length > 1 &&
      (result.text === first ? folded(".minor", "More, which the model was not shown", rest) : rest()),
  );
}

function tool(event, clock, result) {
  const { path, small, body } = request(event.arguments);
  return part(
    result?.is_error ? ".event.tool.refused" : ".event.tool",
    head(
      clock,
      part("b", brief(event.tool)),
      part("code", path, small && part("span.quiet", ` ${small}`)),
      result?.is_error && label("failed", "error"),
      unsearched(() => h("span.took", result ? duration(result.seconds) : "no result")),
    ),
    body,
    result && answer(result),
  );
}

/** One quiet line, which unfolds to all of the event's fields. */
const minor = (event, mark, ...facts) =>
  folded(".event.minor", [mark, facts.filter(Boolean).map(brief).join("  ·  ")], () => fields(without(event)));

const notTheStudents = ({ route }) => /^(judge$|probe$|role:)/.test(route) && brief(route);

const modelCall = (event) =>
  minor(
    event,
    null,
    notTheStudents(event),
    event.model || "Model call",
    `${count(event.input_tokens)} in, ${count(event.output_tokens)} out`,
    event.cost_usd != null && dollars(event.cost_usd),
    event.cost_note,
    duration(event.seconds),
  );

function offered({ tools }) {
  const names = brief(tools.map(({ name }) => name).join(", "));
  const describe = ({ name, ...about }) => [part("b", brief(name)), fields(about)];
  return folded(".event.minor", `${plural(tools.length, "tool")}: ${names}`, () => tools.map(describe));
}

const runEnd = (event, clock) =>
  event.error
    ? part(
        ".event.verdict.error",
        head(clock, part("b", "Error"), part("span.quiet", "no score")),
        block(".output", event.error),
      )
    : unsearched(() => h(".rule", `Ended at ${clock()}`));

function aboutStep({ step, weight = 1, stop_reason }) {
  const weighing = weight === 1 ? "" : `, weight ${weight}`;
  return `step ${step}${weighing}, ${words(stop_reason)}`;
}

const verdict = (event, clock) =>
  part(
    `.event.verdict.${outcome(event)}`,
    head(clock, part("b", "Judge"), label(outcome(event), score(event.score)), part("span.quiet", aboutStep(event))),
    Object.keys(event.metrics ?? {}).length > 0 && fields(event.metrics),
    fields(event.details),
  );

const OUTLINES = new Map(
  Object.entries({
    message,
    tools: offered,
    tool_call: tool,
    tool_result: (event, clock) => tool({ tool: event.tool }, clock, event),
    model_call: modelCall,
    model_error: (event) => minor(event, label("error", "model error"), notTheStudents(event), event.text),
    network: (event) =>
      minor(event, event.allowed ? "Network  ·  " : label("failed", "refused"), `${event.host}:${event.port}`),
    step_start: (event) => part(".rule", `Step ${event.step}`),
    step_end: verdict,
    log: (event, clock) => part(".event.other", head(clock, part("b", "Log")), block(".output", event.text)),
    role_reply: (event, clock) =>
      part(
        ".event.other",
        head(clock, part("b", `Role: ${brief(event.name)}`), part("span.quiet", "not the student")),
        block(".output", event.text),
      ),
    run_end: runEnd,
  }),
);

const plainly = (event, clock) =>
  part(".event.other", head(clock, part("b", brief(event.type))), fields(without(event)));

function minutesAndSeconds(seconds) {
  if (!Number.isFinite(seconds)) return "";
  const tenths = Math.floor((seconds % 60) * 10);
  return `${Math.floor(seconds / 60)}:${(tenths / 10).toFixed(1).padStart(4, "0")}`;
}

/** `result` is the `tool_result` that answers a `tool_call`. `started` is the time of the run's first event. */
export function outlineEvent({ event, result }, started) {
  const clock = () => minutesAndSeconds(event.time - started);
  try {
    return (OUTLINES.get(event.type) ?? plainly)(event, clock, result);
  } catch {
    // A student chooses the shape of its arguments, and must not be able to hide what comes after them.
    const apology = part("p.aside", "This event cannot be drawn.");
    return part(".event.other", head(clock, part("b", brief(event.type))), apology);
  }
}
