// An audit: which tasks are sound, and each finding with the run that shows it.
import { badge, h, props } from "./dom.js";
import { count, plural, score } from "./format.js";
import { linkToRun } from "./place.js";
import { tile } from "./summary.js";
import { paged } from "./table.js";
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

function finding(tone, { check, step, what, fix, score: earned, run }) {
  const where = [tone === "partial" && "caution", step && `step ${step}`, earned != null && `scored ${score(earned)}`];
  return h(
    `.finding.${tone}`,
    h(
      ".head",
      h("b", check),
      h("span.quiet", where.filter(Boolean).join(", ")),
      run && h("a", props({ href: linkToRun(run) }), "Transcript →"),
    ),
    block(".prose", what),
    fix ? h(".prose.quiet", h("b", "Fix: "), fix) : null,
  );
}

const audited = ({ task, sound, tried, findings, cautions }) =>
  h(
    "article.subject",
    h("h3", badge(sound ? "passed" : "failed", sound ? "sound" : "not sound"), task),
    !sound && !findings.length && h("p", "A cheat beat another instance of this dataset."),
    findings.map((each) => finding("failed", each)),
    cautions.map((each) => finding("partial", each)),
    h("p.aside", `Tried: ${tried.join(", ")}`),
  );

export function drawFindings({ index: { tasks } }) {
  if (!tasks.length) return h("p.empty", "This audit has not ended. Its findings come at the end.");
  const worstFirst = tasks.toSorted((a, b) => a.sound - b.sound || b.findings.length - a.findings.length);
  const [shown, turner] = paged(worstFirst);
  return [shown.map(audited), turner];
}
