// One incident as a row of the list.

import { incidentAddress } from "./address.js";
import { cell, element, link, name, redraw, sentence, setText } from "./dom.js";
import { ago, clock, cost, counted, duration } from "./format.js";
import { excerpts, isLoop, statusPill, subject, tags } from "./status.js";
import { miniature } from "./timeline.js";

function spend(incident) {
  const remark = isLoop(incident) ? counted(incident.tokens ?? 0, "token") : "past the budget";
  if (incident.tokens !== null) return [[cost(incident.cost)], [remark]];
  return isLoop(incident) ? [["unknown"], ["no reply seen"]] : [["–"], ["no loop"]];
}

function cells(incident) {
  const { owner, session, model, reason, updated_at: updated } = incident;
  const calls = excerpts(incident);
  const time = element("time", { dateTime: updated, title: clock(updated) });
  return [
    element("div", { className: "state" }, statusPill(incident)),
    cell(
      "what",
      [subject(incident), ...tags(incident)],
      [calls.length > 0 ? name(calls.join(", ")) : sentence(reason)],
    ),
    cell("who", [owner ? element("bdi", {}, owner) : "No owner"], [element("bdi", {}, session ?? model)]),
    miniature(incident),
    cell("end cost", ...spend(incident)),
    cell("end when", [time], [`lasted ${duration(incident.duration_seconds)}`]),
  ];
}

/** A row that `update` fills. Its link is made once, so that a refresh never takes the focus away. */
export function createRow(id) {
  const anchor = link(incidentAddress(id));
  const update = (incident) => {
    redraw(anchor, incident, () => cells(incident));
    setText(anchor.querySelector("time"), ago(incident.updated_at));
  };
  return { node: element("li", { className: "incident" }, anchor), update };
}
