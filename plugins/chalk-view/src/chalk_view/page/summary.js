// A batch at a glance: its figures, and plots of score, cost and time.
import { h, percent, props } from "./dom.js";
import { compact, count, dollars, duration, figure, metricsOf, outcome, plural, score } from "./format.js";
import { histogram } from "./plots.js";

export const OUTCOMES = ["passed", "partial", "failed", "error", "unfinished"];

export const tile = (label, value, ...below) =>
  h(".tile", h("dt", label), h("dd", h("strong", value), h("small", below)));

function tiles({ summary, runs }) {
  const { ended, planned } = summary;
  const share = (kind) => percent(runs.filter((run) => outcome(run) === kind).length / planned);
  const metrics = metricsOf(summary).map(([name, mean]) => tile(name, figure(mean), "mean"));
  return h(
    ".card",
    h(
      "dl.tiles",
      tile(
        "Mean score",
        figure(summary.mean),
        summary.standard_error != null && `± ${figure(summary.standard_error)} std err`,
      ),
      tile("pass@1", figure(summary.pass_at_1), summary.k > 1 && `pass@${summary.k}: ${figure(summary.pass_at_k)}`),
      tile(
        "Scored",
        count(summary.scored),
        ended < planned ? `of ${count(planned)} runs` : plural(summary.tasks, "task"),
      ),
      tile("Errors", count(summary.errors), summary.errors > 0 && "not in the mean"),
      tile("Cost", dollars(summary.cost_usd), summary.cost_note ?? `${compact(summary.tokens)} tokens`),
      tile("Median time", duration(summary.median_seconds)),
    ),
    metrics.length > 0 && h("dl.tiles.metrics", metrics),
    h(
      ".progress",
      OUTCOMES.map((kind) => h(`i.${kind}`, props({ title: kind, style: { width: share(kind) } }))),
    ),
  );
}

export function drawSummary(batch) {
  const { runs } = batch;
  const spending =
    histogram("Runs by cost", runs, "cost_usd", dollars) ?? histogram("Runs by tokens", runs, "tokens", compact);
  return [
    tiles(batch),
    h(
      ".plots",
      histogram("Runs by score", runs, "score", score),
      spending,
      histogram("Runs by time", runs, "seconds", duration),
    ),
  ];
}
