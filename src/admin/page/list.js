// The list of incidents, with its filters and pages. A refresh updates the rows where they are and moves none.

import { currentView, listAddress } from "./address.js";
import * as api from "./api.js";
import { showCharts } from "./chart.js";
import { byId, clear, element, link, name, offer, redraw, setText } from "./dom.js";
import { count } from "./format.js";
import { showOrders } from "./orders.js";
import { createRow } from "./row.js";
import { showTotals } from "./totals.js";

const PAGE_SIZE = 50;
const ORDERS_SHOWN = 10;

const form = byId("filters");

/** The rows on show, by id, and the address and answer that they were listed for. */
let shown = { address: null, rows: new Map() };

/** Makes the next refresh list the incidents anew. */
export function relist() {
  shown.address = null;
}

/** Asks for what the list needs, and gives the function that shows it. */
export async function loadList(query) {
  const { after: _, ...filters } = query;
  const address = listAddress(query);
  const keptIds = shown.address === address ? [...shown.rows.keys()] : [];
  const [page, kept, summary, orders] = await Promise.all([
    api.incidents({ ...query, limit: PAGE_SIZE }),
    keptIds.length > 0 && api.incidents({ id: keptIds }),
    api.summary(filters),
    api.orders({ limit: ORDERS_SHOWN }),
  ]);
  return (state) => {
    if (!kept) showPage(page, query);
    for (const incident of (kept || page).incidents) shown.rows.get(incident.id)?.update(incident);
    showNews(page);
    offer(form.elements.owner, summary.known.owners);
    offer(form.elements.detector, summary.known.detectors);
    offer(form.elements.policy, state.policies);
    showTotals(summary);
    showCharts(summary, filters);
    showOrders(state.orders, orders);
  };
}

function showPage({ incidents, total, offset, next, previous }, query) {
  const rows = new Map(incidents.map(({ id }) => [id, createRow(id)]));
  shown = { address: listAddress(query), rows };
  byId("incidents").replaceChildren(...[...rows.values()].map((row) => row.node));

  const [isEmpty, isFiltered] = [rows.size === 0, Object.keys(query).length > 0];
  byId("table").hidden = isEmpty;
  byId("no-incidents").hidden = !isEmpty || isFiltered;
  byId("no-matches").hidden = !isEmpty || !isFiltered;
  setText(byId("shown"), isEmpty ? "" : `${count(offset + 1)} to ${count(offset + rows.size)} of ${count(total)}`);

  const pageLink = (text, after) =>
    Object.assign(link(listAddress({ ...query, after }), text), { className: "button" });
  redraw(byId("pages"), [query, offset > 0, previous, next], () => [
    previous && pageLink("Newest", null),
    offset > 0 && pageLink("← Newer", previous),
    next && pageLink("Older →", next),
  ]);
}

/** Offers the incidents that a fresh list would have and the rows on show lack. */
function showNews({ incidents, offset }) {
  const unseen = offset === 0 ? incidents.filter(({ id }) => !shown.rows.has(id)).length : 0;
  byId("news").hidden = unseen === 0;
  setText(byId("news"), `Show ${unseen}${unseen === PAGE_SIZE ? "+" : ""} new`);
}

/** Sets the form from the address. A filter that has no field becomes a chip, by which it can be taken off. */
export function showFilters(query) {
  for (const field of form.elements) {
    const value = query[field.name] ?? "";
    if (field.options) offer(field, [value]);
    if (field.value.trim() !== value) field.value = value;
  }
  const others = Object.entries(query).filter(([key]) => key !== "after" && !form.elements.namedItem(key));
  redraw(byId("chips"), query, () =>
    others.map(([key, value]) =>
      element(
        "a",
        { className: "button", href: listAddress({ ...query, [key]: "", after: "" }), title: "Remove this filter" },
        `${key}: `,
        name(value),
        " ×",
      ),
    ),
  );
}

/** The address of the list under the form's filters, from its first page. */
export function filteredAddress() {
  const chosen = [...new FormData(form)].map(([key, value]) => [key, value.trim()]);
  return listAddress({ ...currentView().query, ...Object.fromEntries(chosen), after: "" });
}

/** Takes off the page everything that came from the proxy. */
export function clearList() {
  shown = { address: null, rows: new Map() };
  byId("incidents").replaceChildren();
  for (const id of ["totals", "chart", "owners", "orders"]) clear(byId(id));
  for (const field of ["owner", "detector", "policy"]) form.elements[field].length = 1;
}
