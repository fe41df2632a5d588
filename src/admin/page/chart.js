// Loops and their cost over time, and the owners whose loops cost most.

import { listAddress } from "./address.js";
import { byId, element, link, name, redraw, setText } from "./dom.js";
import { count, counted, duration, partialCost } from "./format.js";

const TICKS = 4;

function part(tone, value, most, dimension = "height") {
  if (!value) return null;
  const node = element("span", { className: `part ${tone}` });
  node.style[dimension] = `${(100 * value) / most}%`;
  return node;
}

/** A budget's or an operator's halt has no cost, which is not the same as an unknown one. */
const sumOf = (sums) => partialCost(sums.cost, sums.cost_unknown > 0);

/** Work past an observed budget is avoidable too, but it is no loop's. */
const avoidableInLoops = (sums) => Math.max(sums.avoidable_cost - sums.past_budget_cost, 0);

const key = (tone, text) => element("li", {}, element("span", { className: `swatch ${tone}` }), text);

const LOOP_PARTS = [
  ["halt", "halted", (sums) => sums.halted],
  ["would-halt", "would halt", (sums) => sums.would_halt],
  ["other", "others", (sums) => sums.loops - sums.halted - sums.would_halt],
];
const COST_PARTS = [
  ["spent", "spent in loops", (sums) => sums.cost - avoidableInLoops(sums)],
  ["would-halt", "enforcing would save", avoidableInLoops],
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
      format: (most) => partialCost(most, all.cost === null && all.cost_unknown > 0),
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
  return owners.map((sums) => {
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
}

export function showCharts(summary, query) {
  byId("charts").hidden = summary.all.loops === 0;
  redraw(byId("chart"), summary.by_period, () => timeChart(summary));
  redraw(byId("owners"), [summary.by_owner, query], () => ownerChart(summary.by_owner, query));
  const hint = byId("owners").scrollHeight > byId("owners").clientHeight ? ", scroll for all" : "";
  setText(byId("owner-count"), counted(summary.by_owner.length, "owner") + hint);
}
