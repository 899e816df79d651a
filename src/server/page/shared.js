// Calls to the API, and elements. Data enters the page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function request(path, body, accept = "application/json") {
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  // An address that has a password in it cannot be the base of a fetch.
  const response = await fetch(new URL(path, location.origin + location.pathname), { ...sent, headers: { accept } });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** Numbers come as their digits, which a float would round. */
export async function json(path, body) {
  const digits = (_, value, context) => (typeof value === "number" ? (context?.source ?? String(value)) : value);
  return JSON.parse(await (await request(path, body)).text(), digits);
}

export async function download(path, body, name) {
  const href = URL.createObjectURL(await (await request(path, body, "text/csv")).blob());
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/**
 * Wraps work that fetches, and then returns a function that draws. Only the latest call draws, or
 * shows its failure in the element `errorId`.
 */
export function latest(errorId, work, clear = () => {}) {
  let calls = 0;
  return async (...given) => {
    const call = ++calls;
    const [draw, message] = await work(...given).then((draw) => [draw, ""], (error) => [clear, error.message]);
    if (call !== calls) return;
    byId(errorId).textContent = message;
    draw?.();
  };
}

export const isNumber = (type) => /^(bigint|decimal|double|float)/.test(type);

/** Every digit, in groups of three. */
export const grouped = (digits) => digits.replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

export const shown = (value) => (value === null ? element("span", { className: "null" }, "NULL") : String(value));

/** `numeric` says which columns are set to the right. */
export function table(head, rows, numeric) {
  const line = (tag) => (cells) =>
    element("tr", {}, ...cells.map((cell, at) => element(tag, { className: numeric[at] ? "number" : "" }, cell)));
  return element("table", {}, element("thead", {}, line("th")(head)), element("tbody", {}, ...rows.map(line("td"))));
}
