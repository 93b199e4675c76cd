// One batch: its summary, and tabs for what it holds.
import { button, fact, fill, h, props, searchBox } from "./dom.js";
import { drawAuditSummary, drawFindings } from "./findings.js";
import { count, date, outcome } from "./format.js";
import { candidates, chosenRuns, drawRuns, drawTasks } from "./lists.js";
import { adjust, here, linkTo } from "./place.js";
import { watch } from "./source.js";
import { OUTCOMES, drawSummary } from "./summary.js";
import { ROWS } from "./table.js";
import { drawTickets } from "./tickets.js";

const SUMMARIES = { batch: drawSummary, audit: drawAuditSummary, ticket: drawTickets };

export const titleOf = ({ families }) => families.slice(0, 3).join(", ") + (families.length > 3 ? ", …" : "");

function heading({ about, summary, runs }) {
  const all = (name) => [...new Set(runs.map((run) => run[name]))].filter(Boolean).join(", ");
  const named = about.kind === "audit" ? ["backend"] : ["agent", "model", "backend"];
  return h(
    "header.title",
    h("h1", about.kind !== "batch" && h("span.quiet", `${about.kind} `), titleOf(summary) || "No runs yet"),
    h(
      "p.facts",
      named.map((name) => fact(name, all(name))),
      Object.entries(about.options ?? {}).map(([name, value]) => fact(name, String(value))),
      h("span", date(about.time)),
    ),
  );
}

function runFilters(batch) {
  const { show, bar, task } = here();
  const outcomes = candidates(batch).map(outcome);
  const choice = (kind) => {
    const size = outcomes.filter((each) => each === kind).length;
    const label = [h(`i.dot.${kind}`), kind, h("span.quiet", count(size))];
    const toggle = () => adjust({ show: show === kind ? null : kind });
    return (size > 0 || show === kind) && button(label, toggle, { ariaPressed: String(show === kind) });
  };
  const chip = (name, label) => button(`${label} ✕`, () => adjust({ [name]: null }), { ariaPressed: "true" });
  return [task && chip("task", task), bar && chip("bar", "one bar of a plot"), OUTCOMES.map(choice)];
}

/** Returns `draw`, for when the address changes, and `step`, which opens a neighbour of the open run. */
export function showBatch(main, id, signal) {
  const [top, tabs, filters, body] = [h(".top"), h("nav.tabs"), h(".filters"), h(".listing")];
  const search = searchBox("Filter", "", (q) => adjust({ q }));
  const toolbar = h(".toolbar", search, filters);
  let batch;

  function draw() {
    if (!batch) return;
    const { kind } = batch.about;
    const views = new Map([
      ...(kind === "audit" ? [["findings", ["Findings", null, drawFindings]]] : []),
      ["runs", ["Runs", batch.runs.length, drawRuns]],
      ...(kind === "batch" && batch.tasks.length > 1 ? [["tasks", ["Tasks", batch.tasks.length, drawTasks]]] : []),
    ]);
    const { tab, q = "", run } = here();
    const open = views.has(tab) ? tab : [...views.keys()][0];
    fill(top, heading(batch), SUMMARIES[kind](batch));
    fill(
      tabs,
      [...views].map(([name, [label, size]]) =>
        h(
          name === open ? "a.chosen" : "a",
          props({ href: linkTo({ batch: id, tab: name, run }) }),
          label,
          size != null && h("span.quiet", count(size)),
        ),
      ),
    );
    if (search.value !== q) search.value = q;
    toolbar.hidden = open === "findings";
    fill(filters, open === "runs" && runFilters(batch));
    fill(body, views.get(open)[2](batch));
  }

  function step(by) {
    const runs = batch ? chosenRuns(batch) : [];
    const { run } = here();
    const index = runs.findIndex((each) => each.id === run) + by;
    if (!runs[index]) return;
    adjust({ run: runs[index].id, file: null, page: Math.floor(index / ROWS) });
    body.querySelector(".current")?.scrollIntoView({ block: "nearest" });
  }

  fill(main, h("p.empty", "Loading…"));
  watch("batch", { batch: id }, signal, (news) => {
    if (!batch) fill(main, top, h("section.card", tabs, toolbar, body));
    batch = news;
    draw();
  });
  return { draw, step };
}
