// The orders on a run or a session. Each button appears only where it would do what it says.

import { halt, mark, releaseIncident } from "./api.js";
import { confirmOrder } from "./confirm.js";
import { name, orderButton } from "./dom.js";
import { askToLift, whose } from "./orders.js";
import { awaitsReset, isHalted, isHeldByBudget } from "./status.js";

const ownedBy = (owner) => (owner ? [", owned by ", name(owner), ","] : []);

/** The conversation, as a dialog names it. */
function named({ conversation, session, owner }) {
  return ["Conversation ", name(conversation), ...(session ? [" of session ", name(session)] : []), ...ownedBy(owner)];
}

function outlook(incident) {
  if (incident.operator_halt || !isHeldByBudget(incident)) return " If it loops on, it is halted again.";
  return " A run's or a session's budget starts again from nothing. An owner's lasts to the end of its period.";
}

function askToRelease(incident) {
  const session = !incident.operator_halt && incident.session_at_fault;
  confirmOrder({
    title: session ? "Release this session?" : "Release this conversation?",
    describe: () => [
      ...(session ? ["Session ", name(session), ...ownedBy(incident.owner)] : named(incident)),
      " reaches the model with its next request.",
      outlook(incident),
    ],
    verb: "Release",
    done: "Released.",
    send: (order) => releaseIncident(incident.id, { ...order, order: incident.halt_id }),
  });
}

function askToHalt(title, scopes) {
  confirmOrder({
    title,
    scopes: scopes.map(({ label }, index) => [index, label]),
    describe: (index) => [...scopes[index].words, " is halted until you release it."],
    verb: "Halt",
    done: "Halted.",
    danger: true,
    send: (order, index) => halt(scopes[index].target, { ...order, owner: scopes[index].owner }),
  });
}

/** Other owners may use the same name, so their sessions are halted only by a choice that says so. */
export function askToHaltSession({ session, parent_session: parent, owner }) {
  const scope = (label, target, only) => ({
    label,
    target,
    owner: only,
    words: ["Session ", name(target), ...whose(only), ", with its new conversations too,"],
  });
  const scopes = [
    scope("This session", session, owner ?? "none"),
    scope("The session that this is part of", parent, owner ?? "none"),
    scope("Every owner's session of this name", session),
  ];
  askToHalt(
    "Halt this session?",
    scopes.filter(({ target }) => target),
  );
}

function conversationButton(incident) {
  if (incident.superseded_by || incident.halted_session || awaitsReset(incident)) return null;
  if (isHalted(incident)) {
    const text = incident.session_at_fault && !incident.operator_halt ? "Release session" : "Release conversation";
    return orderButton("order", text, () => askToRelease(incident), "primary");
  }
  const ask = () => askToHalt("Halt this run?", [{ target: incident.conversation, words: named(incident) }]);
  // Until its first reply, a conversation has no id of its own.
  return incident.last_step > 0 && orderButton("order", "Halt conversation", ask);
}

/** The orders that would change the state of the conversation and of its session, which `sessionHalt` may hold. */
export function incidentButtons(incident, sessionHalt) {
  const hasSession = incident.session || incident.parent_session;
  const ofSession = sessionHalt
    ? orderButton("session", "Release session", () => askToLift(sessionHalt), "primary")
    : hasSession && orderButton("session", "Halt session", () => askToHaltSession(incident));
  return [conversationButton(incident), ofSession];
}

/** "Right" and "Wrong". Pressing the one that is on takes the mark back. */
export function markButtons(incident) {
  return Object.entries({ right: "Right", wrong: "Wrong" }).map(([value, text]) => {
    const isOn = incident.mark?.halt === value;
    const ask = () =>
      confirmOrder({
        title: isOn ? "Take the mark back?" : `Mark this halt as ${value}?`,
        describe: () => [...named(incident), " is not affected. The mark is for the record and its totals."],
        verb: isOn ? "Take it back" : `Mark as ${value}`,
        done: isOn ? "The mark is gone." : `Marked as ${value}.`,
        send: (order) => mark(incident.id, isOn ? null : value, order),
      });
    return Object.assign(orderButton(`mark ${value}`, text, ask, value), { ariaPressed: String(isOn) });
  });
}
