// Who is spending now: recent sessions and their owners, looping or not.

import { askToHaltSession } from "./actions.js";
import { listAddress } from "./address.js";
import * as api from "./api.js";
import { byId, cell, clear, element, link, name, orderButton, redraw, tile } from "./dom.js";
import { filtersOf, offerChoices, PAGE_SIZE, showPages } from "./filters.js";
import { ago, clock, count, counted, dollars, duration, partialCost } from "./format.js";
import { askToLift } from "./orders.js";

/** The share of a budget at which the model is told to wrap up. */
const NEARLY = 0.8;

/** The rows on show, by id. */
let rows = new Map();

/** Asks for what the view needs, and gives the function that shows it. */
export async function loadSessions(view) {
  const answer = await api.sessions({ ...view.query, limit: PAGE_SIZE });
  const { sessions, owners, all } = answer;
  return () => {
    offerChoices("owner", owners.map(({ owner }) => owner).sort());
    byId("sessions-partial").hidden = answer.complete;
    byId("spenders").hidden = owners.length === 0;
    byId("sessions-table").hidden = sessions.length === 0;
    byId("no-sessions").hidden = sessions.length > 0;
    redraw(byId("spend"), [all, owners.length], () => totals(all, owners.length));
    redraw(byId("owner-rows"), [owners, view], () => owners.map((owner) => ownerRow(owner, view.query)));
    showRows(sessions);
    showPages(view, sessions.length, answer);
  };
}

export function clearSessions() {
  rows = new Map();
  for (const id of ["spend", "owner-rows", "sessions"]) clear(byId(id));
}

/** Updates the rows, and puts them in order unless the pointer is about to press a button in one. */
function showRows(sessions) {
  const list = byId("sessions");
  const isAiming = matchMedia("(hover: hover)").matches && list.querySelector(".act:hover");
  if (!isAiming || sessions.length !== rows.size) {
    rows = new Map(sessions.map(({ id }) => [id, rows.get(id) ?? createRow()]));
    redraw(list, [...rows.keys()], () => [...rows.values()].map((row) => row.node));
  }
  for (const session of sessions) rows.get(session.id)?.update(session);
}

const spent = (sums) => partialCost(sums.cost, sums.unpriced);

/** Two lines on how fast it is spending. */
function rate({ cost_per_hour: cost, tokens_per_hour: tokens, unpriced }) {
  if (tokens === 0 && cost === 0) return ["idle", ""];
  return [unpriced && cost === 0 ? "unknown" : `${dollars(cost)}/h`, `${count(tokens)} tokens/h`];
}

function totals(all, owners) {
  const unnamed = all.unnamed_tokens > 0 ? `, and ${counted(all.unnamed_tokens, "token")} in no session` : "";
  return [
    tile("plain", "Sessions", count(all.sessions), `of ${counted(owners, "owner")}${unnamed}`),
    tile("plain", "Spent", spent(all), counted(all.tokens, "token"), all.unpriced && ", some without a price"),
    tile("plain", "Spending now", rate(all)[0], "at the rate of the last five minutes"),
  ];
}

function limitText({ of, limit }) {
  if (of === "cost") return dollars(limit);
  return of === "time" ? duration(limit) : counted(limit, of.slice(0, -1));
}

function budget(one) {
  const tone = one.share >= 1 ? "halt" : one.share >= NEARLY ? "warn" : "spent";
  const bar = element("span", { className: `part ${tone}` });
  bar.style.width = `${100 * Math.min(one.share, 1)}%`;
  return element(
    "div",
    { className: "budget", title: one.resets_at ? `Until ${clock(one.resets_at)}` : "" },
    `${count(Math.floor(100 * one.share))}% of ${limitText(one)}`,
    element("span", { className: "track" }, bar),
  );
}

function figures(sums) {
  const [cost, tokens] = rate(sums);
  const budgets = sums.budgets.length > 0 ? sums.budgets.map(budget) : ["No budget"];
  return [
    element("div", { className: "budgets muted" }, ...budgets),
    cell("end rate", [cost], [tokens]),
    cell("end cost", [spent(sums)], [counted(sums.tokens, "token")]),
  ];
}

function ownerRow(one, query) {
  const owner = link(listAddress({ ...filtersOf(query), owner: one.owner }, "sessions"), name(one.owner));
  const sessions = [counted(one.sessions, "session"), one.unnamed_tokens > 0 && ", and traffic that names none"];
  return element("li", { className: "spender" }, cell("who", [owner], sessions), ...figures(one));
}

function sessionCells(one) {
  const { session, parent_session: parent, owner } = one;
  const incidents = link(listAddress({ session, owner: owner ?? "none" }), name(session));
  incidents.title = `The incidents of ${session}`;
  const halted = one.order && element("span", { className: "pill halt" }, "Halted");
  const facts = [owner ?? "No owner", parent && `part of ${parent}`, one.model, ago(one.updated_at)].filter(Boolean);
  const remarks = facts.map((fact) => element("bdi", { className: "fact" }, fact));
  return [cell("who", [halted, incidents], remarks), ...figures(one)];
}

/** A row that `update` fills. Its button stays while the figures change, so that no press is lost. */
function createRow() {
  const [cells, action] = ["cells", "end act"].map((className) => element("div", { className }));
  const update = (one) => {
    redraw(cells, [one, ago(one.updated_at)], () => sessionCells(one));
    redraw(action, one.order, () => [
      one.order
        ? orderButton(one.id, "Release", () => askToLift(one.order), "primary")
        : orderButton(one.id, "Halt", () => askToHaltSession(one)),
    ]);
  };
  return { node: element("li", { className: "spender" }, cells, action), update };
}
