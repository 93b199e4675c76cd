// Numbers and outcomes as people read them. A missing value is a dash, and never a zero.
import { badge } from "./dom.js";

const orDash = (write) => (value) => (typeof value === "number" ? write(value) : "–");
const plain = (options) => new Intl.NumberFormat("en", options).format;
const threePlaces = plain({ minimumFractionDigits: 3, maximumFractionDigits: 3, roundingMode: "halfEven" });
// The commands round as Python does: by a number's exact value, and a tie to the even digit. Only sixteenths can tie.
const fixed = (value) => threePlaces(Number.isInteger(value * 16) ? value : Number(value.toFixed(3)));
const significant = plain({ maximumSignificantDigits: 2 });

export const count = orDash(plain());
export const compact = orDash(plain({ notation: "compact", maximumFractionDigits: 1 }));
export const figure = orDash((value) => (Math.abs(value) < 1e9 ? fixed(value) : value.toExponential(3)));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => String(name ?? "").replaceAll("_", " ");

// Rounding must not show a near miss as a pass, or a little credit as none.
export const score = orDash((value) => {
  const rounded = Number(value.toFixed(3));
  return String(Number.isInteger(rounded) ? value : rounded);
});

/** The first few of a run's or a batch's metrics, as [name, value]. A judge may report any number of them. */
export const metricsOf = (holder) => Object.entries(holder.metrics ?? {}).slice(0, 12);

export const dollars = orDash((value) => `$${value && value < 0.1 ? significant(value) : value.toFixed(2)}`);

export const duration = orDash((seconds) => {
  if (seconds < 0.9995) return `${seconds < 0.01 ? significant(seconds * 1000) : Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 10 ? 2 : 1))} s`;
  return seconds < 7200 ? `${Number((seconds / 60).toFixed(1))} min` : `${Number((seconds / 3600).toFixed(1))} h`;
});

const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const date = orDash((seconds) => calendar.format(seconds * 1000));

export const student = (about) => [about.agent, about.model].filter(Boolean).join(" · ");

/** What a batch ran under, as [name, text]. A condition has several values if its runs differ in it. */
export const conditionsOf = ({ conditions = {} }) =>
  Object.entries(conditions).map(([name, values]) => [name, values.join(" | ")]);

/** One of `passed`, `partial`, `failed`, `error` and `unfinished`. */
export function outcome(run) {
  if (typeof run.score !== "number") return run.status === "unfinished" ? "unfinished" : "error";
  return run.score >= 1 ? "passed" : run.score > 0 ? "partial" : "failed";
}

export const scoreBadge = (run) => badge(outcome(run), typeof run.score === "number" ? score(run.score) : outcome(run));
