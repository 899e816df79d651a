// The pivot table and its chart. Each total is read from the cube, since not every measure adds up.

import { brief, byId, download, element, grouped, isNumber, json, latest, shown, table } from "./shared.js";

const MOST_ROWS = 200;
const MOST_COLUMNS = 24;

let cube;
/** The dimensions that have been drilled through, each with its value. */
let path = [];

const same = (a, b) => a.toLowerCase() === b.toLowerCase();
const scanPath = () => `api/cubes/${encodeURIComponent(cube.name)}/scan`;

/** The next level of a hierarchy that holds this dimension. */
function below(dimension) {
  for (const levels of cube.hierarchies) {
    const next = levels.find((_, at) => at > 0 && same(levels[at - 1], dimension));
    if (next) return cube.dimensions.find(({ name }) => same(name, next))?.name;
  }
}

function chosen() {
  const [measure, rows, columns] = ["measure", "rows", "columns"].map((id) => byId(id).value);
  const select = Object.fromEntries(path.map(([dimension, value]) => [dimension, [value]]));
  return { measure, rows, columns: columns === rows ? "" : columns, select };
}

function go(to, rows) {
  path = to;
  byId("rows").value = rows;
  refresh();
}

function drawPath(rows) {
  const step = (label, at) =>
    element("button", { className: "link", onclick: () => go(path.slice(0, at), path[at]?.[0] ?? rows) }, ...label);
  const labels = [["All"], ...path.map(([dimension, value]) => [`${dimension}: `, shown(value)])];
  byId("path").replaceChildren(...labels.map(step));
}

function drawChart(totals, drill) {
  const finite = totals.map(([, total]) => Number(total)).map((size) => (Number.isFinite(size) ? size : 0));
  const [least, greatest] = [Math.min(0, ...finite), Math.max(0, ...finite)];
  const share = (size) => `${(100 * size) / (greatest - least || 1)}%`;
  const bar = ([key, total], at) => {
    const fill = element("i", { className: finite[at] < 0 ? "negative" : "" });
    fill.style.width = share(Math.abs(finite[at]));
    fill.style.marginLeft = share(Math.min(0, finite[at]) - least);
    const parts = [shown(key), fill, total === null ? shown(null) : brief(total)];
    const properties = { className: drill ? "bar drills" : "bar", onclick: drill && (() => drill(key)) };
    return element("div", properties, ...parts.map((part) => element("span", {}, part)));
  };
  byId("chart").replaceChildren(...totals.map(bar));
}

async function read() {
  const { measure, rows, columns, select } = chosen();
  drawPath(rows);
  const scan = async (by, limit, more) => {
    const body = { by, measures: [measure], select: { ...select, ...more }, limit };
    return (await json(scanPath(), body)).rows.map((row) => [...by, measure].map((name) => row[name]));
  };
  const [allTotals, allHeads] = await Promise.all([
    scan([rows], MOST_ROWS + 1),
    columns ? scan([columns], MOST_COLUMNS + 1) : [],
  ]);
  const [totals, heads] = [allTotals.slice(0, MOST_ROWS), allHeads.slice(0, MOST_COLUMNS).map(([key]) => key)];
  const within = { [rows]: totals.map(([key]) => key), [columns]: heads };
  const cells = columns ? await scan([rows, columns], undefined, within) : [];
  const values = new Map(cells.map(([row, column, value]) => [JSON.stringify([row, column]), value]));

  return () => {
    const [next, numeric] = [below(rows), isNumber(cube.measures.find(({ name }) => name === measure).type)];
    const drill = next && ((key) => go([...path, [rows, key]], next));
    const label = (key) =>
      drill ? element("button", { className: "link", onclick: () => drill(key) }, shown(key)) : shown(key);
    const cell = (value) => (value === undefined ? "" : numeric && value !== null ? grouped(value) : shown(value));
    const line = ([key, total]) => [
      label(key),
      ...heads.map((head) => cell(values.get(JSON.stringify([key, head])))),
      cell(total),
    ];
    const head = [rows, ...heads.map(shown), columns ? "All" : measure];
    byId("pivot-table").replaceChildren(table(head, totals.map(line), head.map((_, at) => numeric && at > 0)));
    drawChart(numeric ? totals : [], drill);
    byId("pivot-note").textContent = [
      next && `Choose a row to see it by ${next}.`,
      allTotals.length > MOST_ROWS && `These are the first ${MOST_ROWS} rows; the download has all.`,
      allHeads.length > MOST_COLUMNS && `These are the first ${MOST_COLUMNS} columns; the download has all.`,
    ].filter(Boolean).join(" ");
    byId("pivot").dispatchEvent(new Event("drawn"));
  };
}

const clear = () => ["pivot-table", "chart", "pivot-note"].forEach((id) => byId(id).replaceChildren());
const refresh = latest("pivot-error", read, clear);

/** Shows a cube, and keeps the choices if it is a new version of the same one. */
export function showPivot(next) {
  const kept = cube?.name === next.name;
  cube = next;
  path = kept ? path.filter(([own]) => cube.dimensions.some(({ name }) => name === own)) : [];
  const offer = (id, columns, ...first) => {
    const was = byId(id).value;
    byId(id).replaceChildren(...first, ...columns.map(({ name }) => new Option(name, name)));
    if (kept && columns.some(({ name }) => name === was)) byId(id).value = was;
  };
  offer("measure", cube.measures);
  offer("rows", cube.dimensions);
  offer("columns", cube.dimensions, new Option("none", ""));
  const top = cube.dimensions.find(({ name }) => same(name, cube.hierarchies[0]?.[0] ?? ""));
  if (top && !kept) byId("rows").value = top.name;
  refresh();
}

for (const id of ["measure", "rows", "columns"]) byId(id).onchange = () => refresh();

byId("pivot-csv").onclick = latest("pivot-error", () => {
  const { measure, rows, columns, select } = chosen();
  return download(scanPath(), { by: [rows, columns].filter(Boolean), measures: [measure], select }, `${cube.name}.csv`);
});
