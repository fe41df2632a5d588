// The list of incidents. A refresh updates its rows where they are, and moves none but to drop what no longer matches.

import { listAddress } from "./address.js";
import * as api from "./api.js";
import { showCharts } from "./chart.js";
import { byId, clear, focusTitle, redraw, setText } from "./dom.js";
import { filtersOf, offerChoices, PAGE_SIZE, pageLink, range } from "./filters.js";
import { createRow } from "./row.js";
import { showTotals } from "./totals.js";

/** The rows on show, by id, and the address and place that they were listed for. */
let shown = { address: null, rows: new Map() };

/** Makes the next refresh list the incidents anew. */
export function relist() {
  shown.address = null;
}

/** Asks for what the list needs, and gives the function that shows it. */
export async function loadList({ query }) {
  const filters = filtersOf(query);
  const keptIds = shown.address === listAddress(query) ? [...shown.rows.keys()] : [];
  const [page, kept, summary] = await Promise.all([
    api.incidents({ ...query, limit: PAGE_SIZE }),
    keptIds.length > 0 && api.incidents({ ...filters, id: keptIds }),
    api.summary(filters),
  ]);
  return () => {
    const isKept = kept && kept.total > 0;
    if (isKept) dropAllBut(kept.incidents);
    else showPage(page, query);
    for (const incident of (isKept ? kept : page).incidents) shown.rows.get(incident.id)?.update(incident);
    setText(byId("shown"), range(shown.offset, shown.rows.size, page.total));
    showNews(page);
    offerChoices("owner", summary.known.owners);
    offerChoices("detector", summary.known.detectors);
    showTotals(summary);
    showCharts(summary, filters);
  };
}

function dropAllBut(incidents) {
  const matching = new Set(incidents.map(({ id }) => id));
  for (const [id, { node }] of shown.rows) {
    if (matching.has(id)) continue;
    if (node.contains(document.activeElement)) focusTitle();
    node.remove();
    shown.rows.delete(id);
  }
}

function showPage({ incidents, offset, next, previous }, query) {
  const rows = new Map(incidents.map(({ id }) => [id, createRow(id)]));
  shown = { address: listAddress(query), rows, offset };
  byId("incidents").replaceChildren(...[...rows.values()].map((row) => row.node));

  const [isEmpty, isFiltered] = [rows.size === 0, Object.keys(query).length > 0];
  byId("table").hidden = isEmpty;
  byId("no-incidents").hidden = !isEmpty || isFiltered;
  byId("no-matches").hidden = !isEmpty || !isFiltered;

  const to = (after, text) => pageLink(listAddress({ ...query, after }), text);
  redraw(byId("pages"), [query, offset > 0, previous, next], () => [
    previous && to(null, "Newest"),
    offset > 0 && to(previous, "← Newer"),
    next && to(next, "Older →"),
  ]);
}

/** Offers the incidents that a fresh list would have and the rows on show lack. */
function showNews({ incidents, offset }) {
  const unseen = offset === 0 ? incidents.filter(({ id }) => !shown.rows.has(id)).length : 0;
  byId("news").hidden = unseen === 0;
  setText(byId("news"), `Show ${unseen}${unseen === PAGE_SIZE ? "+" : ""} new`);
}

/** Takes off the page everything that came from the proxy. */
export function clearList() {
  shown = { address: null, rows: new Map() };
  byId("incidents").replaceChildren();
  for (const id of ["totals", "chart", "owners"]) clear(byId(id));
}
