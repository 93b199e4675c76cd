// One batch: its summary, and tabs for what it holds.
//
// A tab has a `name`, a `label` and these functions:
//   isOffered(batch)
//   size(batch)                    optional: the number beside its label
//   subject(address)               optional: when this changes, `start` is called anew
//   start(batch, signal, tell)     optional: asks for more data, and calls `tell` with it
//   view(batch, data)              what a `Listing` shows, with `controls` and an `intro` to go above it
import { compareTab } from "./comparison.js";
import { fact, fill, h, props, searchBox, update } from "./dom.js";
import { drawAuditSummary, findingsTab } from "./findings.js";
import { conditionsOf, count, date } from "./format.js";
import { scanTab } from "./hits.js";
import { Listing } from "./listing.js";
import { runsTab, tasksTab } from "./lists.js";
import { searchTab } from "./matches.js";
import { here, linkTo, refine } from "./place.js";
import { Slot, watch } from "./source.js";
import { drawSummary } from "./summary.js";
import { drawTickets } from "./tickets.js";

const SUMMARIES = { batch: drawSummary, audit: drawAuditSummary, ticket: drawTickets };
const TABS = [findingsTab, runsTab, tasksTab, searchTab, scanTab, compareTab];

export const titleOf = ({ families }) => families.slice(0, 3).join(", ") + (families.length > 3 ? ", …" : "");

function heading({ about, summary }) {
  const all = (name) => [...new Set(summary.students.map((each) => each[name]))].filter(Boolean).join(", ");
  return h(
    "header.title",
    h("h1", about.kind !== "batch" && h("span.quiet", `${about.kind} `), titleOf(summary) || "No runs yet"),
    h(
      "p.facts",
      about.kind !== "audit" && [fact("agent", all("agent")), fact("model", all("model"))],
      conditionsOf(summary).map(([name, value]) => fact(name, value)),
      h("span", date(about.time)),
    ),
  );
}

function tabLink(tab, batch, isChosen) {
  const { run, find } = here();
  return h(
    isChosen ? "a.chosen" : "a",
    props({ href: linkTo({ batch: batch.about.id, tab: tab.name, run, find }) }),
    tab.label,
    tab.size && h("span.quiet", count(tab.size(batch))),
  );
}

/** Returns `draw`, for when the address changes, `step`, which opens a neighbour of the open run, and its `box`. */
export function showBatch(main, id, signal) {
  const top = h(".top");
  const tabs = h("nav.tabs");
  const controls = h(".filters");
  const intro = h(".intro");
  const toolbar = h(".toolbar");
  const listing = new Listing([top, toolbar, intro], draw);
  const step = (by) => listing.step(by);
  const box = searchBox("Filter", listing.element, (q) => refine({ q }), step);
  const asking = new Slot(signal);
  let batch;

  /** What the tab has asked for, or undefined until it has come. */
  function dataFor(tab) {
    const inbox = asking.open(JSON.stringify([tab.name, tab.subject?.(here())]), (tabsSignal) => {
      const fresh = {};
      tab.start?.(batch, tabsSignal, (data) => {
        fresh.data = data;
        draw();
      });
      return fresh;
    });
    return inbox.data;
  }

  function draw() {
    if (!batch || signal.aborted) return;
    const { tab: name, q = "" } = here();
    const offered = TABS.filter((each) => each.isOffered(batch));
    const tab = offered.find((each) => each.name === name) ?? offered[0];
    const view = tab.view(batch, dataFor(tab));
    if (box.value !== q) box.value = q;
    box.placeholder = box.ariaLabel = tab.placeholder ?? "Filter";
    listing.pinWhatIsAbove();
    update(top, heading(batch), SUMMARIES[batch.about.kind](batch));
    update(
      tabs,
      offered.map((each) => tabLink(each, batch, each === tab)),
    );
    update(controls, view.controls);
    update(intro, view.intro);
    listing.show(view);
  }

  fill(toolbar, box, controls);
  fill(main, h("p.empty", "Loading…"));
  watch("batch", { batch: id }, signal, (news) => {
    if (!batch) fill(main, top, h("section.card", tabs, toolbar, intro, listing.element));
    batch = news;
    draw();
  });
  return { draw, step, box };
}
