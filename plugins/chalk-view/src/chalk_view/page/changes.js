// What the student changed in the sandbox's files. It is asked for when the reader first opens it.
import { diff } from "./diff.js";
import { h, props } from "./dom.js";
import { folded, label, part, unsearched } from "./outline.js";
import { ask } from "./source.js";
import { Item } from "./story.js";

const CHANGES = "The student's changes";

function changedFile({ name, outside, status, size, patch }) {
  const heading = [
    part("code", name),
    outside && label("partial", "outside the working directory"),
    part("span.quiet", `${status}, ${size}`),
  ];
  return patch === null ? part("p.changed", heading) : folded(".changed", heading, () => diff(patch));
}

function changedFiles({ files, notes }) {
  if (!files.length && !notes.length) return part("p.aside", "The student changed no file.");
  return [files.map(changedFile), notes.map((note) => part("p.aside", note))];
}

/** An item like those of the events. `redraw` is called when the changes have come. */
export function changesItem(batch, run, signal, redraw) {
  let changes;

  async function load() {
    changes = await ask("changes", { batch, run }, signal).catch((error) => ({ files: [], notes: [error.message] }));
    item.renew();
    redraw();
  }

  const waiting = () =>
    h("details.changes", props({ ontoggle: load }), h("summary", CHANGES), h("p.aside", "Loading…"));

  const item = new Item(() => {
    if (!changes) return unsearched(waiting);
    const section = folded(".changes", CHANGES, () => changedFiles(changes));
    section.isOpen = true;
    return section;
  });
  return item;
}
