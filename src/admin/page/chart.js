// Loops and their cost over time, and the owners whose loops cost most.

import { listAddress } from "./address.js";
import { byId, element, link, name, redraw } from "./dom.js";
import { cost, count, counted, duration } from "./format.js";

const OWNERS_SHOWN = 7;
const TICKS = 4;

function part(tone, value, most, dimension = "height") {
  if (!value) return null;
  const node = element("span", { className: `part ${tone}` });
  node.style[dimension] = `${(100 * value) / most}%`;
  return node;
}

/** A budget's or an operator's halt has no cost, which is not the same as an unknown one. */
const sumOf = (sums) => cost(sums.cost_unknown === 0 ? (sums.cost ?? 0) : sums.cost);

const key = (tone, text) => element("li", {}, element("span", { className: `swatch ${tone}` }), text);

const LOOP_PARTS = [
  ["halt", "halted", (sums) => sums.halted],
  ["would-halt", "would halt", (sums) => sums.would_halt],
  ["other", "others", (sums) => sums.loops - sums.halted - sums.would_halt],
];
const COST_PARTS = [
  ["spent", "spent in loops", (sums) => sums.cost - sums.avoidable_cost],
  ["would-halt", "enforcing would save", (sums) => sums.avoidable_cost],
];

/** One row of stacked bars, under a title with its legend. */
function bars({ title, parts, periods, total, format, describe }) {
  const most = Math.max(...periods.map(total));
  const columns = periods.map((period) =>
    element(
      "li",
      { title: describe(period), ariaLabel: describe(period), ariaHidden: String(period.loops === 0) },
      ...parts.map(([tone, , value]) => part(tone, value(period), most)),
    ),
  );
  const legend = element("ul", { className: "keys muted" }, ...parts.map(([tone, text]) => key(tone, text)));
  return [
    element("div", { className: "panel-head" }, element("h3", {}, title), legend),
    element(
      "div",
      { className: "plot" },
      element("span", { className: "scale muted" }, format(most)),
      element("ol", { className: "bars", ariaLabel: title }, ...columns),
    ),
  ];
}

function timeChart({ all, by_period: periods, period_seconds: seconds }) {
  const isLong = seconds * periods.length > 86_400 * 1.1;
  const day = isLong ? { month: "short", day: "numeric" } : {};
  const time = new Intl.DateTimeFormat(undefined, { ...day, hour: "numeric", minute: "2-digit" });
  const describe = (period) =>
    `From ${time.format(new Date(period.at))}: ${counted(period.loops, "incident")}, ${period.halted} halted` +
    (period.loops ? `, cost ${sumOf(period)}` : "");
  const ticks = Array.from({ length: TICKS }, (_, index) => Math.round((index * (periods.length - 1)) / (TICKS - 1)));
  const shared = { periods, describe };
  const per = seconds === 86_400 ? "day" : duration(seconds);
  return [
    ...bars({ ...shared, title: `Incidents per ${per}`, parts: LOOP_PARTS, total: (one) => one.loops, format: count }),
    ...bars({
      ...shared,
      title: "Their cost",
      parts: COST_PARTS,
      total: (one) => one.cost,
      format: (most) => sumOf({ ...all, cost: all.cost && most }),
    }),
    element(
      "div",
      { className: "ticks muted", ariaHidden: "true" },
      ...ticks.map((index) => element("span", {}, time.format(new Date(periods[index].at)))),
    ),
  ];
}

function ownerChart(owners, query) {
  const most = Math.max(...owners.map((owner) => owner.cost));
  const rows = owners.slice(0, OWNERS_SHOWN).map((sums) => {
    const bar = COST_PARTS.map(([tone, , value]) => part(tone, value(sums), most, "width"));
    const row = link(
      listAddress({ ...query, owner: sums.owner }),
      name(sums.owner),
      element("span", { className: "muted" }, counted(sums.loops, "incident")),
      element("span", { className: "amount" }, sumOf(sums)),
      element("span", { className: "track" }, ...bar),
    );
    return element("li", {}, row);
  });
  const remark = owners.length > OWNERS_SHOWN && `the first ${OWNERS_SHOWN} of ${count(owners.length)}`;
  return [
    element(
      "div",
      { className: "panel-head" },
      element("h3", {}, "Cost by owner"),
      element("p", { className: "muted" }, remark),
    ),
    element("ol", { className: "owners" }, ...rows),
  ];
}

export function showCharts(summary, query) {
  byId("charts").hidden = summary.all.loops === 0;
  redraw(byId("chart"), summary.by_period, () => timeChart(summary));
  redraw(byId("owners"), [summary.by_owner, query], () => ownerChart(summary.by_owner, query));
}
