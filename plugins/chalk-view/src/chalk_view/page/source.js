// Where data comes from: the server, or the blocks at the end of a static file.
import { byId, fill } from "./dom.js";

const blocks = new Map();
for (const block of document.querySelectorAll("script[data-key]")) {
  blocks.set(JSON.stringify(JSON.parse(block.dataset.key)), block);
}
export const live = blocks.size === 0;

async function askForText(name, query, signal) {
  if (!live) {
    const block = blocks.get(JSON.stringify([name, ...Object.values(query)]));
    if (!block) throw new Error("This file does not hold that batch or run.");
    return block.textContent;
  }
  const response = await fetch(`${name}?${new URLSearchParams(query)}`, { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("No answer from chalk view. Is it still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

export const ask = async (name, query = {}, signal) => JSON.parse(await askForText(name, query, signal));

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
      if (signal.aborted) return;
      fill(byId("notice"), error.message);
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
