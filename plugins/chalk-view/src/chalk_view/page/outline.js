// An outline is a tree of parts that says what an event shows. It can be searched without being drawn, which is far
// quicker, and a search finds just what the page shows. Its parts remember what the reader has unfolded.
//
// Each part has three methods:
//   collect(all)     adds its `Words` to a list, in the order in which they are shown
//   reveal(offset)   unfolds whatever hides that offset of the outline's text, and says whether the part holds it
//   draw(marks)      gives its nodes
import { asText, h, props, update, visible } from "./dom.js";
import { NO_MARKS } from "./marks.js";

export class Words {
  /** Where these words start in the outline's text. `textOf` sets it. */
  offset = 0;

  constructor(text) {
    this.text = visible(text);
  }

  collect(all) {
    all.push(this);
  }

  reveal(offset) {
    return this.offset <= offset && offset < this.offset + this.text.length;
  }

  draw(marks) {
    return marks.draw(this.text, this.offset);
  }
}

class Group {
  parts = [];

  constructor(selector, children) {
    this.selector = selector;
    this.#add(children);
  }

  #add(child) {
    if (Array.isArray(child)) child.forEach((each) => this.#add(each));
    else if (typeof child === "string") this.parts.push(new Words(child));
    else if (child) this.parts.push(child);
  }

  collect(all) {
    for (const each of this.parts) each.collect(all);
  }

  reveal(offset) {
    return this.parts.some((each) => each.reveal(offset));
  }

  draw(marks = NO_MARKS) {
    const nodes = this.parts.map((each) => each.draw(marks));
    return h(this.selector, nodes);
  }
}

class Fold {
  isOpen = false;
  #outlineBody;
  #body;

  constructor(selector, summary, outlineBody) {
    this.selector = selector;
    this.summary = part("summary", summary);
    this.#outlineBody = outlineBody;
  }

  get body() {
    return (this.#body ??= part(".unfolded", this.#outlineBody()));
  }

  collect(all) {
    this.summary.collect(all);
    this.body.collect(all);
  }

  reveal(offset) {
    if (!this.body.reveal(offset)) return this.summary.reveal(offset);
    this.isOpen = true;
    return true;
  }

  draw(marks = NO_MARKS) {
    const inside = () => [this.summary.draw(marks), this.isOpen && this.body.draw(marks)];
    const ontoggle = ({ target }) => {
      this.isOpen = target.open;
      update(target, inside());
    };
    return h(`details${this.selector}`, props({ open: this.isOpen, ontoggle }), inside());
  }
}

/** Like `h`. Its children are strings and parts, and never stored data of another type. */
export const part = (selector, ...children) => new Group(selector, children);

export const label = (tone, text) => part(`span.badge.${tone}`, asText(text));

/** A section that starts shut. `outlineBody` is called when it is first opened or searched. */
export const folded = (selector, summary, outlineBody) => new Fold(selector, summary, outlineBody);

/** A clock or a picture. `draw` gives its node. */
export const unsearched = (draw) => ({ collect() {}, reveal: () => false, draw });

/** All that an outline shows, folded or not. Line breaks keep a match from running from one part into the next. */
export function textOf(outline) {
  const all = [];
  outline.collect(all);
  let offset = 0;
  for (const each of all) {
    each.offset = offset;
    offset += each.text.length + 1;
  }
  return all.map((each) => each.text).join("\n");
}
