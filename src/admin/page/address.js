// What the page shows is in its address, after the "#", so that it can be sent to someone and works under any prefix.

/** The view that the address names: `{ id }` for an incident, else `{ query }` with the list's filters and page. */
export function currentView() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const id = path.match(/^\/incidents\/(.+)$/)?.[1];
  return id ? { id } : { query: Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value)) };
}

export const incidentAddress = (id) => `#/incidents/${id}`;

/** The address of the list under `query`. Empty values are left out. */
export function listAddress(query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `#/?${text}` : "#/";
}
