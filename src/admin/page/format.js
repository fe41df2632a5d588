// Numbers, durations and names as people read them.

const exact = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const smallMoney = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 2 });

export const count = (number) => (number < 100_000 ? exact : compact).format(number);

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Dollars, with enough digits that a small amount is not shown as nothing. */
export const dollars = (amount) => (amount > 0 && amount < 0.1 ? smallMoney : money).format(amount);

/** The same for an amount that may be unknown, which is not the same as zero. */
export const cost = (amount) => (amount === null ? "unknown" : dollars(amount));

/** The same for a sum, which may leave out something whose cost is unknown. */
export function partialCost(amount, isPartial) {
  if (!isPartial) return dollars(amount ?? 0);
  return amount ? `${dollars(amount)} + ?` : "unknown";
}

export const clock = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function duration(seconds) {
  if (seconds < 1) return "under 1 s";
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86_400)} days`;
}

export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 10 ? "just now" : `${duration(seconds)} ago`;
}
