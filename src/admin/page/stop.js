// The emergency stop: its button, a banner for each stop in force, and the word in the header.

import { listAddress } from "./address.js";
import { setStop } from "./api.js";
import { confirmOrder } from "./confirm.js";
import { byId, element, link, name, orderButton, redraw, setText } from "./dom.js";
import { signature } from "./orders.js";

const MODES = { enforce: "Enforcing", observe: "Observing only" };

const AUTHORS_SHOWN = 2;

const traffic = (policy) => (policy ? ["Traffic under policy ", name(policy)] : ["All traffic"]);

function askToStop({ policies, store }) {
  const where = store.kind === "redis" && store.up ? "on every replica" : "on this replica";
  confirmOrder({
    title: "Stop agents now?",
    scopes: [["", "All traffic"], ...(policies.length > 1 ? policies.map((one) => [one, `Policy ${one}`]) : [])],
    describe: (policy) => [...traffic(policy), ` is refused and its streams are ended, ${where}, until you resume.`],
    verb: "Stop traffic",
    done: "The stop is in force.",
    danger: true,
    send: (order, policy) => setStop(true, policy, order),
  });
}

/** What lifting the stop of `policy` does, given the other stops. */
function afterResume(policy, stop) {
  if (policy && stop.active) return [...traffic(policy), " stays refused, since all traffic is stopped too."];
  const others = stop.policies.filter((other) => other !== policy);
  const exception = others.length > 0 && [", except under the stopped policies: ", name(others.join(", "))];
  return [...traffic(policy), " will reach the models again", ...(exception || []), "."];
}

function banner(policy, stop, orders) {
  const given = orders.filter(({ order, target }) => order === "stop" && (target ?? "") === policy);
  const askToResume = () =>
    confirmOrder({
      title: "Lift the emergency stop?",
      describe: () => afterResume(policy, stop),
      verb: "Lift the stop",
      done: "The stop is lifted.",
      send: (order) => setStop(false, policy, { ...order, order: given[0]?.id }),
    });
  const headline = [element("strong", {}, "Emergency stop. "), ...traffic(policy), " is being refused."];
  // These are cut to two lines, so that no reason can hide another banner. The list of orders has them whole.
  const authors = given.slice(0, AUTHORS_SHOWN).map((one) => element("span", {}, ...signature(one)));
  const by = Object.assign(link(listAddress({}, "orders"), ...authors), { className: "by" });
  if (given.length > AUTHORS_SHOWN) by.append(`and ${given.length - AUTHORS_SHOWN} more`);
  const text = element("p", {}, ...headline, given.length > 0 && by);
  return element("div", { className: "strip stopped" }, text, orderButton(`resume ${policy}`, "Resume", askToResume));
}

export function showStops(state) {
  const { emergency_stop: stop, orders, mode, modes_differ: modesDiffer } = state;
  const stopped = [...(stop.active ? [""] : []), ...stop.policies];
  byId("stop").onclick = () => askToStop(state);
  redraw(byId("stops"), [stop, orders], () => stopped.map((policy) => banner(policy, stop, orders)));

  const word = stop.active ? "Stopped" : "Partly stopped";
  byId("mode").className = `pill ${stopped.length > 0 ? "halt" : mode}`;
  const running = modesDiffer ? "Partly enforcing" : MODES[mode];
  setText(byId("mode"), stopped.length > 0 ? word : running);
}
