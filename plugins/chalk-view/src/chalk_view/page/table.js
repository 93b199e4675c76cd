// A sorted table, a page at a time. A column is { name, label, value, cell?, kind? }.
import { button, h, props } from "./dom.js";
import { count } from "./format.js";
import { adjust, here } from "./place.js";

export const ROWS = 100;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** The rows in the order that the address asks for. Those with no value come last, either way. */
export function sorted(rows, columns) {
  const { sort = "" } = here();
  const column = columns.find(({ name }) => name === sort.replace(/^-/, ""));
  if (!column) return rows;
  const sign = sort.startsWith("-") ? -1 : 1;
  const keyed = rows
    .map((row) => [column.value(row), row])
    .sort(([a], [b]) => {
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "number" ? a - b : naturally(a, b));
    });
  return keyed.map(([, row]) => row);
}

export function pager(page, size, total, turnTo) {
  const last = Math.ceil(total / size) - 1;
  const turn = (label, name, to) =>
    button(label, () => turnTo(to), { ariaLabel: `${name} page`, disabled: to === page || to < 0 || to > last });
  return (
    last > 0 &&
    h(
      ".pager",
      h("span", `${count(page * size + 1)}–${count(Math.min(total, (page + 1) * size))} of ${count(total)}`),
      turn("«", "First", 0),
      turn("‹", "Previous", page - 1),
      turn("›", "Next", page + 1),
      turn("»", "Last", last),
    )
  );
}

/** The rows of the page that the address names, and its pager. */
export function paged(rows) {
  const page = Math.max(0, Math.min(Number.parseInt(here().page) || 0, Math.ceil(rows.length / ROWS) - 1));
  return [rows.slice(page * ROWS, (page + 1) * ROWS), pager(page, ROWS, rows.length, (to) => adjust({ page: to }))];
}

/** `rows` are sorted already. The first column links to `link(row)`, and so does a click on the row. */
export function table(rows, columns, link, isCurrent = () => false) {
  if (!rows.length) return h("p.empty", "Nothing matches.");
  const [shown, turner] = paged(rows);
  const line = (row) => {
    const href = link(row);
    const cells = columns.map(({ value, cell = value, kind = "word" }, index) =>
      h(`td.${kind}`, index ? cell(row) : h("a", props({ href }), cell(row))),
    );
    const onclick = (event) => event.target.closest("a") || (location.hash = href);
    return h(isCurrent(row) ? "tr.current" : "tr", props({ onclick }), cells);
  };
  const heads = h("thead", h("tr", columns.map(columnHead)));
  return [h(".scroller", h("table", heads, h("tbody", shown.map(line)))), turner];
}

function columnHead({ name, label, kind = "word" }) {
  const { sort } = here();
  const ariaSort = sort === name ? "ascending" : sort === `-${name}` ? "descending" : "none";
  return h(
    `th.${kind}`,
    props({ ariaSort }),
    button(label, () => adjust({ sort: sort === name ? `-${name}` : name })),
  );
}
