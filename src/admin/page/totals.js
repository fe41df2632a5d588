// The figures at the top of the page.

import { byId, element, redraw, setText } from "./dom.js";
import { count, duration, share } from "./format.js";

const MODES = { enforce: "Enforcing", observe: "Observing only" };

function tile(kind, label, value, remark) {
  return element(
    "div",
    { className: `card tile ${kind}` },
    element("dt", {}, label),
    element("dd", { className: "figure" }, count(value)),
    element("dd", { className: "muted" }, remark),
  );
}

/** The tile of one rung. It leads with the count of the proxy's own mode; a policy may be in the other. */
function rung(mode, action, done, { enforced, observed, remark }) {
  if (mode === "observe") {
    return tile(action, `Would ${action}`, observed, enforced ? `${count(enforced)} more enforced` : "only observed");
  }
  return tile(action, done, enforced, observed ? `${count(observed)} more only observed` : remark);
}

function tiles(mode, totals) {
  const traffic = totals.uninspected
    ? `${count(totals.uninspected)} not inspected`
    : `${count(totals.open_streams)} streaming now`;
  const tokens = `${share(totals.loop_tokens, totals.tokens)} of ${count(totals.tokens)} tokens`;
  return [
    tile("plain", "Model requests", totals.model_requests, traffic),
    rung(mode, "warn", "Warned", {
      enforced: totals.warnings,
      observed: totals.observed_warnings,
      remark: "the model got a note",
    }),
    rung(mode, "redirect", "Redirected", {
      enforced: totals.redirects,
      observed: totals.observed_redirects,
      remark: "the call was blocked",
    }),
    rung(mode, "halt", "Halted", {
      enforced: totals.halts,
      observed: totals.observed_halts,
      remark: "the run was ended",
    }),
    tile("recovered", "Recovered", totals.recovered, "made progress again"),
    tile("plain", "Tokens in loops", totals.loop_tokens, tokens),
  ];
}

export function showTotals({ version, uptime_seconds: uptime, mode, config_hash: config, store, totals }) {
  byId("mode").className = `pill ${mode}`;
  setText(byId("mode"), MODES[mode]);
  const facts = [
    `This process, up ${duration(uptime)}`,
    `v${version}`,
    `${store.kind} store`,
    `config ${config.slice(0, 8)}`,
  ];
  setText(byId("process"), facts.join(" · "));
  redraw(byId("totals"), [mode, totals], () => tiles(mode, totals));
}
