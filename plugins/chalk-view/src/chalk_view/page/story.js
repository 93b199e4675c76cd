// A run's events as items, each of which can be searched and drawn.
import { patch } from "./dom.js";
import { outlineEvent } from "./events.js";
import { Marks, NO_MARKS } from "./marks.js";
import { textOf } from "./outline.js";
import { isRecord } from "./text.js";

export const LAST_TRY = "events.jsonl";

export class Item {
  #makeOutline;
  #outline;
  #text;
  #found;
  #node;
  #drawnFor;

  constructor(makeOutline) {
    this.#makeOutline = makeOutline;
  }

  /** Forget all that came from the outline, which is now another. */
  renew() {
    this.#outline = this.#text = this.#found = this.#drawnFor = undefined;
  }

  /** Most items are never drawn, so they keep only their text. */
  get text() {
    return (this.#text ??= textOf(this.#outline ?? this.#makeOutline()));
  }

  matches(search) {
    if (!search.length) return [];
    if (this.#found?.search !== search) this.#found = { search, starts: search.startsIn(this.text) };
    return this.#found.starts;
  }

  /** The item's node, with the matches of `search` marked, and the one that starts at `current` unfolded. */
  draw(search, current) {
    const starts = this.matches(search);
    const purpose = starts.length ? `${current} ${search.text}` : "";
    if (purpose === this.#drawnFor) return this.#node;
    this.#drawnFor = purpose;
    this.#outline ??= this.#makeOutline();
    let marks = NO_MARKS;
    if (starts.length) {
      textOf(this.#outline); // tells each part its offset
      this.#outline.reveal(current);
      marks = new Marks(starts, search.length, current);
    }
    const fresh = this.#outline.draw(marks);
    this.#node = this.#node ? patch(this.#node, fresh) : fresh;
    return this.#node;
  }
}

function parseEvent(line) {
  try {
    const event = JSON.parse(line);
    if (isRecord(event)) return event;
  } catch {}
  return { type: "Damaged line", text: line };
}

// The heading has all that is in `run_start`, and a reply that only calls tools has no words.
const saysNothing = (event) =>
  event.type === "run_start" || (event.role === "assistant" && !event.text && !event.reasoning);

export class Story {
  /** One for each event, but a tool call shares one with its result. */
  items = [];
  /** The item that shows each event, by the event's place in the file. */
  itemOfEvent = [];
  #calls = new Map();

  add(lines) {
    for (const line of lines.split("\n")) {
      if (line.trim()) this.itemOfEvent.push(this.#addEvent(parseEvent(line)));
    }
  }

  #addEvent(event) {
    this.started ??= event.time;
    this.latest = event.time ?? this.latest;
    if (saysNothing(event)) return null;
    const call = event.type === "tool_result" && this.#calls.get(event.id);
    if (call) {
      this.#calls.delete(event.id);
      call.result = event;
      call.item.renew();
      return call.item;
    }
    const entry = { event, result: null, item: new Item(() => outlineEvent(entry, this.started)) };
    if (event.type === "tool_call") this.#calls.set(event.id, entry);
    this.items.push(entry.item);
    return entry.item;
  }
}
