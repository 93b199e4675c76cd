// Where data comes from: the server, or the blocks at the end of a static file.
import { byId, fill } from "./dom.js";

const blocks = new Map();
for (const block of document.querySelectorAll("script[data-key]")) {
  blocks.set(JSON.stringify(JSON.parse(block.dataset.key)), block);
}
export const live = blocks.size === 0;

const blockFor = (name, query) => blocks.get(JSON.stringify([name, ...Object.values(query)]));

/** A static file holds only some answers. */
export const canAsk = (name, query) => live || Boolean(blockFor(name, query));

async function askForText(name, query, signal) {
  if (!live) {
    if (!canAsk(name, query)) throw new Error("This file does not hold that batch, run or comparison.");
    return blockFor(name, query).textContent;
  }
  const response = await fetch(`${name}?${new URLSearchParams(query)}`, { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("No answer from chalk view. Is it still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

export const ask = async (name, query = {}, signal) => JSON.parse(await askForText(name, query, signal));

/** Show an error, unless nobody is waiting for the answer any more. */
export function report(error, signal) {
  if (!signal.aborted) fill(byId("notice"), error.message);
}

/** Do `work` now and, when there is a server, again and again until `signal` ends it. */
export async function repeat(work, signal) {
  let failed = false;
  do {
    const started = performance.now();
    try {
      await work();
      if (failed) fill(byId("notice"));
      failed = false;
    } catch (error) {
      report(error, signal);
      failed = true;
    }
    // Watching must not take the machine from the runs: slow answers are asked for less often, and a hidden tab,
    // which gets no frames, asks for none.
    const pause = Math.min(10_000, 1000 + 10 * (performance.now() - started));
    await new Promise((resolve) => setTimeout(requestAnimationFrame, pause, resolve));
  } while (live && !signal.aborted);
}

/** Call `show` with an answer, and again whenever it changes. */
export function watch(name, query, signal, show) {
  let last;
  return repeat(async () => {
    const text = await askForText(name, query, signal);
    if (text !== last && !signal.aborted) show(JSON.parse(text));
    last = text;
  }, signal);
}

/** Holds one thing at a time, such as a pane's content, and ends its requests when another takes its place. */
export class Slot {
  #subject;
  #ending;

  /** With a `signal`, the requests also end with that. */
  constructor(signal) {
    signal?.addEventListener("abort", () => this.#ending?.abort());
  }

  /** The content, which `make(signal)` makes if the subject is a new one. */
  open(subject, make) {
    if (subject !== this.#subject) {
      this.#subject = subject;
      this.#ending?.abort();
      this.#ending = new AbortController();
      fill(byId("notice"));
      this.content = make(this.#ending.signal);
    }
    return this.content;
  }
}
