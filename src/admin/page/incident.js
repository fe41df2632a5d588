// One incident's card: what looped, its timeline, and behind "Details" its events, ids and the operator's actions.

import { halt, release } from "./api.js";
import { confirmAction } from "./confirm.js";
import { element, name, redraw, sentence, setText } from "./dom.js";
import { ACTIONS, ago, clock } from "./format.js";
import { timeline } from "./timeline.js";

const STATUSES = { open: "Open", recovered: "Recovered", halted: "Halted", released: "Released" };

function summary({ status, mode, tool, detector, reason, model, api, policy, updated_at: updated }) {
  const observed = mode === "observe";
  const label = observed && status === "halted" ? "Would halt" : STATUSES[status];
  const heading = element(
    "h3",
    {},
    element("span", { className: `pill ${status}` }, label),
    name(tool ?? "text"),
    element("span", { className: "tag", title: "Detector" }, detector),
    observed && element("span", { className: "tag" }, "only observed"),
  );
  const time = element("time", { dateTime: updated, title: clock(updated) });
  const source = element(
    "p",
    { className: "muted" },
    time,
    " · ",
    name(model || "no model"),
    ` · ${api} · policy ${policy}`,
  );
  return element("div", { className: "what" }, heading, element("p", {}, sentence(reason)), source);
}

function eventList({ events }) {
  const rows = events.map(({ step, action, reason, at }) =>
    element(
      "li",
      {},
      element("span", { className: `pill ${action}` }, ACTIONS[action]),
      element("div", {}, sentence(reason), element("p", { className: "muted" }, `Step ${step}, ${clock(at)}`)),
    ),
  );
  return element("ol", { className: "events", ariaLabel: "Interventions" }, ...rows);
}

function ids({ id, conversation, session, credential }) {
  const known = Object.entries({ Incident: id, Conversation: conversation, Session: session, "Key hash": credential });
  const rows = known.filter(([, value]) => value);
  const terms = rows.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, name(value))]);
  return element("dl", { className: "ids" }, ...terms);
}

function actions({ conversation }) {
  const askToRelease = () =>
    confirmAction({
      title: "Release this conversation?",
      text: "Its next request reaches the model. If the loop goes on, it is halted again.",
      verb: "Release",
      act: () => release(conversation),
    });
  const askToHalt = () =>
    confirmAction({
      title: "Halt this conversation?",
      text: "Its requests are answered with a halt until you release it.",
      verb: "Halt",
      danger: true,
      act: () => halt(conversation),
    });
  return element(
    "div",
    { className: "row" },
    element("button", { type: "button", onclick: askToRelease }, "Release conversation"),
    element("button", { type: "button", onclick: askToHalt }, "Halt conversation"),
  );
}

/** A card that `update` fills. Whatever can hold the focus is made once, so that a refresh never takes it away. */
export function createCard(incident) {
  const front = element("div", { className: "front" });
  const facts = element("div", { className: "facts" });
  const details = element("details", {}, element("summary", {}, "Details"), facts, actions(incident));
  const node = element("li", { className: "card incident" }, front, details);
  const update = (latest) => {
    redraw(front, latest, () => [summary(latest), timeline(latest)]);
    redraw(facts, latest, () => [eventList(latest), ids(latest)]);
    setText(front.querySelector("time"), ago(latest.updated_at));
  };
  return { node, update };
}
