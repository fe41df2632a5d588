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

const drawn = new WeakMap();

/** Replaces the children of `node` with those that `build` returns, unless they were drawn from equal `data`. */
export function redraw(node, data, build) {
  const state = JSON.stringify(data);
  if (drawn.get(node) === state) return;
  drawn.set(node, state);
  node.replaceChildren(...build().filter(Boolean));
}

/** Adds to a select the values that it lacks. None is taken away, so that a choice outlives a refresh. */
export function offer(select, values) {
  for (const value of values) {
    if (![...select.options].some((option) => option.value === value)) select.add(new Option(value, value));
  }
}
