// What the page shows is in its address, after the "#", so that it can be sent to someone and works under any prefix.

/** Each list by its path, with the filters that it takes besides those that all take. */
const LISTS = {
  "": ["status", "mode", "detector", "policy", "marked"],
  sessions: ["sort"],
  orders: ["policy"],
};
const SHARED_FILTERS = ["search", "since", "owner", "session"];

/** The view that the address names: `{ id }` for an incident, else `{ list, query }` with a list's filters and page. */
export function currentView() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const id = path.match(/^incidents\/(.+)$/)?.[1];
  if (id) return { id };
  return { list: path, query: Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value)) };
}

export const isList = (list) => Object.hasOwn(LISTS, list);

export const takesFilter = (list, filter) => SHARED_FILTERS.includes(filter) || LISTS[list]?.includes(filter);

export const incidentAddress = (id) => `#/incidents/${id}`;

/** The address of a list, by default that of incidents, under `query`. Empty values are left out. */
export function listAddress(query, list = "") {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `#/${list}?${text}` : `#/${list}`;
}
