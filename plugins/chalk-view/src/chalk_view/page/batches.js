// Every batch, side by side.
import { titleOf } from "./batch.js";
import { badge, fill, h, props } from "./dom.js";
import { conditionsOf, count, date, student } from "./format.js";
import { Listing } from "./listing.js";
import { MEAN_COLUMNS } from "./lists.js";
import { linkTo } from "./place.js";
import { ask, live, repeat } from "./source.js";
import { column } from "./table.js";

const below = (text) => h(".below", text);

const studentsOf = (row) => (row.kind === "audit" ? null : row.students?.map(student).join(", "));

function progress({ ended, planned }) {
  return ended < planned ? badge("unfinished", `${count(ended)} of ${count(planned)}`) : count(ended);
}

const BATCH_COLUMNS = [
  {
    ...column("title", "Batch", String, "name"),
    cell: (row) => [row.kind !== "batch" && h("span.quiet", `${row.kind} `), row.title, below(row.id)],
  },
  column("time", "Started", date, "date.spare"),
  {
    name: "student",
    label: "Student and conditions",
    kind: "sentence.roomy",
    value: studentsOf,
    cell: (row) => [
      studentsOf(row),
      below(conditionsOf(row).map((pair) => h("span", props({ title: pair[1] }), pair.join(" ")))),
    ],
  },
  { ...column("ended", "Runs", count, "number.score"), cell: progress },
  ...MEAN_COLUMNS.filter(({ name }) => name !== "scored"),
];

export function showBatches(main, signal) {
  const listing = new Listing([], draw);
  const summaries = new Map();
  let batches;

  function draw() {
    if (!batches || signal.aborted) return;
    const rows = batches.map((about) => ({ ...about, ...summaries.get(about.id) }));
    // A mean over an audit's cheats, or over the stages of a ticket, says nothing.
    for (const row of rows) if (row.kind !== "batch") row.mean = row.standard_error = null;
    listing.show({
      rows,
      columns: BATCH_COLUMNS,
      link: ({ id }) => linkTo({ batch: id }),
      empty: "No runs yet. They appear here as chalk run makes them.",
    });
  }

  fill(main, h("header.title", h("h1", "Batches")), h("section.card", listing.element));
  repeat(async () => {
    batches = await ask("batches", {}, signal);
    draw();
    for (const { id } of batches) {
      const summary = await ask("summary", { batch: id }, signal);
      const isNew = !summaries.has(id);
      summaries.set(id, { ...summary, title: titleOf(summary) });
      if (live && isNew) draw();
    }
    draw();
  }, signal);
  return { draw };
}
