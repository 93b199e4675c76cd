// Text of any size and from anyone. Only a part is in the page until the reader, or a search, asks for more.
import { asText, button, h, props, update } from "./dom.js";
import { compact } from "./format.js";
import { NO_MARKS } from "./marks.js";
import { Words, part, unsearched } from "./outline.js";

const ESCAPE_CODE = /(␛\[[0-?]*[ -/]*[@-~])/;
const MARKDOWN_CODE = /(```[^]*?```|`[^`\n]+`)/;
const LINES = 24;
const CHARACTERS = 4000;
const AROUND_A_MATCH = 600;
const MOST_AT_ONCE = 200_000;
const LEAST_HIDDEN = 200;
const MOST_FIELDS = 50;
const DEEPEST = 50;

/** Splits text at a pattern with one group, and calls `draw(piece, its offset, whether it matched)` on each piece. */
export function pieces(text, offset, pattern, draw) {
  return text.split(pattern).map((piece, index) => {
    const nodes = draw(piece, offset, index % 2 === 1);
    offset += piece.length;
    return nodes;
  });
}

/** Escape codes are shown, faintly, and not obeyed. */
export const literal = (text, offset, marks) =>
  pieces(text, offset, ESCAPE_CODE, (piece, at, isCode) => {
    const nodes = marks.draw(piece, at);
    return isCode ? h("span.code", nodes) : nodes;
  });

/** Markdown is left as it was typed, but its code keeps its alignment. */
const markdown = (text, offset, marks) =>
  pieces(text, offset, MARKDOWN_CODE, (piece, at, isCode) => {
    const nodes = literal(piece, at, marks);
    return isCode ? h("code", nodes) : nodes;
  });

/** A text of which some stretches are shown. Each gap between them has a button. */
class Passage extends Words {
  /** The stretches, as { from, to }, in order. */
  #shown;

  constructor(selector, text, style) {
    super(text);
    this.selector = selector;
    this.style = style;
  }

  get #stretches() {
    if (!this.#shown) {
      this.#shown = [];
      this.#show(0, this.text.slice(0, CHARACTERS).split("\n", LINES).join("\n").length + 1);
    }
    return this.#shown;
  }

  /** A place to cut near `index`: the start of a line if one is close, and never inside a character. */
  #cutNear(index) {
    if (index <= 0) return 0;
    if (index > this.text.length - LEAST_HIDDEN) return this.text.length;
    const lineEnd = this.text.slice(index - 1, index + LEAST_HIDDEN).indexOf("\n");
    if (lineEnd >= 0) return index + lineEnd;
    return this.text.codePointAt(index - 1) > 0xffff ? index + 1 : index;
  }

  #show(start, end) {
    const wanted = { from: this.#cutNear(start), to: this.#cutNear(end) };
    const before = this.#stretches.filter(({ to }) => to + LEAST_HIDDEN < wanted.from);
    const after = this.#stretches.filter(({ from }) => from - LEAST_HIDDEN > wanted.to);
    const touching = [wanted, ...this.#stretches.slice(before.length, this.#stretches.length - after.length)];
    const joined = {
      from: Math.min(...touching.map(({ from }) => from)),
      to: Math.max(...touching.map(({ to }) => to)),
    };
    this.#shown = [...before, joined, ...after];
  }

  reveal(offset) {
    if (!super.reveal(offset)) return false;
    const index = offset - this.offset;
    this.#show(index - AROUND_A_MATCH, index + AROUND_A_MATCH);
    return true;
  }

  draw(marks = NO_MARKS) {
    return h(`${this.selector}.passage`, this.#drawStretches(marks));
  }

  #drawStretches(marks) {
    return this.#stretches.map(({ from, to }, index) => {
      const next = this.#stretches[index + 1]?.from ?? this.text.length;
      const showMore = ({ target }) => {
        this.#show(from, Math.min(next, to + MOST_AT_ONCE));
        update(target.closest(".passage"), this.#drawStretches(marks));
      };
      return [
        h(".text", this.style(this.text.slice(from, to), this.offset + from, marks)),
        to < next && h(".more", button(`Show more (${compact(next - to)} characters)`, showMore)),
      ];
    });
  }
}

export const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

const isScalar = (value) => value === null || typeof value !== "object";

/** Any JSON value as indented text. Strings keep their line breaks and quotes, so a traceback reads as printed. */
function readable(value, depth = 0) {
  if (isScalar(value)) return asText(value).replaceAll("\r\n", "\n").replace(/\n$/, "");
  if (depth > DEEPEST) return "…";
  const hanging = (each) => readable(each, depth + 1).replaceAll("\n", "\n  ");
  if (Array.isArray(value)) {
    const isOneLine = value.every((each) => isScalar(each) && typeof each !== "string");
    return isOneLine ? `[${value.map(String).join(", ")}]` : value.map((each) => `- ${hanging(each)}`).join("\n");
  }
  const lines = Object.entries(value).map(([name, each]) => {
    const text = hanging(each);
    const isInline = !text.includes("\n") && (isScalar(each) || /^(\[|\{\})/.test(text));
    return isInline ? `${name}: ${text}` : `${name}:\n  ${text}`;
  });
  return lines.join("\n") || "{}";
}

/** `style(text, offset, marks)` turns each stretch of the text into nodes. */
export const block = (selector, value, style = literal) => new Passage(selector, readable(value), style);

export const prose = (selector, text) => block(selector, text, markdown);

/** Any JSON value: an object as a list of its fields, and anything else as text. */
export function fields(value) {
  if (value == null) return null;
  if (!isRecord(value) || Object.keys(value).length > MOST_FIELDS) return block(".output", value);
  const entries = Object.entries(value).filter(([, each]) => each != null);
  const rows = entries.map(([name, each]) => [part("dt", name.slice(0, 200)), block("dd", each)]);
  return rows.length > 0 && part("dl.fields", rows);
}

const RASTER = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** One MCP content block. SVG is a document and not a picture, so it is never drawn. */
export function content(given) {
  if (given?.type === "text") return block(".output", given.text);
  if (given?.type !== "image") return fields(given);
  const { mimeType, data } = given;
  if (!RASTER.includes(mimeType) || typeof data !== "string") {
    return part("p.aside", "An image that is not shown, of the type ", asText(mimeType).slice(0, 100));
  }
  return unsearched(() => h("img", props({ src: `data:${mimeType};base64,${data}`, alt: "An image from the tool" })));
}
