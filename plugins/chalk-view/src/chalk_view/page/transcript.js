// One run. All of its events are held and searched, and one page of them is drawn.
import { changesSection } from "./changes.js";
import { badge, button, fact, fill, h, props, searchBox } from "./dom.js";
import { drawEvent } from "./events.js";
import { compact, dollars, duration, metricsOf, plural, score, scoreBadge, student, words } from "./format.js";
import { here, linkTo, linkToRun } from "./place.js";
import { ask, live, repeat } from "./source.js";
import { pager } from "./table.js";
import { isRecord, seek } from "./text.js";

const EVENTS_A_PAGE = 150;
const LAST_TRY = "events.jsonl";

function parseEvent(line) {
  try {
    const event = JSON.parse(line);
    if (isRecord(event)) return event;
  } catch {}
  return { type: "Damaged line", text: line };
}

// The heading has all that is in `run_start`, and a reply that only calls tools has no words.
const saysNothing = (event) =>
  event.type === "run_start" || (event.role === "assistant" && !event.text && !event.reasoning);

/** Events as items, each tool call with its result. */
class Story {
  items = [];
  #waiting = new Map();

  add(lines) {
    for (const event of lines
      .split("\n")
      .filter((line) => line.trim())
      .map(parseEvent)) {
      this.started ??= event.time;
      this.latest = event.time ?? this.latest;
      const call = event.type === "tool_result" && this.#waiting.get(event.id);
      if (call) {
        Object.assign(call, { result: event, stale: true });
        this.#waiting.delete(event.id);
      } else if (!saysNothing(event)) {
        this.items.push({ event });
        if (event.type === "tool_call") this.#waiting.set(event.id, this.items.at(-1));
      }
    }
  }
}

/** Whether any text in `value` matches. */
function mentions(value, pattern) {
  for (const pending = [value]; pending.length;) {
    const each = pending.pop();
    if (typeof each === "string" && pattern.test(each)) return true;
    if (!each || typeof each !== "object") continue;
    for (const name in each) if (!(name === "data" && each.mimeType)) pending.push(each[name]); // not an image's bytes
  }
  return false;
}

function describeRun({ run, tries }, file) {
  const last = file === LAST_TRY; // the result is the last try's alone
  const tryLink = (name, index) =>
    h(
      name === file ? "a.chosen" : "a",
      props({ href: linkTo({ ...here(), file: name }) }),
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

/** `step(by)` goes to a neighbouring run. */
export function showRun(pane, { batch, run, file = LAST_TRY }, step, signal) {
  const [title, turner, list, foot] = [h(".title"), h(".turner"), h(".events"), h("p.aside")];
  const work = h("");
  const scroller = h(".reading", props({ tabIndex: 0 }), work, list, foot);
  let [story, offset, beginning, described] = [new Story(), 0, null, null];
  let [page, pattern, drawn] = [0, seek(""), []];

  const matching = () =>
    pattern ? story.items.filter(({ event, result }) => mentions([event, result], pattern)) : story.items;

  // Only what is new is drawn, so that a live run keeps the reader's selection and open sections.
  function draw(items = matching()) {
    page = Math.max(0, Math.min(page, Math.ceil(items.length / EVENTS_A_PAGE) - 1));
    const wanted = items.slice(page * EVENTS_A_PAGE, (page + 1) * EVENTS_A_PAGE);
    while (list.children.length > wanted.length) list.lastChild.remove();
    wanted.forEach((item, index) => {
      if (drawn[index] === item && !item.stale) return;
      const [node, old] = [drawEvent(item, story.started), list.children[index]];
      if (old) old.replaceWith(node);
      else list.append(node);
      item.stale = false;
    });
    drawn = wanted;
    fill(turner, pager(page, EVENTS_A_PAGE, items.length, turnTo) || h("span.quiet", plural(items.length, "event")));
    if ((page + 1) * EVENTS_A_PAGE < items.length) list.append(button("Next page", () => turnTo(page + 1)));
  }

  function turnTo(to, top = 0) {
    page = to;
    draw();
    scroller.scrollTop = top;
  }

  const toEnd = () => turnTo(Infinity, 1e9);
  const atEnd = () =>
    drawn.at(-1) === story.items.at(-1) && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;

  function search(text) {
    [pattern, drawn] = [seek(text), []];
    turnTo(0);
  }

  async function catchUp() {
    const following = offset > 0 && atEnd();
    for (let more = true; more && !signal.aborted;) {
      const part = await ask("run", { batch, run, file, offset }, signal);
      if (offset && part.beginning !== beginning) {
        [story, offset] = [new Story(), 0];
        continue;
      }
      ({ offset, more, beginning } = part);
      story.add(part.lines);
      if (described !== (described = JSON.stringify([part.run, part.tries]))) fill(title, describeRun(part, file));
      const hasResult = file === LAST_TRY && part.run.status !== "unfinished";
      if (hasResult && !work.firstChild) fill(work, changesSection(batch, run, signal));
      if (part.lines) (following ? toEnd : draw)();
      fill(foot, more ? "Loading…" : part.run.status === "unfinished" && stillOpen(story.latest));
    }
  }

  fill(
    pane,
    h(
      "header",
      title,
      h(
        ".actions",
        button("↑", () => step(-1), { title: "Previous run (k)", ariaLabel: "Previous run" }),
        button("↓", () => step(1), { title: "Next run (j)", ariaLabel: "Next run" }),
        button("✕", () => (location.hash = linkToRun(null)), { title: "Close (Esc)", ariaLabel: "Close" }),
      ),
    ),
    h(".toolbar", searchBox("Search this transcript", "", search), turner, button("End", toEnd)),
    scroller,
  );
  scroller.focus();
  repeat(catchUp, signal);
}
