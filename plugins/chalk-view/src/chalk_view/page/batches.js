// Every batch, side by side.
import { titleOf } from "./batch.js";
import { fill, h } from "./dom.js";
import { date, student } from "./format.js";
import { MEAN_COLUMNS, column } from "./lists.js";
import { linkTo } from "./place.js";
import { ask, live, repeat } from "./source.js";
import { sorted, table } from "./table.js";

const BATCH_COLUMNS = [
  column("time", "Started", date, "word"),
  {
    ...column("title", "Tasks", String, "name"),
    cell: (row) => [row.kind !== "batch" && h("span.quiet", `${row.kind} `), row.title],
  },
  {
    name: "student",
    label: "Student",
    kind: "reason",
    value: (row) => (row.kind === "audit" ? null : row.students?.map(student).join(", ")),
  },
  ...MEAN_COLUMNS,
];

export function showBatches(main, signal) {
  const summaries = new Map();
  let batches, shown;

  function draw() {
    if (!batches || signal.aborted) return;
    const rows = batches.map((about) => ({ ...about, ...summaries.get(about.id) }));
    // A mean over an audit's cheats, or over the stages of a ticket, says nothing.
    for (const row of rows) if (row.kind !== "batch") row.mean = row.standard_error = null;
    if (shown === (shown = JSON.stringify([rows, location.hash]))) return;
    fill(
      main,
      h("header.title", h("h1", "Batches")),
      h(
        "section.card",
        rows.length
          ? table(sorted(rows, BATCH_COLUMNS), BATCH_COLUMNS, ({ id }) => linkTo({ batch: id }))
          : h("p.empty", "No runs yet. They appear here as chalk run makes them."),
      ),
    );
  }

  repeat(async () => {
    batches = await ask("batches", {}, signal);
    draw();
    for (const { id } of batches) {
      const summary = await ask("summary", { batch: id }, signal);
      summaries.set(id, { ...summary, title: titleOf(summary) });
      if (live) draw();
    }
    draw();
  }, signal);
  return { draw };
}
