// The dialog that stands before every action.

import { byId } from "./dom.js";

/**
 * Asks, and on a yes runs `act` with the chosen policy ("" for all traffic; the choice is shown only where `policies`
 * is given). A failure is shown in the dialog, which stays open; a success fires `acted` on the document.
 */
export function confirmAction({ title, text, verb, danger = false, policies, act }) {
  const dialog = byId("confirm");
  const accept = byId("confirm-accept");
  const scope = byId("confirm-scope").querySelector("select");
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm-error").textContent = "";
  byId("confirm-scope").hidden = !policies;
  scope.replaceChildren(new Option("All traffic", ""));
  scope.append(...(policies ?? []).map((policy) => new Option(`Policy ${policy}`, policy)));
  accept.textContent = verb;
  accept.className = danger ? "danger" : "primary";

  byId("confirm-cancel").onclick = () => dialog.close();
  dialog.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await act(scope.value);
      dialog.close();
      document.dispatchEvent(new Event("acted"));
    } catch (error) {
      byId("confirm-error").textContent = error.message;
    }
  };
  dialog.showModal();
  // A second press of Enter must not confirm.
  byId("confirm-cancel").focus();
}
