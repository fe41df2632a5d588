// The emergency stop: its button, and a banner for each stop in force.

import { setStop } from "./api.js";
import { confirmAction } from "./confirm.js";
import { byId, element, redraw } from "./dom.js";

function askToStop(policies) {
  confirmAction({
    title: "Stop agents now?",
    text: "New requests are refused and running streams are ended, on every replica that shares this store, until you resume.",
    verb: "Stop traffic",
    danger: true,
    policies: policies.length > 1 ? policies : null,
    act: (policy) => setStop(true, policy),
  });
}

function banner(policy) {
  const scope = policy ? `Traffic under policy ${policy}` : "All traffic";
  const onclick = () =>
    confirmAction({
      title: "Lift the emergency stop?",
      text: `${scope} will reach the models again.`,
      verb: "Resume traffic",
      act: () => setStop(false, policy),
    });
  return element(
    "div",
    { className: "banner stopped" },
    element("p", {}, element("strong", {}, "Emergency stop. "), `${scope} is being refused.`),
    element("button", { type: "button", onclick }, "Resume"),
  );
}

export function showStops({ emergency_stop: stop, policies }) {
  byId("stop").onclick = () => askToStop(policies);
  redraw(byId("stops"), stop, () => [stop.active && banner(""), ...stop.policies.map(banner)]);
}
