// What operators have ordered: who, when, from where and why.

import { incidentAddress, listAddress } from "./address.js";
import * as api from "./api.js";
import { confirmOrder } from "./confirm.js";
import { byId, element, link, name, orderButton, redraw } from "./dom.js";
import { PAGE_SIZE, showPages } from "./filters.js";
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

/** Whose session of a name is meant: one owner's or, without an `owner`, everyone's. */
export function whose(owner) {
  if (owner === "none") return [" that has no owner"];
  return owner ? [" of owner ", name(owner)] : [" of every owner"];
}

/** The target of a halt or a release, in words. `mention` writes its name. */
function targetWords({ target, owner, conversation }, mention = name) {
  if (!conversation) return ["Session ", mention(target), ...whose(owner)];
  const session = conversation.session ? [" in session ", name(conversation.session)] : [];
  return ["Conversation ", mention(target), ...session, ...(conversation.owner ? whose(conversation.owner) : [])];
}

/** Asks to lift an operator's `halt`. If another has been given by then, the proxy lifts neither. */
export function askToLift(halt) {
  confirmOrder({
    title: "Lift this halt?",
    describe: () => [...targetWords(halt), " reaches the model again, unless a loop or a budget holds it too."],
    verb: "Release",
    done: "Released.",
    send: (order) => api.release(halt.target, { ...order, owner: halt.owner, order: halt.id }),
  });
}

function targetOf(entry) {
  const { order, target, owner, conversation } = entry;
  if (order === "stop" || order === "resume") return target ? ["Policy ", name(target)] : ["All traffic"];
  const address = conversation
    ? incidentAddress(conversation.incident)
    : listAddress({ session: target, owner }, "sessions");
  return targetWords(entry, (text) => link(address, name(text)));
}

function orderRow(entry, canLift) {
  const [tone, word] = ORDERS[entry.order];
  const inForce = entry.in_force && element("span", { className: "tag halt" }, "in force");
  return element(
    "li",
    {},
    element("span", { className: `pill ${tone}` }, word),
    element("div", {}, ...targetOf(entry), " ", inForce, element("p", { className: "muted" }, ...signature(entry))),
    canLift && orderButton(`lift ${entry.id}`, "Release", () => askToLift(entry)),
  );
}

/** Asks for what the view needs, and gives the function that shows it. */
export async function loadOrders(view) {
  const answer = await api.orders({ ...view.query, limit: PAGE_SIZE });
  return ({ orders: standing }) => {
    const latestOn = ({ target, owner }) =>
      standing.find((other) => other.order === "halt" && other.target === target && other.owner === owner);
    const liftable = answer.orders.map((entry) => latestOn(entry)?.id === entry.id);
    byId("orders").hidden = answer.orders.length === 0;
    byId("no-orders").hidden = answer.orders.length > 0;
    redraw(byId("orders"), [answer, liftable], () => answer.orders.map((one, index) => orderRow(one, liftable[index])));
    showPages(view, answer.orders.length, answer);
  };
}
