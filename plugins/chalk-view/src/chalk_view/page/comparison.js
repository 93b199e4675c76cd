// The tab that compares the open batch, B, with another, A, as `chalk compare A B` does.
import { titleOf } from "./batch.js";
import { badge, h, props } from "./dom.js";
import { count, figure, plural, student } from "./format.js";
import { withWords } from "./lists.js";
import { here, linkTo, refine } from "./place.js";
import { ask, canAsk, report, watch } from "./source.js";
import { tile } from "./summary.js";
import { column } from "./table.js";

const signed = (value) => (value > 0 ? `+${figure(value)}` : figure(value));

/** Tells the batches that this one can be compared with, and then its comparison with the chosen one. */
async function loadComparison(batch, signal, tell) {
  const { against } = here();
  const isComparable = ({ id, kind }) =>
    kind === "batch" && id !== batch && canAsk("comparison", { batch, against: id });
  const others = (await ask("batches", {}, signal)).filter(isComparable);
  tell({ others });
  if (against) watch("comparison", { batch, against }, signal, (comparison) => tell({ others, comparison }));
}

function chooser(others) {
  const { against = "" } = here();
  const option = (value, label) => h("option", props({ value, defaultSelected: value === against }), label);
  const describe = (about) => [about.id, student(about), titleOf(about)].filter(Boolean).join("  ·  ");
  return h(
    "select",
    props({ ariaLabel: "Compare with", onchange: ({ target }) => refine({ against: target.value }) }),
    option("", "Compare with…"),
    others.map((about) => option(about.id, describe(about))),
  );
}

function overview({ a, b, difference, low, high, verdict, warnings, changed, paired }) {
  const better = changed.filter((task) => task.difference > 0).length;
  const worse = changed.length - better;
  return [
    h("h3", verdict),
    h(
      "dl.tiles",
      tile("A, the other batch", figure(a.mean), a.student),
      tile("B, this batch", figure(b.mean), b.student),
      tile("B less A", signed(difference), low !== null && `95% interval: ${signed(low)} to ${signed(high)}`),
      tile("Paired tasks", count(paired), `${count(better)} better, ${count(worse)} worse`),
    ),
    warnings.map((warning) => h("p.warning.partial", warning)),
  ];
}

function changeColumns(batch, against) {
  const side = (name, label, id) => ({
    ...column(name, label, figure),
    cell(task) {
      const title = `Open its ${plural(task[`runs_${name}`], "run")} in ${label}`;
      return h("a.link", props({ href: linkTo({ batch: id, task: task.id }), title }), figure(task[name]));
    },
  });
  const change = (difference) => badge(difference > 0 ? "passed" : "failed", signed(difference));
  return [
    column("id", "Tasks that changed", String, "name"),
    side("a", "A", against),
    side("b", "B", batch),
    column("difference", "B less A", change, "number.score"),
  ];
}

export const compareTab = {
  name: "compare",
  label: "Compare",
  isOffered: ({ about }) => about.kind === "batch",
  subject: ({ against }) => against,
  start: ({ about }, signal, tell) => loadComparison(about.id, signal, tell).catch((error) => report(error, signal)),
  view({ about }, { others, comparison } = {}) {
    const { against } = here();
    if (others?.length === 0) return { rows: [], empty: "There is no other batch here to compare this one with." };
    const controls = chooser(others ?? []);
    if (!against) return { controls, rows: [], empty: "Choose a batch to compare this one with, task by task." };
    if (!comparison || comparison.refusal) return { controls, rows: [], empty: comparison?.refusal ?? "Comparing…" };
    return {
      controls,
      intro: overview(comparison),
      rows: withWords(comparison.changed, ({ id }) => id),
      columns: changeColumns(about.id, against),
      link: ({ id }) => linkTo({ batch: about.id, task: id }),
      empty: comparison.changed.length ? undefined : "No task's mean score has changed.",
    };
  },
};
