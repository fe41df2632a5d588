// An incident's steps with why each did or did not count. Equal steps share a colour and a letter.

import { element, name } from "./dom.js";
import { eventName, isLoop } from "./status.js";

/** How many of the steps before a loop are shown. */
const LEAD_IN = 5;
/** How many steps a row of the list shows. */
const MINIATURE = 12;
const COLOURS = 8;
const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

/** The loop, and the steps that led to it. */
const relevantSteps = (incident) => incident.steps.filter(({ step }) => step >= incident.first_step - LEAD_IN);

/** The steps that occur more than once, by fingerprint. The most frequent is A. */
function repeats(steps) {
  const groups = new Map();
  for (const { fingerprint } of steps) {
    groups.set(fingerprint, { times: (groups.get(fingerprint)?.times ?? 0) + 1 });
  }
  const repeated = [...groups].filter(([, group]) => group.times > 1).sort(([, a], [, b]) => b.times - a.times);
  return new Map(
    repeated.map(([fingerprint], index) => {
      const round = Math.floor(index / LETTERS.length);
      const letter = `${LETTERS[index % LETTERS.length]}${round || ""}`;
      return [fingerprint, { letter, colour: index % COLOURS }];
    }),
  );
}

function square(group) {
  const className = group ? `square colour-${group.colour}` : "square once";
  return element("span", { className }, group?.letter);
}

/** The latest steps as small squares, for the list. */
export function miniature(incident) {
  const groups = repeats(relevantSteps(incident));
  const squares = incident.steps.slice(-MINIATURE).map(({ fingerprint }) => square(groups.get(fingerprint)));
  return element("div", { className: "miniature", ariaHidden: "true" }, ...squares);
}

/** The class and the word for what a step's `progress` did to the counts. */
function verdict(progress) {
  if (progress === null) return ["unknown", "No evidence"];
  return progress ? ["progress", "Progress"] : ["stalled", "No progress"];
}

function stepRow(incident, { step, tool, progress, reason, score }, group, reasons) {
  const [tone, word] = verdict(progress);
  // Withheld replies are not steps of the history, so a halt may share its step with the redirect before it.
  const flags = incident.events
    .filter((event) => event.step === step)
    .map((event) => element("span", { className: `pill flag ${event.action}` }, eventName(incident, event)));
  const odds = score > 0 && element("span", { className: "muted" }, `${Math.round(100 * score)}% likely stuck`);
  const why = element("span", { className: "why", title: reason ?? "" }, reasons[reason] ?? reason, odds, ...flags);
  return element(
    "li",
    { className: isLoop(incident) && step >= incident.first_step && step <= incident.last_step ? "in-loop" : "" },
    element("span", { className: "number muted" }, String(step)),
    square(group),
    name(tool ?? "no tool"),
    element("span", { className: `verdict ${tone}` }, word),
    why,
  );
}

/** The row that stands for steps that are not kept, if there are any. */
function gap(first, last) {
  const text = first === last ? `Step ${first} is not kept.` : `Steps ${first} to ${last} are not kept.`;
  return first <= last && element("li", { className: "gap muted" }, text);
}

/** What the steps have to do with the incident. */
function bearing(incident) {
  if (!isLoop(incident)) return "These are the latest steps. Their progress played no part.";
  if (incident.detector === "recurrence") return "The steps count because earlier conversations had them too.";
  if (incident.detector === "reviewer") return "The reviewing model read the shaded steps, and judged for itself.";
  return (
    "Steps without progress count towards a halt, and steps without evidence leave the counts as they are. " +
    "The shaded ones are the loop."
  );
}

/** A row for each step, and the key to them. `reasons` has the sentence for each rule's name. */
export function timeline(incident, reasons) {
  const steps = relevantSteps(incident);
  const groups = repeats(steps);
  const start = isLoop(incident) ? incident.first_step : steps[0]?.step;
  const rows = steps.flatMap((step, index) => [
    gap(index === 0 ? start : steps[index - 1].step + 1, step.step - 1),
    stepRow(incident, step, groups.get(step.fingerprint), reasons),
  ]);
  const letters = groups.size > 0 && " Steps with the same call and result share a letter.";
  return [
    element("ol", { className: "timeline" }, ...rows),
    element("p", { className: "muted" }, bearing(incident), letters),
  ];
}
