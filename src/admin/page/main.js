// Asks for the secret, then keeps the page current.

import { incidents, Refused, secret, status } from "./api.js";
import { byId, setText } from "./dom.js";
import { incidentQuery, showIncidents } from "./incidents.js";
import { showStops } from "./stop.js";
import { showTotals } from "./totals.js";

const REFRESH_MS = 2000;

let timer;
// Counts refreshes, so that a slow answer cannot overwrite a later one or reopen a locked page.
let latest = 0;

function setUnlocked(unlocked) {
  byId("unlock").hidden = unlocked;
  for (const id of ["live", "controls", "mode"]) byId(id).hidden = !unlocked;
}

function lock(reason) {
  latest += 1;
  clearTimeout(timer);
  secret.forget();
  byId("confirm").close();
  setUnlocked(false);
  showIncidents([], []);
  document.title = "loopfuse";
  setText(byId("unlock-error"), reason);
  byId("secret").focus();
}

function show(state, list) {
  showTotals(state);
  showStops(state);
  showIncidents(list, state.policies);
  byId("store-down").hidden = state.store.up;
  byId("unreachable").hidden = true;
  document.title = byId("stops").hasChildNodes() ? "Stopped · loopfuse" : "loopfuse";
  setUnlocked(true);
}

function showFailure(error) {
  if (error instanceof Refused || byId("live").hidden) {
    lock(error.message);
  } else {
    setText(byId("unreachable"), `${error.message} What you see may be out of date; trying again.`);
    byId("unreachable").hidden = false;
  }
}

async function refresh() {
  clearTimeout(timer);
  if (secret.get() === null) return;
  const turn = ++latest;
  try {
    const answers = await Promise.all([status(), incidents(incidentQuery())]);
    if (turn === latest) show(...answers);
  } catch (error) {
    if (turn === latest) showFailure(error);
  }
  if (turn === latest && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  secret.set(byId("secret").value.trim());
  byId("secret").value = "";
  setText(byId("unlock-error"), "");
  refresh();
});
byId("lock").addEventListener("click", () => lock(""));
byId("filters").addEventListener("input", refresh);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
// The fields are cleared only after this event.
byId("filters").addEventListener("reset", () => setTimeout(refresh));
document.addEventListener("acted", refresh);
document.addEventListener("visibilitychange", refresh);

if (secret.get() === null) lock("");
else refresh();
