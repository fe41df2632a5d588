// An incident's steps as a row of squares, in which equal steps share a colour and a letter.

import { element, name } from "./dom.js";
import { ACTIONS } from "./format.js";

/** How many of the steps before a loop are shown. */
const LEAD_IN = 5;
const COLOURS = 8;
const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

/** The steps that occur more than once, by fingerprint. The most frequent come first, so that the loop is always A. */
function repeats(steps) {
  const groups = new Map();
  for (const { fingerprint, tool } of steps) {
    groups.set(fingerprint, { tool, times: (groups.get(fingerprint)?.times ?? 0) + 1 });
  }
  const repeated = [...groups].filter(([, group]) => group.times > 1).sort(([, a], [, b]) => b.times - a.times);
  return new Map(
    repeated.map(([fingerprint, group], index) => {
      const round = Math.floor(index / LETTERS.length);
      const letter = `${LETTERS[index % LETTERS.length]}${round || ""}`;
      return [fingerprint, { ...group, letter, colour: index % COLOURS }];
    }),
  );
}

function square(group) {
  const className = group ? `square colour-${group.colour}` : "square once";
  return element("span", { className }, group?.letter);
}

function cell({ step, tool }, group, action, inLoop) {
  const facts = [
    `Step ${step}`,
    tool ?? "no tool",
    group ? `same as each ${group.letter}` : "occurs once",
    ACTIONS[action],
  ];
  const description = facts.filter(Boolean).join(", ");
  const drawing = element(
    "span",
    { className: "cell", ariaHidden: "true" },
    element("span", { className: action ? `flag ${action}` : "flag" }, action),
    square(group),
    element("span", { className: "number" }, String(step)),
  );
  const spoken = element("span", { className: "spoken" }, description);
  return element("li", { className: inLoop ? "in-loop" : "", title: description }, drawing, spoken);
}

function legend(groups) {
  const entries = [...groups.values()].map((group) =>
    element("li", {}, square(group), name(group.tool ?? "text"), `×${group.times}`),
  );
  return element("ul", { className: "legend", ariaLabel: "Repeated steps" }, ...entries);
}

export function timeline({ steps: recorded, events, first_step: first, last_step: last }) {
  const steps = recorded.filter(({ step }) => step >= first - LEAD_IN);
  if (steps.length === 0) return element("p", { className: "muted" }, "No steps were recorded.");
  const groups = repeats(steps);
  // A rung lasts for several steps; only the step at which it was reached gets a flag.
  const reached = new Map(events.map((event) => [event.step, event.action]));
  const cells = steps.map((step) =>
    cell(step, groups.get(step.fingerprint), reached.get(step.step), step.step >= first && step.step <= last),
  );
  return element("div", {}, element("ol", { className: "timeline", ariaLabel: "Steps" }, ...cells), legend(groups));
}
