// Figures as people read them.

export const number = (value) => value.toLocaleString("en-US");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

// DYNAMIC_TABLE becomes "Dynamic table".
export const words = (constant) => constant[0] + constant.slice(1).toLowerCase().replaceAll("_", " ").replace("iceberg", "Iceberg");

function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  const amount = value / size;
  return `${Number(amount.toFixed(amount < 10 && size > 1 ? 1 : 0))} ${unit}`;
}

export const duration = (millis) => scaled(millis, [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"]]);

export const bytes = (size) => scaled(size, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);

// In the browser's time zone, and with the date unless that is today.
export function moment(millis) {
  const date = new Date(millis);
  const time = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time}`;
}
