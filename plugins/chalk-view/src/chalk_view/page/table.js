// A sorted table, and a pager. A column is { name, label, value, cell?, kind? }.
import { button, h, props } from "./dom.js";
import { count } from "./format.js";
import { here, refine } from "./place.js";

const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** A column that shows and sorts by one field. */
export const column = (name, label, write, kind = "number") => ({
  name,
  label,
  kind,
  value: (row) => row[name],
  cell: (row) => write(row[name]),
});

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

/** The first column links to `link(row)`, and so does a click on the row. */
export function table(rows, columns, link, isCurrent) {
  const line = (row) => {
    const href = link(row);
    const cells = columns.map(({ value, cell = value, kind = "word" }, index) =>
      h(`td.${kind}`, index ? cell(row) : h("a", props({ href }), cell(row))),
    );
    const onclick = ({ target, currentTarget }) => {
      const hasSelected = !getSelection().isCollapsed && currentTarget.contains(getSelection().focusNode);
      if (!hasSelected && !target.closest("a")) location.hash = href;
    };
    return h(isCurrent(row) ? "tr.current" : "tr", props({ onclick }), cells);
  };
  const heads = h("thead", h("tr", columns.map(columnHead)));
  return h(".scroller", h("table", heads, h("tbody", rows.map(line))));
}

function columnHead({ name, label, kind = "word" }) {
  const { sort } = here();
  let ariaSort = "none";
  if (sort === name) ariaSort = "ascending";
  if (sort === `-${name}`) ariaSort = "descending";
  return h(
    `th.${kind}`,
    props({ ariaSort }),
    button(label, () => refine({ sort: sort === name ? `-${name}` : name })),
  );
}
