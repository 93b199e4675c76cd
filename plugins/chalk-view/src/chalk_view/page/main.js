// Shows what the address names. Each pane is rebuilt only when its subject changes.
import { showBatch } from "./batch.js";
import { showBatches } from "./batches.js";
import { byId, fill, h, props, update, visible } from "./dom.js";
import { adjust, closeRun, here, linkTo } from "./place.js";
import { Slot, ask, live } from "./source.js";
import { showRun } from "./transcript.js";

const leftPane = new Slot();
const rightPane = new Slot();
const stepBy = (by) => leftPane.content?.step?.(by);

function route() {
  const { batch = "", run, file } = here();
  const isReading = Boolean(batch && run);
  document.title = visible([run, batch, "Chalk"].filter(Boolean).join(" · "));
  update(
    byId("trail"),
    h("a", props({ href: "#all=1" }), "Batches"),
    batch && h("a", props({ href: linkTo({ batch }) }), batch),
    !live && h("span.quiet", "saved copy"),
  );
  byId("run").hidden = !isReading;
  const left = leftPane.open(batch, (signal) =>
    batch ? showBatch(byId("main"), batch, signal) : showBatches(byId("main"), signal),
  );
  const right = rightPane.open(JSON.stringify([batch, run, file]), (signal) => {
    fill(byId("run"));
    return isReading ? showRun(byId("run"), { batch, run, file }, stepBy, signal) : null;
  });
  left.draw();
  right?.draw();
}

function goToSearchBox() {
  const box = (rightPane.content ?? leftPane.content)?.box;
  box?.focus();
  box?.select();
}

const KEYS = new Map([
  ["j", () => stepBy(1)],
  ["k", () => stepBy(-1)],
  ["/", goToSearchBox],
  ["n", () => rightPane.content?.stepMatch(1)],
  ["N", () => rightPane.content?.stepMatch(-1)],
  ["Escape", () => rightPane.content && closeRun()],
]);

addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});

adjust(location.hash ? {} : await ask("start").catch(() => ({})));
