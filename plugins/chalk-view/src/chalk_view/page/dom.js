// The only way that anything enters the page. A string becomes a text node, and never markup.

// Characters that would steer a terminal, or hide or reorder the text around them.
const STEERING = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;

export function visible(text) {
  return text.replace(STEERING, (character) => {
    const code = character.codePointAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : `\\u{${code.toString(16)}}`;
  });
}

/** `h("a.quiet", props({ href }), "text")`. Properties are optional; null and false children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  // Stored data is often a child, so only what `props` has marked may set properties.
  if (children[0] instanceof Props) {
    const { style, ...rest } = children.shift();
    Object.assign(element, rest);
    Object.assign(element.style, style);
  }
  return fill(element, ...children);
}

class Props {}
export const props = (values) => Object.assign(new Props(), values);

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false);
  const focused = element.querySelector("a:focus, button:focus");
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : visible(asText(child)))));
  // A redrawn control keeps the keyboard's focus.
  const nameOf = (control) => control.ariaLabel ?? control.textContent;
  const twin =
    focused && [...element.querySelectorAll(focused.tagName)].find((each) => nameOf(each) === nameOf(focused));
  if (twin) twin.focus({ preventScroll: true });
  return element;
}

export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));
export const byId = (id) => document.getElementById(id);
export const button = (label, onclick, more) => h("button", props({ type: "button", onclick, ...more }), label);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const fact = (label, value) =>
  value ? h("span", props({ title: value }), label && `${label} `, h("b", value)) : null;
export const percent = (share) => `${Math.max(0, Math.min(1, share)) * 100}%`;

export function searchBox(placeholder, value, onchange) {
  const box = h("input", props({ type: "search", placeholder, ariaLabel: placeholder, value, spellcheck: false }));
  box.oninput = () => onchange(box.value);
  return box;
}
