// The tabs that list a batch's runs and its tasks.
import { badge, button, h, props } from "./dom.js";
import { compact, count, dollars, duration, figure, metricsOf, outcome, scoreBadge, student, words } from "./format.js";
import { here, linkTo, refine } from "./place.js";
import { inBar, meanBar } from "./plots.js";
import { OUTCOMES } from "./summary.js";
import { column } from "./table.js";

export const MEAN_COLUMNS = [
  { ...column("mean", "Mean", figure, "number.mean"), cell: (row) => row.outcome ?? [meanBar(row), figure(row.mean)] },
  column("standard_error", "Std err", figure, "number.spare"),
  column("scored", "Scored", count),
  column("errors", "Errors", (errors) => (errors ? badge("error", count(errors)) : count(errors))),
  column("cost_usd", "Cost", dollars, "number.spare"),
];

export const RUN_COLUMN = {
  name: "task",
  label: "Task",
  kind: "name",
  value: (run) => `${run.task} #${run.number}`,
  cell: (run) => [run.task, h("span.quiet", ` #${run.number}`)],
};

export const SCORE_COLUMN = { ...column("score", "Score", figure, "number.score"), cell: scoreBadge };

function metricColumns(summary) {
  return metricsOf(summary).map(([name]) => {
    const value = ({ metrics = {} }) => (Object.hasOwn(metrics, name) ? metrics[name] : null);
    return { name: `metric:${name}`, label: name, kind: "number.spare", value, cell: (row) => figure(value(row)) };
  });
}

const ending = (run) => run.error ?? words(run.stop_reason);

function runColumns(summary) {
  const reason = (run) =>
    h(ending(run) === "finished" ? "span.quiet" : "span", props({ title: ending(run) }), ending(run));
  return [
    RUN_COLUMN,
    summary.students.length > 1 && { name: "student", label: "Student", value: student },
    SCORE_COLUMN,
    ...metricColumns(summary),
    { name: "stop_reason", label: "Stop reason", kind: "reason", value: ending, cell: reason },
    summary.tokens > 0 && column("tokens", "Tokens", compact, "number.spare"),
    summary.cost_usd > 0 && column("cost_usd", "Cost", dollars, "number.roomy"),
    column("seconds", "Time", duration),
  ].filter(Boolean);
}

/** The rows whose text has every word of the filter. A word such as `#2` is a run's number. */
export function withWords(rows, textOf) {
  const wanted = words(here().q).toLowerCase().split(/\s+/).filter(Boolean);
  if (!wanted.length) return rows;
  return rows.filter((row) => {
    const text = words(textOf(row)).toLowerCase();
    return wanted.every((word) => text.includes(word) || word === `#${row.number}`);
  });
}

/** The runs that pass every filter but the one on outcomes, whose buttons count them. */
function candidates({ runs, summary }) {
  const { bar, task } = here();
  const showsStudents = summary.students.length > 1;
  const shownText = (run) => [run.task, showsStudents ? student(run) : "", ending(run)].join(" ");
  const inPlot = bar ? runs.filter(inBar(bar)) : runs;
  return withWords(inPlot, shownText).filter((run) => !task || run.task === task);
}

function runFilters(runs) {
  const { show, bar, task } = here();
  const outcomes = runs.map(outcome);
  const choice = (kind) => {
    const size = outcomes.filter((each) => each === kind).length;
    const label = [h(`i.dot.${kind}`), kind, h("span.quiet", count(size))];
    const toggle = () => refine({ show: show === kind ? null : kind });
    return (size > 0 || show === kind) && button(label, toggle, { ariaPressed: String(show === kind) });
  };
  const chip = (name, label) => button(`${label} ✕`, () => refine({ [name]: null }), { ariaPressed: "true" });
  return [task && chip("task", task), bar && chip("bar", "one bar of a plot"), OUTCOMES.map(choice)];
}

export const runsTab = {
  name: "runs",
  label: "Runs",
  isOffered: () => true,
  size: ({ runs }) => runs.length,
  view(batch) {
    const { show } = here();
    const runs = candidates(batch);
    return {
      controls: runFilters(runs),
      all: batch.runs,
      rows: runs.filter((run) => !show || outcome(run) === show),
      columns: runColumns(batch.summary),
      place: (run) => ({ run: run.id }),
    };
  },
};

export const tasksTab = {
  name: "tasks",
  label: "Tasks",
  isOffered: ({ about, tasks }) => about.kind === "batch" && tasks.length > 1,
  size: ({ tasks }) => tasks.length,
  view: ({ about, tasks, summary }) => ({
    rows: withWords(tasks, ({ id }) => id),
    columns: [
      column("id", "Task", String, "name"),
      ...MEAN_COLUMNS,
      column("pass_at_k", `pass@${summary.k}`, figure),
      ...metricColumns(summary),
    ],
    link: ({ id }) => linkTo({ batch: about.id, task: id }),
  }),
};
