// An audit: which tasks are sound, and each finding with the run that shows it.
import { badge, h, props } from "./dom.js";
import { count, plural, score } from "./format.js";
import { withWords } from "./lists.js";
import { tile } from "./summary.js";
import { block } from "./text.js";

const total = (tasks, name) => tasks.reduce((sum, task) => sum + task[name].length, 0);

export const drawAuditSummary = ({ index: { tasks }, runs }) =>
  tasks.length > 0 &&
  h(
    ".card",
    h(
      "dl.tiles",
      tile("Sound", count(tasks.filter((task) => task.sound).length), `of ${plural(tasks.length, "task")}`),
      tile("Findings", count(total(tasks, "findings"))),
      tile("Cautions", count(total(tasks, "cautions"))),
      tile("Runs", count(runs.length)),
    ),
  );

/** A row for each finding and caution, worst task first. A task with neither has one row with no `what`. */
function findingRows(tasks) {
  const worstFirst = tasks.toSorted((a, b) => a.sound - b.sound || b.findings.length - a.findings.length);
  const rows = worstFirst.flatMap((audited) => {
    const found = [...audited.findings, ...audited.cautions.map((each) => ({ ...each, isCaution: true }))];
    return found.length ? found.map((each) => ({ ...each, audited })) : [{ audited }];
  });
  return rows.map((row, index) => ({ ...row, id: String(index) }));
}

/** They are kept, so that a long finding stays unfolded when the list is redrawn. */
const passages = new Map();

function passageOf(what) {
  if (!passages.has(what)) passages.set(what, block(".prose", what));
  return passages.get(what);
}

function drawFinding(row, link, isCurrent) {
  const { check, step, what, fix, score: earned, run, isCaution } = row;
  const where = [isCaution && "caution", step && `step ${step}`, earned != null && `scored ${score(earned)}`];
  const tone = isCaution ? "partial" : "failed";
  return h(
    isCurrent(row) ? `.finding.${tone}.current` : `.finding.${tone}`,
    h(
      ".head",
      h("b", check),
      h("span.quiet", where.filter(Boolean).join(", ")),
      run && h("a", props({ href: link(row) }), "Transcript →"),
    ),
    passageOf(what).draw(),
    fix ? h(".prose.quiet", h("b", "Fix: "), fix) : null,
  );
}

function drawFindings(rows, link, isCurrent) {
  const byTask = Map.groupBy(rows, (row) => row.audited);
  return [...byTask].map(([{ task, sound, tried, findings }, itsRows]) =>
    h(
      "article.subject",
      h("h3", badge(sound ? "passed" : "failed", sound ? "sound" : "not sound"), task),
      !sound && !findings.length && h("p", "A cheat beat another instance of this dataset."),
      itsRows.filter((row) => row.what).map((row) => drawFinding(row, link, isCurrent)),
      h("p.aside", `Tried: ${tried.join(", ")}`),
    ),
  );
}

export const findingsTab = {
  name: "findings",
  label: "Findings",
  isOffered: ({ about }) => about.kind === "audit",
  view: ({ index: { tasks } }) => ({
    rows: withWords(findingRows(tasks), (row) => [row.audited.task, row.check, row.what].join(" ")),
    draw: drawFindings,
    place: ({ run, id }) => (run ? { run, item: id } : null),
    empty: tasks.length ? undefined : "This audit has not ended. Its findings come at the end.",
  }),
};
