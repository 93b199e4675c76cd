// The tab that searches every transcript of a batch. It counts just what a search in each transcript would.
import { button, h } from "./dom.js";
import { count, plural } from "./format.js";
import { RUN_COLUMN, SCORE_COLUMN } from "./lists.js";
import { Marks, Search } from "./marks.js";
import { adjust, here } from "./place.js";
import { ask, live, report } from "./source.js";
import { LAST_TRY, Story } from "./story.js";
import { column } from "./table.js";

const TYPING_MS = 200;
const REDRAW_MS = 300;
const BEFORE_A_MATCH = 40;
const AFTER_A_MATCH = 80;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** The first part of each transcript that may have the text. A server can rule most of them out quickly. */
async function* likelyRuns({ about, runs }, text, signal) {
  if (!live) {
    for (const run of runs) yield ask("run", { batch: about.id, run: run.id, file: LAST_TRY, offset: 0 });
    return;
  }
  for (let after = ""; after !== null;) {
    const answer = await ask("search", { batch: about.id, text, after }, signal);
    yield* answer.transcripts;
    after = answer.after;
  }
}

async function wholeStory(batch, first, signal) {
  const story = new Story();
  story.add(first.lines);
  for (let news = first; news.more;) {
    news = await ask("run", { batch, run: first.run.id, file: LAST_TRY, offset: news.offset }, signal);
    story.add(news.lines);
  }
  return story;
}

/** The first match in an item, with some of its line. */
function excerptOf(item, search) {
  const [start] = item.matches(search);
  const end = start + search.length;
  const before = item.text.slice(Math.max(0, start - BEFORE_A_MATCH), start).replace(/^[^]*\n/, "");
  const after = item.text.slice(end, end + AFTER_A_MATCH).replace(/\n[^]*/, "");
  // A slice would keep all of the item's text in memory.
  const excerpt = structuredClone(before + item.text.slice(start, end) + after);
  return { excerpt, marks: new Marks([before.length], search.length) };
}

async function searchBatch(batch, text, signal, tell) {
  await pause(TYPING_MS);
  const search = new Search(text);
  const rows = [];
  let toldAt = performance.now();
  for await (const first of likelyRuns(batch, text, signal)) {
    const { items } = await wholeStory(batch.about.id, first, signal);
    const matching = items.filter((item) => item.matches(search).length);
    const matches = matching.reduce((sum, item) => sum + item.matches(search).length, 0);
    if (matches) rows.push({ ...first.run, matches, ...excerptOf(matching[0], search) });
    if (performance.now() - toldAt > REDRAW_MS) {
      tell({ rows });
      await pause(0); // lets the page answer the reader
      toldAt = performance.now();
    }
    signal.throwIfAborted();
  }
  tell({ rows, isDone: true });
}

const MATCH_COLUMNS = [
  RUN_COLUMN,
  SCORE_COLUMN,
  column("matches", "Matches", count),
  {
    ...column("excerpt", "First match", String, "sentence.wide"),
    cell: ({ excerpt, marks }) => h("code", marks.draw(excerpt, 0)),
  },
];

export const searchTab = {
  name: "search",
  label: "Search",
  placeholder: "Search every run",
  isOffered: () => true,
  subject: ({ q, again }) => [q, again],
  start(batch, signal, tell) {
    const { q } = here();
    if (q) searchBatch(batch, q, signal, tell).catch((error) => report(error, signal));
  },
  view(batch, { rows = [], isDone = false } = {}) {
    const { q, again = 0 } = here();
    if (!q) return { rows, empty: "Type a text to find in the transcripts of this batch." };
    const found = `In ${plural(rows.length, "run")}`;
    return {
      controls: [
        h("span.quiet", isDone ? found : `${found} so far…`),
        live && button("Search again", () => adjust({ again: Number(again) + 1 })),
      ],
      rows: [...rows],
      columns: MATCH_COLUMNS,
      place: (run) => ({ run: run.id, find: q }),
      empty: isDone ? "No transcript has that text." : "Searching…",
    };
  },
};
