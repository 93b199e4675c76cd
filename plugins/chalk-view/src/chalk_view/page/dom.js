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
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    element.append(child instanceof Node ? child : visible(asText(child)));
  }
  return element;
}

/** Like `fill`, but it changes only what differs, so the reader keeps the selection and the keyboard's focus. */
export const update = (element, ...children) => patchChildren(element, h("", children));

/** Make `old` like `fresh`, and return whichever of them is then in the page. */
export function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
    return fresh;
  }
  if (old instanceof Element) {
    patchProperties(old, fresh);
    patchChildren(old, fresh);
  } else if (old.data !== fresh.data) {
    old.data = fresh.data;
  }
  return old;
}

function patchProperties(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    // The page's policy forbids setting a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of ["onclick", "onchange", "ontoggle"]) old[name] = fresh[name];
}

function patchChildren(old, fresh) {
  const present = [...old.childNodes];
  const wanted = [...fresh.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  for (const [index, child] of wanted.entries()) {
    if (present[index]) patch(present[index], child);
    else old.append(child);
  }
}

export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));
export const byId = (id) => document.getElementById(id);
export const button = (label, onclick, more) => h("button", props({ type: "button", onclick, ...more }), label);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const fact = (label, value) =>
  value ? h("span", props({ title: value }), label && `${label} `, h("b", value)) : null;
export const percent = (share) => `${Math.max(0, Math.min(1, share)) * 100}%`;

/** Esc keeps the text, and gives the keyboard to `pane`. Enter calls `step(1)`, and with Shift `step(-1)`. */
export function searchBox(placeholder, pane, onchange, step) {
  const box = h("input", props({ type: "search", placeholder, ariaLabel: placeholder, spellcheck: false }));
  box.oninput = () => onchange(box.value);
  box.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") {
      event.preventDefault();
      pane.focus({ preventScroll: true });
    }
  };
  return box;
}
