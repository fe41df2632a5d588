// One incident's view: whose agent it was, what it repeated, what it cost and what was done.

import { incidentButtons, markButtons } from "./actions.js";
import { incidentAddress, listAddress } from "./address.js";
import * as api from "./api.js";
import { byId, clear, element, link, name, redraw, sentence, tile } from "./dom.js";
import { clock, cost, count, counted, duration } from "./format.js";
import { ORDERS, signature } from "./orders.js";
import { eventName, excerpts, explanation, isLoop, statusPill, subject, tags } from "./status.js";
import { timeline } from "./timeline.js";

let reasons;

/** Asks for what the view needs, and gives the function that shows it. */
export async function loadIncident({ id }) {
  reasons ??= await api.reasons();
  const [incident, { orders }] = await Promise.all([api.incident(id), api.orders({ incident: id })]);
  const sessionHalt = orders.find((order) => order.in_force && order.target !== incident.conversation);
  return ({ excerpts: areCallsKept }) => {
    redraw(byId("incident-title"), incident, () => [statusPill(incident), subject(incident), ...tags(incident)]);
    redraw(byId("actions"), [incident, sessionHalt], () => incidentButtons(incident, sessionHalt));
    redraw(byId("incident"), [incident, orders, areCallsKept], () => [
      standing(incident),
      element(
        "div",
        { className: "main" },
        cause(incident, areCallsKept),
        figures(incident),
        incident.steps.length > 0 && panel("steps", "Steps", ...timeline(incident, reasons)),
      ),
      element(
        "div",
        { className: "side" },
        panel("whose", "Whose it was", facts(incident)),
        incident.action === "halt" && panel("review", "Was the halt right?", ...review(incident)),
        panel("done", "What was done", history(incident, orders)),
      ),
    ]);
  };
}

export function clearIncident() {
  for (const id of ["actions", "incident"]) clear(byId(id));
  redraw(byId("incident-title"), null, () => ["Incident"]);
}

const panel = (kind, title, ...children) =>
  element("section", { className: `card panel ${kind}` }, element("h3", {}, title), ...children);

const remark = (...children) => element("p", { className: "muted" }, ...children);

function standing(incident) {
  const newer = incident.superseded_by && link(incidentAddress(incident.superseded_by), "a newer incident");
  const pointer = newer ? [" The conversation has ", newer, ", which shows where it stands now."] : [];
  return element("p", { className: "standing" }, explanation(incident), ...pointer);
}

function cause(incident, areCallsKept) {
  const reason = element("p", {}, sentence(incident.reason));
  if (!isLoop(incident)) return panel("cause", "What happened", reason);
  return panel("cause", "What repeated", reason, excerpt(incident, areCallsKept));
}

function excerpt(incident, isOn) {
  const calls = excerpts(incident);
  if (calls.length > 0) return element("pre", {}, ...calls.map((call) => element("div", {}, name(call))));
  if (isOn) return remark("No call was kept for this incident.");
  const setting = element("code", {}, "incidents.excerpts = true");
  return remark(
    "Calls may hold secrets, so none is kept. To see the start of the repeated one here, set ",
    setting,
    ".",
  );
}

const figure = (label, value, note) => tile("plain", label, value, note);

function costNote({ cost: dollars, tokens, avoidable_cost: avoidable, detector }) {
  if (dollars === null) return tokens === null ? "no reply was seen" : "the model has no price";
  if (detector === "budget") return "past the budget";
  return avoidable === null ? "of the repeats" : `enforcing would save ${cost(avoidable)}`;
}

/** What a budget has used is in its reason, so it has figures only for what observe mode let it use beyond that. */
function figures(incident) {
  const { tokens, first_step: first, last_step: last } = incident;
  if (tokens === null && (!isLoop(incident) || last === 0)) return null;
  const length =
    last >= first ? [counted(last - first + 1, "step"), `${first} to ${last}`] : ["1 reply", `step ${first}`];
  return element(
    "dl",
    { className: "figures" },
    figure("Cost", cost(incident.cost), costNote(incident)),
    figure(
      "Tokens",
      tokens === null ? "unknown" : count(tokens),
      incident.estimated ? "estimated from sizes" : "input and output",
    ),
    figure("Duration", duration(incident.duration_seconds), "first finding to latest"),
    figure("Length", ...length),
  );
}

function facts(incident) {
  const filtered = (key) => incident[key] && link(listAddress({ [key]: incident[key] }), name(incident[key]));
  const plain = (key) => incident[key] && name(incident[key]);
  const parent = incident.parent_session;
  const rows = {
    Owner: filtered("owner") ?? remark("None: set ", element("code", {}, "owner"), " in a policy"),
    Session: filtered("session"),
    "Part of": parent && link(listAddress({ session: parent }), name(parent)),
    "User agent": plain("user_agent"),
    Model: plain("model"),
    API: plain("api"),
    Policy: filtered("policy"),
    Mode: plain("mode"),
    Trace: plain("trace_id"),
    Request: plain("request_id"),
    Conversation: filtered("conversation"),
    "Key hash": plain("credential"),
    Incident: plain("id"),
  };
  const known = Object.entries(rows).filter(([, value]) => value);
  const terms = known.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);
  return element("dl", { className: "facts" }, ...terms);
}

const review = (incident) => [
  element("div", { className: "row marks" }, ...markButtons(incident)),
  ...[...incident.earlier_marks, incident.mark]
    .filter(Boolean)
    .reverse()
    .map((mark) => remark(mark.halt ? `Marked ${mark.halt} by ` : "Taken back by ", ...signature(mark))),
];

/** The rungs that were reached and the operators' orders, in the order in which they happened. */
function history(incident, orders) {
  const entry = (tone, word, what, note) =>
    element("li", {}, element("span", { className: `pill ${tone}` }, word), element("div", {}, what, note));
  const rungs = incident.events.map((event) => [
    event.at,
    entry(
      event.action,
      eventName(incident, event),
      sentence(event.reason),
      remark(event.step > 0 ? `Step ${event.step}` : "First request", `, ${clock(event.at)}`),
    ),
  ]);
  const given = orders.map((order) => {
    const target = order.target === incident.conversation ? "this conversation" : "the whole session";
    return [order.at, entry(...ORDERS[order.order], `An operator's order for ${target}.`, remark(...signature(order)))];
  });
  const inOrder = [...rungs, ...given].sort(([a], [b]) => Date.parse(a) - Date.parse(b));
  const progress = incident.steps.find(({ step, progress }) => progress && step > incident.last_step);
  const recovery = progress && entry("recovered", "Recovered", `The run made progress at step ${progress.step}.`);
  const hasRecovered = isLoop(incident) && ["recovered", "released"].includes(incident.status);
  return element("ol", { className: "events" }, ...inOrder.map(([, node]) => node), hasRecovered && recovery);
}
