// The dialog that stands before every order.

import { byId, refocus, setText } from "./dom.js";

const NAME_KEY = "loopfuse.operator";
const OUTCOME_MS = 12_000;
const CANCELLED = "Cancelled. If the order had already reached the proxy, it holds, and this page shows it.";
const UNSAVED = "It could not be saved, so a restart may undo it.";

let afterOrder = async () => {};
let outcomeTimer;

/** Names what brings the page up to date after an order. */
export function onOrder(refresh) {
  afterOrder = refresh;
}

export function tell(text) {
  clearTimeout(outcomeTimer);
  setText(byId("outcome"), text);
  outcomeTimer = setTimeout(() => setText(byId("outcome"), ""), OUTCOME_MS);
}

/**
 * Asks, and on a yes calls `send` with the order's name, reason and signal, and the chosen scope. `describe` gives the
 * text for a scope, and `scopes` the choices as pairs of value and label. A failure is shown in the dialog.
 */
export function confirmOrder({ title, describe, verb, done, danger = false, scopes = [], send }) {
  const [dialog, accept, opener] = [byId("confirm"), byId("confirm-accept"), document.activeElement];
  const scope = byId("confirm-scope").querySelector("select");
  const cancellation = new AbortController();
  let state = "asking";

  function setState(next) {
    state = next;
    // A disabled button would drop the focus.
    accept.ariaDisabled = String(state === "sending");
    accept.textContent = state === "sending" ? "Sending…" : verb;
  }

  async function submit(event) {
    event.preventDefault();
    if (state !== "asking") return;
    setState("sending");
    const [name, reason] = [byId("confirm-name").value, byId("confirm-reason").value];
    localStorage.setItem(NAME_KEY, name);
    try {
      const answer = await send({ name, reason, signal: cancellation.signal }, scope.value);
      tell(answer.saved === false ? `${done} ${UNSAVED}` : done);
      if (cancellation.signal.aborted) return;
      state = "done";
      // The dialog closes over a page that shows the result, and so cannot take a second order on the old state.
      await afterOrder();
      if (!cancellation.signal.aborted) dialog.close();
    } catch (error) {
      if (cancellation.signal.aborted) return;
      setState("asking");
      setText(byId("confirm-error"), error.message);
    }
  }

  function closed() {
    if (dialog.open) return;
    cancellation.abort();
    refocus(opener);
    if (state === "sending") {
      tell(CANCELLED);
      afterOrder();
    }
  }

  setState("asking");
  setText(byId("confirm-title"), title);
  setText(byId("confirm-error"), "");
  byId("confirm-name").value = localStorage.getItem(NAME_KEY) ?? "";
  byId("confirm-reason").value = "";
  byId("confirm-scope").hidden = scopes.length < 2;
  scope.replaceChildren(...scopes.map(([value, label]) => new Option(label, value)));
  scope.onchange = () => byId("confirm-text").replaceChildren(...describe(scope.value).filter(Boolean));
  scope.onchange();
  accept.className = danger ? "danger" : "primary";
  dialog.querySelector("form").onsubmit = submit;
  dialog.onclose = closed;
  byId("confirm-cancel").onclick = () => dialog.close();
  dialog.showModal();
  // A second press of Enter must not confirm.
  byId("confirm-cancel").focus();
}
