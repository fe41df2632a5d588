// The buttons of an incident's view. Each appears only where it would do what it says.

import { halt, mark, releaseIncident } from "./api.js";
import { confirmOrder } from "./confirm.js";
import { button, name } from "./dom.js";
import { askToLift } from "./orders.js";
import { isHalted } from "./status.js";

/** The conversation, as a dialog names it. */
function named({ conversation, session, owner }) {
  return [
    "Conversation ",
    name(conversation),
    ...(session ? [" of session ", name(session)] : []),
    ...(owner ? [", owned by ", name(owner), ","] : []),
  ];
}

function askToRelease(incident) {
  confirmOrder({
    title: "Release this conversation?",
    describe: () => [
      ...named(incident),
      " reaches the model with its next request. If it loops on, it is halted again.",
    ],
    verb: "Release",
    done: "Released.",
    send: (order) => releaseIncident(incident.id, order),
  });
}

function askToHalt(incident) {
  const { conversation, session } = incident;
  const whole = () => ["Every conversation of session ", name(session), ", new ones too,"];
  confirmOrder({
    title: "Halt this run?",
    scopes: [[conversation, "This conversation"], ...(session ? [[session, "Its whole session"]] : [])],
    describe: (target) => [
      ...(target === conversation ? named(incident) : whole()),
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
  if (incident.operator_halt === "session") {
    return button("order", "Release session", () => askToLift(incident.session), "primary");
  }
  if (isHalted(incident)) return button("order", "Release conversation", () => askToRelease(incident), "primary");
  return button("order", "Halt conversation", () => askToHalt(incident));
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
