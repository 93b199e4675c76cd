// Edits as diffs.
import { h } from "./dom.js";
import { block, literal, pieces } from "./text.js";

const MOST_CELLS = 1_000_000;

export const isDiff = (text) => /^(diff --git |@@ -\d|\*\*\* Begin Patch)/m.test(text.slice(0, 4000));

const linesOf = (text) => (text ? text.replace(/\n$/, "").split("\n") : []);

/** The lines of both texts, each marked with a space, `-` or `+`. Texts too long to compare are shown in turn. */
export function compare(before, after) {
  const [a, b] = [linesOf(before), linesOf(after)];
  if (a.length * b.length > MOST_CELLS || !a.length || !b.length) {
    return [...a.map((line) => `-${line}`), ...b.map((line) => `+${line}`)].join("\n");
  }
  // common[i][j] is the most lines that a[i:] and b[j:] share, in order.
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const marked = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) {
      marked.push(` ${a[i++]}`);
      j++;
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) {
      marked.push(`-${a[i++]}`);
    } else {
      marked.push(`+${b[j++]}`);
    }
  }
  return marked.join("\n");
}

function kindOfLine(line) {
  if (/^(@@|diff --git |index \w+\.\.|\*\*\* |--- "?a?\/|\+\+\+ "?b?\/)/.test(line)) return "hunk";
  return line[0] === "+" ? "added" : line[0] === "-" ? "removed" : "kept";
}

const diffLines = (text, offset, marks) =>
  pieces(text.replace(/\n$/, ""), offset, /(\n)/, (line, at, isBreak) =>
    isBreak ? null : h(`.${kindOfLine(line)}`, literal(line, at, marks)),
  );

export const diff = (text) => block(".output.diff", text, diffLines);
