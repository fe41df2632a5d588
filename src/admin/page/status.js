// The words for where an incident stands.

import { element, name } from "./dom.js";
import { clock } from "./format.js";

const STATUSES = { open: "Open", ended: "Ended", recovered: "Recovered", halted: "Halted", released: "Released" };
const DONE = { warn: "Warned", redirect: "Redirected", halt: "Halted" };

const OF_BUDGET = {
  open: "The run was near its budget at its latest request.",
  ended: "The model finished its turn.",
  halted: "The run was halted, because its budget is used up.",
};

/** Whether an event changed the traffic. An operator's halt does in observe mode too. */
const isEnforced = (incident, event) => incident.mode === "enforce" || event.detector === "operator";

/** Whether the conversation's requests are being refused. */
export function isHalted(incident) {
  if (incident.operator_halt) return true;
  return incident.status === "halted" && incident.mode === "enforce";
}

/** Whether it is about a loop, and not only about a budget or an order. */
export const isLoop = ({ detector }) => detector !== "budget" && detector !== "operator";

const halts = (incident) => incident.events.filter(({ action }) => action === "halt");

/** Whether a budget is behind it, or has halted its loop. */
export const isHeldByBudget = (incident) =>
  incident.detector === "budget" || (incident.status === "halted" && halts(incident).at(-1)?.detector === "budget");

/** Whether its owner's budget holds it, which no release lifts. */
export const awaitsReset = (incident) =>
  isHalted(incident) && !incident.operator_halt && new Date(incident.resets_at) > new Date();

/** The starts of the calls that repeated, where those are kept. */
export const excerpts = (incident) => [...new Set([...incident.excerpts, incident.excerpt])].filter(Boolean);

export const wouldHalt = (incident) => incident.status === "halted" && !isHalted(incident);

export const eventName = (incident, event) =>
  isEnforced(incident, event) ? DONE[event.action] : `Would ${event.action}`;

export function statusPill(incident) {
  const [tone, text] = wouldHalt(incident)
    ? ["would-halt", "Would halt"]
    : [incident.status, STATUSES[incident.status]];
  return element("span", { className: `pill ${tone}` }, text);
}

/** One or two sentences on what is so now. */
export function explanation(incident) {
  if (incident.operator_halt === "session") return "An operator halted its whole session. It stays so until released.";
  if (incident.operator_halt) return "An operator halted this conversation. It stays so until released.";
  if (wouldHalt(incident)) return "Enforcing would have halted this run. It was only observed, and went on unchanged.";
  if (incident.superseded_by && incident.status === "ended") return "The run has moved on from this.";
  if (awaitsReset(incident))
    return `Its owner's budget is used up until ${clock(incident.resets_at)}. To go on sooner, raise owner_budget.`;
  if (isHeldByBudget(incident) && incident.status in OF_BUDGET) return OF_BUDGET[incident.status];
  if (incident.session_at_fault && isHalted(incident))
    return "The run was halted, and its session's next ones may be too.";
  const wouldHaveHalted = incident.action === "halt" && incident.mode === "observe";
  return {
    open: "The loop was still going on at its latest request.",
    ended: "The model left the loop or finished its turn, without making progress.",
    recovered: wouldHaveHalted
      ? "The run made progress after the point at which it would have been halted."
      : "The run made progress again.",
    halted:
      halts(incident).length > 1
        ? `The run went on after a halt, and was halted again at step ${halts(incident).at(-1).step}.`
        : "The run was halted, and has not gone on since.",
    released: "An operator or the run's user let it go on.",
  }[incident.status];
}

export function tags(incident) {
  const tag = (text, className = "") => element("span", { className: `tag ${className}` }, text);
  const marked = incident.mark?.halt;
  const onlyObserved = !incident.operator_halt && !incident.events.some((event) => isEnforced(incident, event));
  return [
    tag(incident.detector, "detector"),
    incident.operator_halt && incident.detector !== "operator" && tag("by an operator"),
    isHeldByBudget(incident) && isLoop(incident) && tag("over budget"),
    onlyObserved && tag("only observed"),
    marked && tag(`${marked} halt`, marked),
  ];
}

/** What stands for the incident in a title: the tools that looped, or words where none did. */
export function subject({ tool, detector, session_at_fault: session, steps, first_step: first, last_step: last }) {
  const lap = detector === "cycle" ? steps.filter(({ step }) => step >= first && step <= last) : [];
  const tools = new Set([...lap.map((step) => step.tool), tool].filter(Boolean));
  if (tools.size > 0) return name([...tools].join(" → "));
  const words = {
    budget: session ? "Session's budget" : "Budget",
    operator: "Operator's order",
    recurrence: "Loop across conversations",
    reviewer: "Judged stuck",
  };
  return element("strong", {}, words[detector] ?? "The model's replies");
}
