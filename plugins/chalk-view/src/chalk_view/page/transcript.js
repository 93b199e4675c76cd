// One run: its heading, and its events as they come.
import { changesItem } from "./changes.js";
import { badge, button, fact, fill, h, props, update } from "./dom.js";
import { compact, dollars, duration, metricsOf, score, scoreBadge, student, words } from "./format.js";
import { closeRun, here, linkTo } from "./place.js";
import { Reader } from "./reader.js";
import { ask, live, repeat } from "./source.js";
import { LAST_TRY } from "./story.js";

function describeRun({ run, tries }, file) {
  const last = file === LAST_TRY; // the result is the last try's alone
  const tryLink = (name, index) =>
    h(
      name === file ? "a.chosen" : "a",
      props({ href: linkTo({ ...here(), file: name, event: null }) }),
      `try ${tries.length - index}`,
    );
  const cost = dollars(run.cost_usd) + (run.cost_note ? ` (${run.cost_note})` : "");
  return [
    h(
      "h2",
      last ? scoreBadge(run) : badge("unfinished", "retried"),
      h("span.name", run.task),
      h("span.quiet", `#${run.number}`),
    ),
    h(
      "p.facts",
      fact("", student(run)),
      last && [fact("stop reason", words(run.stop_reason)), fact("time", run.seconds && duration(run.seconds))],
      last && run.tokens > 0 && [fact("tokens", compact(run.tokens)), fact("cost", cost)],
      last && metricsOf(run).map(([name, value]) => fact(name, score(value))),
      run.isolation === "weaker" && badge("partial", "weaker isolation: the student was root"),
      tries.length > 1 && h("span.tries", tries.map(tryLink).reverse()),
    ),
  ];
}

function stillOpen(latest) {
  const silence = Math.max(1, Math.round(Date.now() / 1000 - latest));
  return ["This run has not ended.", live && silence > 0 && ` Its last event was ${duration(silence)} ago.`];
}

const runActions = (step) =>
  h(
    ".actions",
    button("↑", () => step(-1), { title: "Previous run (k)", ariaLabel: "Previous run" }),
    button("↓", () => step(1), { title: "Next run (j)", ariaLabel: "Next run" }),
    button("✕", closeRun, { title: "Close (Esc)", ariaLabel: "Close" }),
  );

/** `step(by)` goes to a neighbouring run. Returns the `Reader`. */
export function showRun(pane, { batch, run, file = LAST_TRY }, step, signal) {
  const title = h(".title");
  const reader = new Reader();
  let offset = 0;
  let beginning = null;

  async function catchUp() {
    const isFollowing = offset > 0 && reader.isAtEnd();
    for (let more = true; more;) {
      const news = await ask("run", { batch, run, file, offset }, signal);
      if (signal.aborted) return;
      if (offset && news.beginning !== beginning) {
        reader.clear();
        offset = 0;
        continue;
      }
      ({ offset, more, beginning } = news);
      show(news);
      if (news.lines && isFollowing) reader.toEnd();
    }
  }

  function show(news) {
    const hasEnded = news.run.status !== "unfinished";
    if (hasEnded && file === LAST_TRY) reader.changes ??= changesItem(batch, run, signal, () => reader.draw());
    reader.story.add(news.lines);
    reader.draw();
    update(title, describeRun(news, file));
    update(reader.foot, news.more ? "Loading…" : !hasEnded && stillOpen(reader.story.latest));
  }

  fill(pane, h("header", title, runActions(step)), reader.toolbar, reader.scroller);
  reader.scroller.focus();
  repeat(catchUp, signal);
  return reader;
}
