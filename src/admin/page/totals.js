// The figures above the list, and the line on this process at the foot of the page.

import { byId, redraw, setText, tile } from "./dom.js";
import { cost, count, counted, dollars, duration, partialCost } from "./format.js";

function spend({ cost: amount, tokens, cost_unknown: unknown }) {
  if (tokens === null) return unknown === 0 ? [dollars(0), "so far"] : ["unknown", "no reply was seen"];
  const remark = unknown > 0 ? `unknown for ${counted(unknown, "loop")}` : counted(tokens, "token");
  return [partialCost(amount, unknown > 0), remark];
}

function saving({ would_halt: wouldHalt, avoidable_cost: avoidable }) {
  if (avoidable === null && wouldHalt === 0) return ["–", "no observed halts"];
  return [cost(avoidable), `in ${counted(wouldHalt, "observed run")}`];
}

function notHalted({ released, would_halt: wouldHalt }) {
  return [
    "now",
    released > 0 && `, ${count(released)} released`,
    wouldHalt > 0 && `, ${count(wouldHalt)} only observed`,
  ];
}

export function showTotals({ all, by_owner: owners }) {
  const marked = all.marked_right + all.marked_wrong;
  redraw(byId("totals"), [all, owners.length], () => [
    tile("plain", "Incidents", count(all.loops), `of ${counted(owners.length, "owner")}`),
    tile("recovered", "Recovered", count(all.recovered), "made progress again"),
    tile("halt", "Halted", count(all.halted), ...notHalted(all)),
    tile("warn", "Wrong halts", marked ? count(all.marked_wrong) : "–", `${counted(marked, "halt")} marked`),
    tile("plain", "Cost of loops", ...spend(all)),
    tile("plain", "Enforcing would save", ...saving(all)),
  ]);
}

export function showProcess({ version, uptime_seconds: uptime, config_hash: config, store, totals }) {
  const facts = [
    `This replica: up ${duration(uptime)}`,
    counted(totals.model_requests, "model request"),
    `${count(totals.uninspected)} not inspected`,
    `${count(totals.blind_calls)} with no step that could be followed`,
    `${count(totals.open_streams)} streaming now`,
    `v${version}`,
    `${store.kind} store`,
    `config ${config.slice(0, 8)}`,
  ];
  setText(byId("process"), facts.join(" · "));
}
