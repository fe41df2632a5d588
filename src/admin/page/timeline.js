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

/** One place in the row: a flag above a mark, a caption below it, and a description in place of all three. */
function place({ className, flag, mark, caption, description }) {
  const drawing = element(
    "span",
    { className: "cell", ariaHidden: "true" },
    element("span", { className: `flag ${flag ?? ""}` }, flag),
    mark,
    element("span", { className: "caption" }, caption),
  );
  const spoken = element("span", { className: "spoken" }, description);
  return element("li", { className, title: description }, drawing, spoken);
}

function stepPlace({ step, tool }, group, action, inLoop) {
  const likeness = group ? `same as each ${group.letter}` : "occurs once";
  return place({
    className: inLoop ? "in-loop" : "",
    flag: action,
    mark: square(group),
    caption: String(step),
    description: [`Step ${step}`, tool ?? "no tool", likeness, ACTIONS[action]].filter(Boolean).join(", "),
  });
}

function endPlace(status) {
  const mark = element("span", { className: "square end" });
  return place({ className: `ending ${status}`, mark, caption: status, description: `Then ${status}` });
}

function legend(groups) {
  const entries = [...groups.values()].map((group) =>
    element("li", {}, square(group), name(group.tool ?? "text"), `×${group.times}`),
  );
  return element("ul", { className: "legend", ariaLabel: "Repeated steps" }, ...entries);
}

export function timeline({ steps: recorded, events, status, mode, first_step: first, last_step: last }) {
  const steps = recorded.filter(({ step }) => step >= first - LEAD_IN);
  if (steps.length === 0) return element("p", { className: "muted" }, "No steps were recorded.");
  const groups = repeats(steps);
  // Withheld replies are not steps of the history, so a halt may share its step with the redirect before it.
  const reached = (step) => events.find((event) => event.step === step)?.action;
  const places = steps.map((one) =>
    stepPlace(one, groups.get(one.fingerprint), reached(one.step), one.step >= first && one.step <= last),
  );
  const goesOn = status === "open" || (status === "halted" && mode === "observe");
  const row = element("ol", { className: "timeline", ariaLabel: "Steps" }, ...places, !goesOn && endPlace(status));
  return element("div", {}, row, legend(groups));
}
