// The admin API, and the secret that opens it.

const SECRET_KEY = "loopfuse.secret";
const TIMEOUT_MS = 10_000;

/** The proxy did not accept the secret. */
export class Refused extends Error {
  message = "That secret was not accepted.";
}

/** The proxy understood the request and will not carry it out, so asking again is of no use. */
export class Declined extends Error {}

export const secret = {
  get: () => sessionStorage.getItem(SECRET_KEY),
  set: (value) => sessionStorage.setItem(SECRET_KEY, value),
  forget: () => sessionStorage.removeItem(SECRET_KEY),
};

function headers() {
  try {
    return new Headers({ "X-Admin-Secret": secret.get(), "Content-Type": "application/json" });
  } catch {
    // What cannot be sent in a header cannot be the secret.
    throw new Refused();
  }
}

// Addresses are relative, so that the page also works under a reverse proxy's path prefix.
async function call(path, { signal, ...options } = {}) {
  const signals = [AbortSignal.timeout(TIMEOUT_MS), signal].filter(Boolean);
  const request = { ...options, headers: headers(), cache: "no-store", signal: AbortSignal.any(signals) };
  const response = await fetch(`api/${path}`, request).catch((error) => {
    throw new Error(
      error.name === "TimeoutError" ? "The proxy did not answer in time." : "The proxy cannot be reached.",
    );
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body !== null) return body;
  // A gateway in front may answer 401 too, which says nothing of the secret.
  if (body?.error?.code === "unauthorized") throw new Refused();
  if (body?.error?.message && response.status < 500) throw new Declined(`The proxy says: ${body.error.message}.`);
  throw new Error(`The proxy answered with status ${response.status}.`);
}

export const status = () => call("status");
export const reasons = async () => (await call("reasons")).reasons;
export const incidents = (query) => call(`incidents?${new URLSearchParams(query)}`);
export const incident = (id) => call(`incidents/${encodeURIComponent(id)}`);
export const summary = (query) => call(`summary?${new URLSearchParams(query)}`);
export const orders = (query) => call(`orders?${new URLSearchParams(query)}`);
export const sessions = (query) => call(`sessions?${new URLSearchParams(query)}`);

/** Every order takes the operator's `name` and `reason`, and a `signal` that cancels it. */
const post = (path, { signal, ...body }) => call(path, { method: "POST", body: JSON.stringify(body), signal });

/** Starts or lifts the emergency stop: of one policy, or of all traffic where `policy` is empty. */
export const setStop = (active, policy, order) => post("emergency-stop", { active, policy: policy || null, ...order });
export const halt = (name, order) => post(`conversations/${encodeURIComponent(name)}/halt`, order);
export const release = (name, order) => post(`conversations/${encodeURIComponent(name)}/release`, order);
export const releaseIncident = (id, order) => post(`incidents/${id}/release`, order);
export const mark = (id, halt, order) => post(`incidents/${id}/mark`, { halt, ...order });
