// The buttons of an incident's view. Each appears only where it would do what it says.

import { halt, mark, releaseIncident } from "./api.js";
import { confirmOrder } from "./confirm.js";
import { button, name } from "./dom.js";
import { askToLift } from "./orders.js";
import { isHalted } from "./status.js";

const ownedBy = (owner) => (owner ? [", owned by ", name(owner), ","] : []);

/** The conversation, as a dialog names it. */
function named({ conversation, session, owner }) {
  return ["Conversation ", name(conversation), ...(session ? [" of session ", name(session)] : []), ...ownedBy(owner)];
}

function askToRelease(incident) {
  const session = incident.session_at_fault;
  const outlook =
    incident.detector === "budget" ? " Its budget starts again from nothing." : " If it loops on, it is halted again.";
  confirmOrder({
    title: session ? "Release this session?" : "Release this conversation?",
    describe: () => [
      ...(session ? ["Session ", name(session), ...ownedBy(incident.owner)] : named(incident)),
      " reaches the model with its next request.",
      outlook,
    ],
    verb: "Release",
    done: "Released.",
    send: (order) => releaseIncident(incident.id, order),
  });
}

/** What can be halted, as pairs of name and label. Until its first reply, a conversation has no id of its own. */
function haltScopes({ conversation, session, parent_session: parent, last_step: steps }) {
  const scopes = [
    [steps > 0 && conversation, "This conversation"],
    [session, "Its whole session"],
    [parent, "The session that this is part of"],
  ];
  return scopes.filter(([target]) => target);
}

function askToHalt(incident) {
  confirmOrder({
    title: "Halt this run?",
    scopes: haltScopes(incident),
    describe: (target) => [
      ...(target === incident.conversation
        ? named(incident)
        : ["Every conversation of session ", name(target), ", new ones too,"]),
      " is halted until you release it.",
    ],
    verb: "Halt",
    done: "Halted.",
    danger: true,
    send: (order, target) => halt(target, order),
  });
}

/** The one order that would change the conversation's state. */
export function orderButton(incident) {
  if (incident.superseded_by) return null;
  if (incident.halted_session) {
    return button("order", "Release session", () => askToLift(incident.halted_session), "primary");
  }
  if (isHalted(incident)) {
    const text = incident.session_at_fault ? "Release session" : "Release conversation";
    return button("order", text, () => askToRelease(incident), "primary");
  }
  if (haltScopes(incident).length === 0) return null;
  return button("order", incident.last_step > 0 ? "Halt conversation" : "Halt session", () => askToHalt(incident));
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
    return Object.assign(button(`mark ${value}`, text, ask, value), { ariaPressed: String(isOn) });
  });
}
