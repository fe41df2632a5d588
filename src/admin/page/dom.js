// Building and updating elements. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

/** An element with these properties and children. Children that are null, false or empty are left out. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** A name that a client chose, isolated so that right-to-left marks in it cannot reorder its neighbours. */
export const name = (text) => element("bdi", { className: "name" }, text);

/** A finding's sentence, in which names stand between backticks. */
export const sentence = (text) =>
  element("span", {}, ...text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? name(part) : part)));

/** Sets text only if it differs, so that a refresh neither drops a selection nor makes a screen reader repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** A button, which a secret that can only read hides. `redraw` gives the focus back to the one with the same `key`. */
export function orderButton(key, text, onclick, className = "") {
  return keyed(key, element("button", { type: "button", onclick, className: `order ${className}` }, text));
}

export const link = (href, ...children) => keyed(href, element("a", { href }, ...children));

function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

/** Gives the focus to the title of the view, for when what had it is gone. */
export function focusTitle() {
  [...document.querySelectorAll(".title")].find((title) => title.checkVisibility())?.focus({ preventScroll: true });
}

const drawn = new WeakMap();

/**
 * Replaces the children of `node` with those that `build` returns, unless they were drawn from equal `data`. If the
 * focus was among them, it goes to the child with the same key.
 */
export function redraw(node, data, build) {
  const state = JSON.stringify(data);
  if (drawn.get(node) === state) return;
  drawn.set(node, state);
  const focused = node !== document.activeElement && node.contains(document.activeElement) && document.activeElement;
  const { scrollTop } = node;
  node.replaceChildren(...build().filter(Boolean));
  node.scrollTop = scrollTop;
  if (focused) refocus(focused);
}

/** Focuses `former`, or what has taken its place. */
export function refocus(former) {
  const successors = [...document.querySelectorAll("[data-key]")].filter(
    (node) => node.dataset.key === former.dataset.key,
  );
  const target = [former, ...successors].find((node) => node !== document.body && node.checkVisibility());
  if (target) target.focus({ preventScroll: true });
  else focusTitle();
}

export const clear = (node) => redraw(node, null, () => []);

/** Adds to a select the values that it lacks. None is taken away, so that a choice outlives a refresh. */
export function offer(select, values) {
  const offered = new Set([...select.options].map((option) => option.value));
  for (const value of values.filter((value) => !offered.has(value))) select.add(new Option(value, value));
}

/** A card with one figure, for a description list. */
export function tile(kind, label, figure, ...remark) {
  return element(
    "div",
    { className: `card tile ${kind}` },
    element("dt", {}, label),
    element("dd", { className: "figure" }, figure),
    element("dd", { className: "muted" }, ...remark),
  );
}

/** Two lines of a row, each cut to one, so that no change to them changes the row's height. */
export function cell(className, first, second) {
  const lines = [element("p", {}, ...first), element("p", { className: "muted" }, ...second)];
  return element("div", { className: `cell ${className}` }, ...lines);
}
