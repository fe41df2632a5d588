// The tabs, the filters and the pages that the lists have in common.

import { currentView, listAddress, takesFilter } from "./address.js";
import { byId, clear, element, link, name, offer, redraw, setText } from "./dom.js";
import { count } from "./format.js";

export const PAGE_SIZE = 50;
const PAGING = ["after", "offset"];

const form = byId("filters");

/** The part of `query` that selects, without the part that says which page. */
export const filtersOf = (query) => Object.fromEntries(Object.entries(query).filter(([key]) => !PAGING.includes(key)));

export const offerChoices = (filter, values) => offer(form.elements[filter], values);

/** Sets the tabs and the form from the address. A filter that has no field becomes a chip, which takes it off. */
export function showFilters({ list, query }) {
  const filters = Object.entries(filtersOf(query));
  for (const tab of byId("tabs").children) {
    const carried = filters.filter(([key]) => takesFilter(tab.dataset.list, key));
    tab.href = listAddress(Object.fromEntries(carried), tab.dataset.list);
    tab.ariaCurrent = tab.dataset.list === list ? "page" : null;
  }
  for (const field of form.elements) {
    const value = query[field.name] ?? "";
    field.hidden = !takesFilter(list, field.name);
    if (field.options) offer(field, [value]);
    if (field.value.trim() !== value) field.value = value;
  }
  const others = filters.filter(([key]) => form.elements.namedItem(key)?.hidden !== false);
  redraw(byId("chips"), [list, query], () =>
    others.map(([key, value]) => {
      const href = listAddress({ ...filtersOf(query), [key]: "" }, list);
      return element("a", { className: "button", href, title: "Remove this filter" }, `${key}: `, name(value), " ×");
    }),
  );
}

/** The address of the list under the form's filters, from its first page. */
export function filteredAddress() {
  const { list, query } = currentView();
  const chosen = [...new FormData(form)].map(([key, value]) => [key, value.trim()]);
  return listAddress({ ...filtersOf(query), ...Object.fromEntries(chosen) }, list);
}

/** Which rows a page has, such as: 51 to 100 of 2,000. */
export const range = (offset, rows, total) =>
  rows === 0 ? "" : `${count(offset + 1)} to ${count(offset + rows)} of ${count(total)}`;

export const pageLink = (address, text) => Object.assign(link(address, text), { className: "button" });

/** For a list that is paged by `offset`: says which of its `rows` are shown, and links to the pages beside them. */
export function showPages({ list, query }, rows, { offset, total }) {
  const to = (start, text) => pageLink(listAddress({ ...query, offset: Math.max(start, 0) }, list), text);
  const hasMore = offset + rows < total;
  setText(byId(`${list}-shown`), range(offset, rows, total));
  redraw(byId(`${list}-pages`), [query, hasMore], () => [
    offset > 0 && to(offset - PAGE_SIZE, "← Previous"),
    hasMore && to(offset + PAGE_SIZE, "Next →"),
  ]);
}

/** Takes off the form everything that came from the proxy. */
export function clearFilters() {
  clear(byId("chips"));
  for (const filter of ["owner", "detector", "policy"]) form.elements[filter].length = 1;
}
