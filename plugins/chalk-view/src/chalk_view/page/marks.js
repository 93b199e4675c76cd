// Finding a text in another, and marking where it is. Case does not matter.
import { h, visible } from "./dom.js";

export class Search {
  #pattern;

  constructor(text) {
    this.text = text;
    this.length = visible(text).length;
    this.#pattern = new RegExp(visible(text).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  }

  /** The offset of each match. */
  startsIn(text) {
    const starts = [];
    while (this.length && this.#pattern.test(text)) starts.push(this.#pattern.lastIndex - this.length);
    return starts;
  }
}

/** How many of the ascending `numbers` are less than `limit`. */
export function countBelow(numbers, limit) {
  let low = 0;
  let high = numbers.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The matches in one outline's text. `current` is the start of the one that the reader is at. */
export class Marks {
  constructor(starts, length, current) {
    Object.assign(this, { starts, length, current });
  }

  /** The nodes of a piece of the text, which starts at `offset`. A match may begin before it, or end after it. */
  draw(piece, offset) {
    const first = countBelow(this.starts, offset - this.length + 1);
    const last = countBelow(this.starts, offset + piece.length);
    const nodes = [];
    let done = 0;
    for (const start of this.starts.slice(first, last)) {
      const from = Math.max(0, start - offset);
      const to = start - offset + this.length;
      nodes.push(piece.slice(done, from), h(start === this.current ? "mark.current" : "mark", piece.slice(from, to)));
      done = to;
    }
    return [nodes, piece.slice(done)];
  }
}

export const NO_MARKS = new Marks([], 0);
