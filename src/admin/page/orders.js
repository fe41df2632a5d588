// What operators have ordered: who, when, from where and why.

import { listAddress } from "./address.js";
import { release } from "./api.js";
import { confirmOrder } from "./confirm.js";
import { button, byId, element, link, name, redraw } from "./dom.js";
import { clock } from "./format.js";

export const ORDERS = {
  stop: ["halt", "Stopped"],
  resume: ["released", "Resumed"],
  halt: ["halt", "Halted"],
  release: ["released", "Released"],
};

/** The parts of a line such as: Kim, from 10.0.0.7, 2 Mar 2026, 09:30: “a runaway job”. */
export function signature({ at, from, forwarded_for: forwarded, name: who, reason }) {
  const text = (words) => element("bdi", {}, words);
  const origin = forwarded ? `${forwarded} through ${from}` : from;
  return [
    text(who ?? "Unnamed"),
    ", from ",
    text(origin),
    `, ${clock(at)}`,
    reason && ": ",
    reason && text(`“${reason}”`),
  ];
}

/** Asks to lift an operator's halt of a session, or of a conversation by its id. */
export function askToLift(target) {
  confirmOrder({
    title: "Lift this halt?",
    describe: () => [
      "Every conversation of ",
      name(target),
      " reaches the model again. One that loops is halted again.",
    ],
    verb: "Release",
    done: "Released.",
    send: (order) => release(target, order),
  });
}

function targetOf({ order, target }) {
  if (order === "halt" || order === "release") return link(listAddress({ search: target }), name(target));
  return target ? element("span", {}, "policy ", name(target)) : "all traffic";
}

function orderRow(entry, canLift) {
  const [tone, word] = ORDERS[entry.order];
  return element(
    "li",
    {},
    element("span", { className: `pill ${tone}` }, word),
    element("div", {}, targetOf(entry), element("p", { className: "muted" }, ...signature(entry))),
    canLift && button(`lift ${entry.target}`, "Release", () => askToLift(entry.target)),
  );
}

export function showOrders(standing, latest) {
  const halts = standing.filter(({ order }) => order === "halt");
  const others = latest.filter((entry) => !halts.some(({ at, target }) => at === entry.at && target === entry.target));
  byId("orders-section").hidden = halts.length + others.length === 0;
  redraw(byId("orders"), [halts, others], () => [
    ...halts.map((entry) => orderRow(entry, true)),
    ...others.map((entry) => orderRow(entry, false)),
  ]);
}
