// A search in one transcript: how many matches it has, and which one the reader is at.
import { count } from "./format.js";
import { Search, countBelow } from "./marks.js";

export class Finder {
  search = new Search("");
  /** The current match, as { item, start }. */
  current = null;
  #items;

  /** `items()` gives all that there is to search, which grows as the run goes on. */
  constructor(items) {
    this.#items = items;
  }

  /** Adding or removing a letter stays at the current match, if it still is one. */
  lookFor(text) {
    this.search = new Search(text);
    if (!this.current?.item.matches(this.search).includes(this.current.start)) this.current = null;
  }

  /** Go to the next match, or with -1 to the previous, and round from one end to the other. */
  step(by) {
    const { total, before } = this.#tally();
    if (!total) return;
    let wanted = this.current ? (before + by + total) % total : 0;
    for (const item of this.#items()) {
      const starts = item.matches(this.search);
      if (wanted < starts.length) {
        this.current = { item, start: starts[wanted] };
        return;
      }
      wanted -= starts.length;
    }
  }

  describe() {
    const { total, before } = this.#tally();
    return total ? `${count(before + 1)} of ${count(total)}` : "No match";
  }

  draw(item) {
    return item.draw(this.search, item === this.current?.item ? this.current.start : undefined);
  }

  #tally() {
    let total = 0;
    let before = 0;
    for (const item of this.#items()) {
      const starts = item.matches(this.search);
      if (item === this.current?.item) before = total + countBelow(starts, this.current.start);
      total += starts.length;
    }
    return { total, before };
  }
}
