// Shows what the address names. Each pane is rebuilt only when its subject changes.
import { showBatch } from "./batch.js";
import { showBatches } from "./batches.js";
import { byId, fill, h, props, visible } from "./dom.js";
import { adjust, here, linkTo, linkToRun } from "./place.js";
import { ask, live } from "./source.js";
import { showRun } from "./transcript.js";

class Pane {
  open(subject, show) {
    if (subject === this.subject) return this.view?.draw();
    this.ending?.abort();
    this.subject = subject;
    this.ending = new AbortController();
    fill(byId("notice"));
    this.view = show(this.ending.signal);
  }
}

const [left, right] = [new Pane(), new Pane()];
const stepBy = (by) => left.view?.step?.(by);

function route() {
  const { batch = "", run, file } = here();
  const reading = Boolean(batch && run);
  document.title = visible([run, batch, "Chalk"].filter(Boolean).join(" · "));
  fill(
    byId("trail"),
    h("a", props({ href: "#all=1" }), "Batches"),
    batch && h("a", props({ href: linkTo({ batch }) }), batch),
    !live && h("span.quiet", "saved copy"),
  );
  byId("run").hidden = !reading;
  left.open(batch, (signal) => (batch ? showBatch(byId("main"), batch, signal) : showBatches(byId("main"), signal)));
  right.open(JSON.stringify([batch, run, file]), (signal) =>
    reading ? showRun(byId("run"), { batch, run, file }, stepBy, signal) : void fill(byId("run")),
  );
}

addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") stepBy(event.key === "j" ? 1 : -1);
  if (event.key === "Escape") location.hash = linkToRun(null);
});

// Whoever has just made some runs wants to see those.
const [newest] = location.hash ? [] : await ask("batches").catch(() => []);
if (newest) adjust({ batch: newest.id });
else route();
