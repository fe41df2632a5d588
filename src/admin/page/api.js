// The admin API, and the secret that opens it.

const SECRET_KEY = "loopfuse.secret";
const TIMEOUT_MS = 10_000;

/** The proxy did not accept the secret. */
export class Refused extends Error {
  message = "That secret was not accepted.";
}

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
async function call(path, options) {
  const request = { ...options, headers: headers(), cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(`api/${path}`, request).catch(() => {
    throw new Error("The proxy cannot be reached.");
  });
  if (response.status === 401) throw new Refused();
  const body = await response.json().catch(() => null);
  if (response.ok && body !== null) return body;
  const cause = body?.error?.message ?? "no explanation";
  throw new Error(`The proxy answered with status ${response.status}: ${cause}.`);
}

const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });

export const status = () => call("status");

export const incidents = async (query) => (await call(`incidents?${query}`)).incidents;

/** Starts or lifts the emergency stop: of one policy, or of all traffic where `policy` is empty. */
export const setStop = (active, policy) => post("emergency-stop", policy ? { active, policy } : { active });

export const halt = (conversation) => post(`conversations/${encodeURIComponent(conversation)}/halt`, {});

export const release = (conversation) => post(`conversations/${encodeURIComponent(conversation)}/release`, {});
