// The events of one run, a page at a time, with their search.
import { button, fill, h, props, searchBox, update } from "./dom.js";
import { Finder } from "./finder.js";
import { plural } from "./format.js";
import { adjust, here } from "./place.js";
import { Story } from "./story.js";
import { pager } from "./table.js";

const EVENTS_A_PAGE = 150;

export class Reader {
  story = new Story();
  /** The item with the student's changes, once the run has ended. */
  changes = null;
  #finder = new Finder(() => (this.changes ? [this.changes, ...this.story.items] : this.story.items));
  #page = 0;
  /** The item that the address points at. */
  #pointed = null;

  #above = h("");
  #list = h(".events");
  #onward = h(".onward");
  #found = h(".found");
  #turner = h(".turner");
  foot = h("p.aside");
  scroller = h(".reading", props({ tabIndex: 0 }), this.#above, this.#list, this.#onward, this.foot);
  box = searchBox(
    "Search this transcript",
    this.scroller,
    (find) => adjust({ find }),
    (by) => this.stepMatch(by),
  );
  toolbar = h(
    ".toolbar",
    this.box,
    this.#found,
    this.#turner,
    button("End", () => this.toEnd()),
  );

  /** Start again, as a retry has replaced the events. */
  clear() {
    this.story = new Story();
    this.#finder.current = null;
  }

  /** Show what the address asks for, as far as the events have come. */
  draw() {
    const { find = "", event } = here();
    if (this.box.value !== find) this.box.value = find;
    if (this.#finder.search.text !== find) this.#finder.lookFor(find);
    const pointed = this.story.itemOfEvent[event] ?? null;
    const hasMoved = pointed && pointed !== this.#pointed;
    this.#pointed = pointed;
    if (find && !this.#finder.current) this.stepMatch(1);
    else this.#drawPage();
    if (hasMoved) this.#bringIntoView(pointed, ".pointed");
  }

  stepMatch(by) {
    this.#finder.step(by);
    if (this.#finder.current) this.#bringIntoView(this.#finder.current.item, "mark.current");
    else this.#drawPage();
  }

  toEnd() {
    this.#turnTo(Infinity);
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    return this.#page === this.#lastPage() && scrollHeight - scrollTop - clientHeight < 40;
  }

  #lastPage() {
    return Math.max(0, Math.ceil(this.story.items.length / EVENTS_A_PAGE) - 1);
  }

  #turnTo(page) {
    this.#page = page;
    this.#drawPage();
    this.scroller.scrollTop = 0;
  }

  #bringIntoView(item, selector) {
    this.#page = Math.floor(Math.max(0, this.story.items.indexOf(item)) / EVENTS_A_PAGE);
    this.#drawPage();
    const target = this.scroller.querySelector(selector);
    target?.scrollIntoView({ block: target.offsetHeight < this.scroller.clientHeight ? "center" : "start" });
  }

  #drawPage() {
    const { items } = this.story;
    const page = (this.#page = Math.min(this.#page, this.#lastPage()));
    this.#place(this.#above, this.changes ? [this.changes] : []);
    this.#place(this.#list, items.slice(page * EVENTS_A_PAGE, (page + 1) * EVENTS_A_PAGE));
    const turner = pager(page, EVENTS_A_PAGE, items.length, (to) => this.#turnTo(to));
    update(this.#turner, turner || h("span.quiet", plural(items.length, "event")));
    update(this.#onward, page < this.#lastPage() && button("Next page", () => this.#turnTo(page + 1)));
    update(this.#found, this.#finder.search.text && this.#matchControls());
  }

  // Nodes that are there already stay, so that a live run keeps the reader's selection.
  #place(container, items) {
    const nodes = items.map((item) => this.#finder.draw(item));
    nodes.forEach((node, index) => node.classList.toggle("pointed", items[index] === this.#pointed));
    const isContinued = [...container.children].every((child, index) => child === nodes[index]);
    if (isContinued) container.append(...nodes.slice(container.children.length));
    else fill(container, nodes);
  }

  #matchControls() {
    const disabled = !this.#finder.current;
    return [
      h("span.quiet", props({ ariaLive: "polite" }), this.#finder.describe()),
      button("‹", () => this.stepMatch(-1), { title: "Previous match (N)", ariaLabel: "Previous match", disabled }),
      button("›", () => this.stepMatch(1), { title: "Next match (n)", ariaLabel: "Next match", disabled }),
    ];
  }
}
