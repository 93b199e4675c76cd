// Histograms and bars, made of plain elements so that they take any width and either theme.
import { h, percent, props } from "./dom.js";
import { compact, outcome, plural } from "./format.js";
import { here, refine } from "./place.js";

const STACK = ["error", "failed", "partial", "passed"];
const LOG_STEPS = [1, 1.5, 2.2, 3.2, 4.6, 6.8]; // evenly spaced, so that no bar is tall for being wide
const tidy = (number) => Number(number.toPrecision(12));

/** Edges of about `bars` equal bins from zero, each with whether it gets a label. */
function evenEdges(low, high, bars) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / bars));
  const width = unit * [1, 2, 5, 10].find((factor) => tidy(factor * unit * bars) >= tidy(high - low));
  const [first, last] = [low, high].map((value) => Math.floor(tidy(value / width)));
  const every = last - first > 14 ? 10 : last - first > 6 ? 5 : 2;
  return Array.from({ length: last - first + 2 }, (_, n) => [tidy((first + n) * width), (first + n) % every === 0]);
}

function logEdges(low, high) {
  const [first, last] = [low, high].map((value) => Math.floor(Math.log10(value)));
  const labelled = last - first > 1 ? [1] : [1, 3.2];
  const edges = Array.from({ length: last - first + 3 }, (_, n) =>
    LOG_STEPS.map((step) => [tidy(step * 10 ** (first + n - 1)), labelled.includes(step)]),
  ).flat();
  return edges.slice(
    edges.findLastIndex(([edge]) => edge <= low),
    edges.findIndex(([edge]) => edge > high) + 1,
  );
}

/** Whether a run is in the bar that the address names, as `field:from:to`. */
export function inBar(bar) {
  const [field, from, to] = bar.split(":");
  return (run) => run[field] >= Number(from) && run[field] < Number(to);
}

/** The runs by one field, stacked by outcome. Scores always reach from 0 to 1; the rest may have a long tail. */
export function histogram(title, runs, field, write) {
  const values = Float64Array.from(runs.map((run) => run[field]).filter(Number.isFinite)).sort();
  const scores = field === "score";
  const [low, high] = [Math.min(0, values[0]), Math.max(scores ? 1 : 0, values.at(-1))];
  if (!(low < high)) return null;
  const least = values.find((value) => value > 0);
  const log = !scores && high > 6 * Math.max(least, values[values.length >> 1]);
  const edges = log ? logEdges(least, high) : evenEdges(low, high, scores ? 10 : 24);
  const bins = edges.slice(1).map(([to], index) => {
    const [edge, labelled] = edges[index];
    const from = index ? edge : Math.min(edge, values[0]); // a log scale has no other place for zero
    const bar = `${field}:${from}:${to}`;
    return { bar, from, to, tick: labelled && write(edge), outcomes: runs.filter(inBar(bar)).map(outcome) };
  });
  const tallest = Math.max(...bins.map((bin) => bin.outcomes.length));

  const column = ({ bar, from, to, tick, outcomes }) => {
    const chosen = here().bar === bar;
    const title = `${plural(outcomes.length, "run")} from ${write(from)} to under ${write(to)}`;
    const onclick = () => refine({ bar: chosen ? null : bar, tab: null });
    const parts = STACK.map((kind) => [kind, outcomes.filter((each) => each === kind).length / tallest]);
    return h(
      "button.column",
      props({ title, ariaLabel: title, ariaPressed: String(chosen), onclick, disabled: !outcomes.length }),
      parts.map(([kind, share]) => share > 0 && h(`i.${kind}`, props({ style: { height: percent(share) } }))),
      tick && h("span.tick", tick),
    );
  };
  return h(
    scores ? "figure.card.scores" : "figure.card",
    h("figcaption", title, log && h("span.quiet", " (log scale)")),
    h(".plot", h(".scale", h("span", compact(tallest)), h("span", 0)), h(".columns", bins.map(column))),
  );
}

/** A mean between 0 and 1, with a whisker of one standard error each way. */
export function meanBar({ mean, standard_error: error }) {
  const whisker = error && { left: percent(mean - error), right: percent(1 - mean - error) };
  return (
    typeof mean === "number" &&
    h(
      "span.meter",
      h("i.passed", props({ style: { width: percent(mean) } })),
      whisker ? h("b", props({ style: whisker })) : null,
    )
  );
}
