// What the student changed in the sandbox's files. It is asked for when the reader first opens it.
import { diff } from "./diff.js";
import { badge, fill, h } from "./dom.js";
import { ask } from "./source.js";
import { folded } from "./text.js";

function drawChangedFile({ name, outside, status, size, patch }) {
  const heading = [
    h("code", name),
    outside && badge("partial", "outside the working directory"),
    h("span.quiet", `${status}, ${size}`),
  ];
  return patch === null ? h("p.changed", heading) : folded(".changed", heading, () => diff(patch));
}

function drawChanges({ files, notes }) {
  if (!files.length && !notes.length) return h("p.aside", "The student changed no file.");
  return [files.map(drawChangedFile), notes.map((note) => h("p.aside", note))];
}

export function changesSection(batch, run, signal) {
  return folded(".changes", "The student's changes", () => {
    const body = h("", h("p.aside", "Loading…"));
    ask("changes", { batch, run }, signal).then(
      (changes) => fill(body, drawChanges(changes)),
      (error) => fill(body, h("p.aside", error.message)),
    );
    return body;
  });
}
