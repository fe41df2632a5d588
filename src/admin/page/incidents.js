// The list of incidents and its filters.

import { byId, offer, setText } from "./dom.js";
import { createCard } from "./incident.js";

const LIMIT = 50;

let cards = new Map();

const filters = () =>
  [...new FormData(byId("filters"))].map(([key, value]) => [key, value.trim()]).filter(([, value]) => value);

/** The query string that asks for the incidents under the chosen filters. */
export const incidentQuery = () => new URLSearchParams([...filters(), ["limit", LIMIT]]);

/** Makes `nodes` the children of `list`. The one with the focus stays where it is, since a move would blur it. */
function arrange(list, nodes) {
  for (const child of [...list.children]) {
    if (!nodes.includes(child)) child.remove();
  }
  if (nodes.every((node, index) => list.children[index] === node)) return;
  const focused = nodes.findIndex((node) => node.contains(document.activeElement));
  if (focused === -1) {
    list.replaceChildren(...nodes);
  } else {
    nodes[focused].before(...nodes.slice(0, focused));
    nodes[focused].after(...nodes.slice(focused + 1));
  }
}

export function showIncidents(incidents, policies) {
  cards = new Map(incidents.map((incident) => [incident.id, cards.get(incident.id) ?? createCard(incident)]));
  for (const incident of incidents) cards.get(incident.id).update(incident);
  arrange(
    byId("incidents"),
    [...cards.values()].map((card) => card.node),
  );

  const { detector, policy } = byId("filters").elements;
  offer(
    detector,
    incidents.map((incident) => incident.detector),
  );
  offer(policy, policies);

  const none = incidents.length === 0;
  const filtered = filters().length > 0;
  byId("no-incidents").hidden = !none || filtered;
  byId("no-matches").hidden = !none || !filtered;
  byId("key").hidden = none;
  setText(byId("shown"), incidents.length === LIMIT ? `The latest ${LIMIT}` : `${incidents.length} shown`);
}
