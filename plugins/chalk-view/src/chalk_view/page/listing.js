// Rows, a page at a time. While the reader points at them or has text selected in them, news moves none of them.
//
// A view says what to list:
//   rows       those that pass the filters, each with an `id`
//   all        the rows before the filters, if there are any
//   columns    for a table; or else `draw(rows, link, isCurrent)`
//   place      for rows that open a run, the row's place in the address; or else `link(row)`
//   empty      what to say when there is no row
import { h, props, update } from "./dom.js";
import { adjust, here, isOpen, linkToRun, replaceAddress } from "./place.js";
import { pager, sorted, table } from "./table.js";

const ROWS = 100;

export class Listing {
  element = h(".listing", props({ tabIndex: -1 }));
  #above;
  #view;
  #page = 0;
  /** What the address was at the last drawing: all of it, and the part that chooses and orders the rows. */
  #address;
  #choice;
  #hasFoundCurrent = false;

  /** `above` are the elements whose growth would push the rows down. `redraw` must call `show`. */
  constructor(above, redraw) {
    this.#above = above;
    this.element.onpointerleave = redraw;
  }

  /** Call this before the elements above are redrawn. */
  pinWhatIsAbove() {
    const isPinned = this.#isHeld() && location.hash === this.#address;
    for (const each of this.#above) {
      each.style.height = isPinned ? `${each.getBoundingClientRect().height}px` : "";
      each.classList.toggle("pinned", isPinned);
    }
  }

  show(news) {
    const choice = linkToRun({ page: null, find: null });
    const view = { ...news, rows: sorted(news.rows, news.columns ?? []) };
    this.#view = this.#isHeld() && choice === this.#choice ? this.#inOldPlaces(view) : view;
    this.#choice = choice;
    this.#address = location.hash;
    this.#draw();
    if (!this.#hasFoundCurrent) this.#findCurrent();
  }

  /** Open the run of the next row, or with -1 of the previous. With none open, start on the page that is shown. */
  step(by) {
    const { rows = [], place } = this.#view ?? {};
    if (!place) return;
    const current = this.#indexOfCurrent();
    let index = current < 0 ? this.#page * ROWS : current + by;
    while (rows[index] && !place(rows[index])) index += by;
    if (!rows[index]) return;
    replaceAddress(linkToRun({ ...place(rows[index]), page: Math.floor(index / ROWS) }));
    this.#scrollToCurrent();
  }

  #isHeld() {
    const selected = getSelection();
    const hasSelection = !selected.isCollapsed && selected.containsNode(this.element, true);
    return Boolean(this.#view?.rows.length) && (hasSelection || this.element.matches(":hover"));
  }

  /** The rows that were listed keep their places, with their newest values. New ones come after them. */
  #inOldPlaces(view) {
    const { rows, columns } = this.#view;
    const newest = new Map((view.all ?? view.rows).map((row) => [row.id, row]));
    const listed = new Set(rows.map((row) => row.id));
    const added = view.rows.filter((row) => !listed.has(row.id));
    return { ...view, columns, rows: [...rows.map((row) => newest.get(row.id) ?? row), ...added] };
  }

  #indexOfCurrent() {
    const { rows, place } = this.#view;
    const address = here();
    return place && address.run ? rows.findIndex((row) => isOpen(place(row), address)) : -1;
  }

  /** After a reload, or on following a link, the open run's row may be on any page. */
  #findCurrent() {
    const index = this.#indexOfCurrent();
    this.#hasFoundCurrent = index >= 0 || !here().run;
    if (index < 0) return;
    const page = Math.floor(index / ROWS);
    if (page !== this.#page) adjust({ page });
    this.#scrollToCurrent();
  }

  #scrollToCurrent() {
    this.element.querySelector(".current")?.scrollIntoView({ block: "nearest" });
  }

  #draw() {
    const { rows, columns, place, empty = "Nothing matches." } = this.#view;
    const address = here();
    const lastPage = Math.ceil(rows.length / ROWS) - 1;
    this.#page = Math.max(0, Math.min(Number.parseInt(address.page) || 0, lastPage));
    if (!rows.length) return update(this.element, h("p.empty", empty));
    const shown = rows.slice(this.#page * ROWS, (this.#page + 1) * ROWS);
    const link = this.#view.link ?? ((row) => linkToRun(place(row)));
    const isCurrent = (row) => isOpen(place?.(row), address);
    update(
      this.element,
      columns ? table(shown, columns, link, isCurrent) : this.#view.draw(shown, link, isCurrent),
      pager(this.#page, ROWS, rows.length, (page) => adjust({ page })),
    );
  }
}
