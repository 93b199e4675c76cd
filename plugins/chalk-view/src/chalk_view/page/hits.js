// The tab with what `chalk scan` finds. Each hit opens its run at its event.
import { badge, h } from "./dom.js";
import { count, plural } from "./format.js";
import { RUN_COLUMN, SCORE_COLUMN, withWords } from "./lists.js";
import { watch } from "./source.js";
import { column } from "./table.js";

const HIT_COLUMNS = [
  RUN_COLUMN,
  SCORE_COLUMN,
  column("kind", "Kind", (kind) => badge("partial", kind), "kind.roomy"),
  column("why", "What it did", String, "sentence.wide"),
];

export const scanTab = {
  name: "scan",
  label: "Scan",
  isOffered: ({ about }) => about.kind !== "ticket",
  start: ({ about }, signal, tell) => watch("scan", { batch: about.id }, signal, tell),
  view({ runs }, hits) {
    if (!hits) return { rows: [], empty: "Scanning…" };
    const runsById = new Map(runs.map((run) => [run.id, run]));
    const rows = hits.filter((hit) => runsById.has(hit.run)).map((hit) => ({ ...runsById.get(hit.run), ...hit }));
    const flagged = new Set(rows.map((row) => row.run)).size;
    return {
      controls: h("span.quiet", `Signs of cheating in ${count(flagged)} of ${plural(runs.length, "run")}`),
      rows: withWords(rows, (row) => [row.task, row.kind, row.why].join(" ")),
      columns: HIT_COLUMNS,
      place: ({ run, event, id }) => ({ run, event: String(event), item: id, find: null }),
      empty: rows.length ? undefined : "The scan found no sign of cheating. That is no proof that there was none.",
    };
  },
};
