// A batch's runs and tasks, as tables under the same filters.
import { badge, h } from "./dom.js";
import { compact, count, dollars, duration, figure, metricsOf, outcome, scoreBadge, student, words } from "./format.js";
import { here, linkTo, linkToRun } from "./place.js";
import { inBar, meanBar } from "./plots.js";
import { sorted, table } from "./table.js";

/** A column that shows and sorts by one field. */
export const column = (name, label, write, kind = "number") => ({
  name,
  label,
  kind,
  value: (row) => row[name],
  cell: (row) => write(row[name]),
});

export const MEAN_COLUMNS = [
  { ...column("mean", "Mean"), cell: (row) => row.outcome ?? [meanBar(row), figure(row.mean)] },
  column("standard_error", "Std err", figure, "number.spare"),
  column("scored", "Scored", count),
  column("errors", "Errors", (errors) => (errors ? badge("error", count(errors)) : count(errors))),
  column("cost_usd", "Cost", dollars, "number.spare"),
];

function metricColumns(summary) {
  return metricsOf(summary).map(([name]) => {
    const value = ({ metrics = {} }) => (Object.hasOwn(metrics, name) ? metrics[name] : null);
    return { name: `metric:${name}`, label: name, kind: "number.spare", value, cell: (row) => figure(value(row)) };
  });
}

function runColumns({ summary }) {
  const ending = (run) => run.error ?? words(run.stop_reason);
  const name = (run) => [run.task, h("span.quiet", ` #${run.number}`)];
  const reason = (run) => h(ending(run) === "finished" ? "span.quiet" : "span", ending(run));
  return [
    { name: "task", label: "Task", kind: "name", value: (run) => `${run.task} #${run.number}`, cell: name },
    summary.students.length > 1 && { name: "student", label: "Student", value: student },
    { ...column("score", "Score"), cell: scoreBadge },
    ...metricColumns(summary),
    { name: "stop_reason", label: "Stop reason", kind: "reason", value: ending, cell: reason },
    summary.tokens > 0 && column("tokens", "Tokens", compact, "number.spare"),
    summary.cost_usd > 0 && column("cost_usd", "Cost", dollars, "number.roomy"),
    column("seconds", "Time", duration),
  ].filter(Boolean);
}

function withWords(rows, textOf) {
  const wanted = (here().q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return wanted.length ? rows.filter((row) => wanted.every((word) => textOf(row).toLowerCase().includes(word))) : rows;
}

/** The runs that pass every filter but the one on outcomes, whose buttons count them. */
export function candidates({ runs }) {
  const { bar, task } = here();
  const textOf = (run) =>
    [run.task, run.id, student(run), run.stop_reason, words(run.stop_reason), run.error].join(" ");
  return withWords(bar ? runs.filter(inBar(bar)) : runs, textOf).filter((run) => !task || run.task === task);
}

export function chosenRuns(batch) {
  const { show } = here();
  return sorted(
    candidates(batch).filter((run) => !show || outcome(run) === show),
    runColumns(batch),
  );
}

export function drawRuns(batch) {
  const { run: current } = here();
  return table(
    chosenRuns(batch),
    runColumns(batch),
    (run) => linkToRun(run.id),
    (run) => run.id === current,
  );
}

export function drawTasks({ about, tasks, summary }) {
  const columns = [
    column("task", "Task", String, "name"),
    ...MEAN_COLUMNS,
    column("pass_at_k", `pass@${summary.k}`, figure),
    ...metricColumns(summary),
  ];
  const link = ({ task }) => linkTo({ batch: about.id, task });
  return table(
    sorted(
      withWords(tasks, ({ task }) => task),
      columns,
    ),
    columns,
    link,
  );
}
