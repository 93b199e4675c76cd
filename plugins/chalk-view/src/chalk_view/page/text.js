// Text of any size and from anyone. Only a part is in the page until the reader asks for more.
import { asText, button, fill, h, props } from "./dom.js";
import { compact } from "./format.js";

const ESCAPE_CODE = /(\x1b\[[0-?]*[ -/]*[@-~])/;
const LINES = 24;
const CHARACTERS = 4000;
const MOST_AT_ONCE = 200_000;

let sought = null;

/** From now on, mark this text wherever it is drawn. Returns its pattern, or null for no text. */
export const seek = (text) =>
  (sought = text ? new RegExp(`(${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null);

const wrapping = (text, pattern, selector, others = String) =>
  text.split(pattern).map((part, index) => (index % 2 ? h(selector, part) : others(part)));

/** Escape codes are shown, faintly, and not obeyed. */
export const literal = (text) =>
  wrapping(text, ESCAPE_CODE, "span.code", (part) => (sought ? wrapping(part, sought, "mark") : part));

/** The surroundings of the first match in the part of a text that is not shown yet. */
function hiddenMatch(text, shown) {
  const from = Math.max(0, shown - (sought?.source.length ?? 0));
  const found = sought?.exec(text.slice(from));
  const at = found && from + found.index;
  return found && h(".text.excerpt", "… ", literal(text.slice(Math.max(0, at - 120), at + found[0].length + 120)));
}

/** `draw` turns each part of the text into nodes. */
export function block(selector, value, draw = literal) {
  const text = asText(value).replaceAll("\r\n", "\n").replace(/\n$/, "");
  const [body, foot] = [h(".text"), h(".more")];
  let shown = 0;
  const reveal = (size) => {
    const lineEnd = text.lastIndexOf("\n", shown + size);
    let end = shown + size < text.length && lineEnd > shown + size / 2 ? lineEnd + 1 : shown + size;
    if (text.codePointAt(end - 1) > 0xffff) end++; // not between the halves of one character
    body.append(h("", draw(text.slice(shown, end).replace(/\n$/, ""))));
    shown = end;
    const left = text.length - shown;
    fill(
      foot,
      left > 0 && [
        button(`Show more (${compact(left)} characters left)`, () => reveal(MOST_AT_ONCE)),
        hiddenMatch(text, shown),
      ],
    );
  };
  const head = text.slice(0, CHARACTERS).split("\n", LINES).join("\n");
  reveal(text.length - head.length < 200 ? text.length : head.length);
  return h(selector, body, foot);
}

/** Markdown is left as it was typed, but its code keeps its alignment. */
export const prose = (selector, text) =>
  block(selector, text, (part) =>
    part
      .split(/(```[^]*?```|`[^`\n]+`)/)
      .map((piece, index) => (index % 2 ? h("code", literal(piece)) : literal(piece))),
  );

export const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

/** Any JSON value: an object as a list of its fields, and anything else as text. */
export function fields(value) {
  if (value == null) return null;
  if (!isRecord(value) || Object.keys(value).length > 50) return block(".output", value);
  const entries = Object.entries(value).filter(([, each]) => each != null);
  return (
    entries.length > 0 &&
    h(
      "dl.fields",
      entries.map(([name, each]) => [h("dt", name.slice(0, 200)), block("dd", each)]),
    )
  );
}

/** A section that is drawn when it is first opened. */
export function folded(selector, summary, draw) {
  const details = h(`details${selector}`, h("summary", summary));
  details.addEventListener("toggle", () => details.append(h(".unfolded", draw())), { once: true });
  return details;
}

const RASTER = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** One MCP content block. SVG is a document and not a picture, so it is never drawn. */
export function content(part) {
  if (part?.type === "text") return block(".output", part.text);
  if (part?.type !== "image") return fields(part);
  if (!RASTER.includes(part.mimeType) || typeof part.data !== "string") {
    return h("p.aside", "An image that is not shown, of the type ", asText(part.mimeType).slice(0, 100));
  }
  return h("img", props({ src: `data:${part.mimeType};base64,${part.data}`, alt: "An image from the tool" }));
}
