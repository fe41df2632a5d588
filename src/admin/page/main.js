// Asks for the secret, then keeps the view that the address names current.

import { currentView, incidentAddress, isList, listAddress } from "./address.js";
import { Declined, Refused, secret, status } from "./api.js";
import { onOrder, tell } from "./confirm.js";
import { byId, clear, focusTitle, setText } from "./dom.js";
import { clearFilters, filteredAddress, offerChoices, showFilters } from "./filters.js";
import { clearIncident, loadIncident } from "./incident.js";
import { clearList, loadList, relist } from "./list.js";
import { loadOrders } from "./orders.js";
import { clearSessions, loadSessions } from "./sessions.js";
import { showStops } from "./stop.js";
import { showProcess } from "./totals.js";

const REFRESH_MS = 2000;
const TYPING_MS = 200;
/** Each list by its path: its title, what the ids of its parts begin with, and what loads it. */
const LISTS = {
  "": { title: "Loops", part: "incidents", load: loadList },
  sessions: { title: "Who is spending", part: "sessions", load: loadSessions },
  orders: { title: "Operators' orders", part: "orders", load: loadOrders },
};

let timer;
// Counts refreshes, so that a slow answer cannot overwrite a later one or reopen a locked page.
let latest = 0;
/** The view on the screen, which follows the address once its answers are there. */
let onScreen = null;
let listScroll = 0;

function setUnlocked(unlocked) {
  byId("unlock").hidden = unlocked;
  for (const id of ["live", "controls", "mode"]) byId(id).hidden = !unlocked;
}

function lock(reason) {
  latest += 1;
  onScreen = null;
  clearTimeout(timer);
  secret.forget();
  byId("confirm").close();
  byId("unreachable").hidden = true;
  setUnlocked(false);
  clearList();
  clearSessions();
  clearFilters();
  clearIncident();
  for (const id of ["stops", "orders"]) clear(byId(id));
  tell("");
  document.title = "loopfuse";
  setText(byId("unlock-error"), reason);
  byId("secret").focus();
}

function showState(state) {
  showStops(state);
  showProcess(state);
  offerChoices("policy", state.policies);
  document.body.classList.toggle("read-only", state.access === "read");
  const halts = new Set(
    state.orders.filter(({ order }) => order === "halt").map((one) => `${one.owner} ${one.target}`),
  );
  byId("in-force").hidden = halts.size === 0;
  setText(byId("in-force"), `${halts.size} halted`);
  byId("store-down").hidden = state.store.up;
  byId("record-down").hidden = state.saved.record;
  byId("unreachable").hidden = true;
  document.title = byId("stops").hasChildNodes() ? "Stopped · loopfuse" : "loopfuse";
  setUnlocked(true);
}

/** Shows `view` through `draw`. Where the proxy has no such view, `draw` is the error that says so. */
function showView(view, draw, state) {
  const isDeclined = draw instanceof Declined;
  const former = onScreen;
  if (former?.query) listScroll = scrollY;
  onScreen = view;
  setText(byId("refusal"), isDeclined ? draw.message : "");
  byId("refused").hidden = !isDeclined;
  byId("list-view").hidden = !view.query;
  for (const [list, { part }] of Object.entries(LISTS)) byId(`${part}-view`).hidden = isDeclined || list !== view.list;
  byId("incident-view").hidden = !view.id;
  if (view.query) {
    showFilters(view);
    setText(byId("list-title"), isList(view.list) ? LISTS[view.list].title : "");
  }
  if (view.list === "") byId("back").href = listAddress(view.query);
  if (isDeclined) clearIncident();
  else draw(state);
  if (!isDeclined && placeOf(former) !== placeOf(view)) arrive(view, former);
  const hasLostFocus = document.activeElement === document.body || !document.activeElement.checkVisibility();
  if (hasLostFocus && JSON.stringify(former) !== JSON.stringify(view)) focusTitle();
}

const placeOf = (view) => JSON.stringify([view?.id, view?.list, view?.query?.after, view?.query?.offset]);

/** Puts the reader where they expect to be in a view or on a page that they have just come to. */
function arrive(view, former) {
  if (view.id) {
    scrollTo(0, 0);
    byId("incident-title").focus();
  } else if (former?.id) {
    scrollTo(0, listScroll);
    const row = [...byId("incidents").querySelectorAll("a")].find((one) => one.hash === incidentAddress(former.id));
    row?.focus({ preventScroll: true });
  } else if (former?.list !== view.list) {
    scrollTo(0, 0);
  } else if (!byId("filters").contains(document.activeElement)) {
    const heading = byId(`${LISTS[view.list].part}-title`);
    heading.scrollIntoView();
    heading.focus();
  }
}

/** Only the proxy's own refusal locks the page. Any other failure may pass, and keeps the secret. */
function showFailure(error) {
  if (error instanceof Refused) return lock(error.message);
  const remark = onScreen ? "What you see may be out of date; trying again." : "Trying again.";
  setText(byId("unreachable"), `${error.message} ${remark}`);
  byId("unreachable").hidden = false;
}

function load(view) {
  if (!view.id && !isList(view.list)) return new Declined("This page has no such view.");
  return (view.id ? loadIncident : LISTS[view.list].load)(view).catch((error) => {
    if (error instanceof Declined) return error;
    throw error;
  });
}

async function refresh() {
  clearTimeout(timer);
  if (secret.get() === null) return;
  const [turn, view] = [++latest, currentView()];
  try {
    // One after the other, so that a wrong secret is presented once, and the stop works even if the view fails.
    const state = await status();
    if (turn === latest) showState(state);
    const draw = await load(view);
    if (turn === latest) showView(view, draw, state);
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
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", ({ target }) => {
  // A choice is a step for the Back button, and a typed letter is not.
  if (target.options) history.pushState(null, "", filteredAddress());
  else history.replaceState(null, "", filteredAddress());
  latest += 1;
  clearTimeout(timer);
  timer = setTimeout(refresh, target.options ? 0 : TYPING_MS);
});
byId("news").addEventListener("click", () => {
  byId("incidents-title").focus({ preventScroll: true });
  relist();
  refresh();
});
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
onOrder(refresh);
history.scrollRestoration = "manual";

if (secret.get() === null) lock("");
else refresh();
