// The list of cubes, the lattice of the chosen one, and the SQL box.

import { showPivot } from "./pivot.js";
import { brief, byId, download, element, grouped, isNumber, json, latest, request, shown, table } from "./shared.js";

const MOST_ROWS = 1000;
const LOOK_EVERY_MS = 3000;

let current;
let listed;

const drawLattice = latest("lattice-error", async () => {
  if (!current) return;
  const picture = await (await request(`api/cubes/${encodeURIComponent(current.name)}/lattice.svg`)).text();
  return () => byId("lattice").replaceChildren(new DOMParser().parseFromString(picture, "image/svg+xml").documentElement);
});

function size(bytes) {
  const step = Math.min(4, Math.floor((bytes.length - 1) / 3));
  return `${Number((bytes / 1000 ** step).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}

function card(cube, choose) {
  const facts = cube.error ? [] : [
    `${brief(cube.rows)} rows in ${grouped(cube.segments)} segment${cube.segments === "1" ? "" : "s"}`,
    `${grouped(cube.cuboids)} cuboids, ${brief(cube.cells)} cells, ${size(cube.bytes)}`,
  ];
  const trouble = cube.error ?? cube.stale;
  return element(
    "button",
    { className: "cube", disabled: !!cube.error, ariaCurrent: String(cube.name === current?.name), onclick: choose },
    element("strong", {}, cube.name),
    element("small", { className: trouble ? "stale" : "fresh" }, trouble ? `Not fresh: ${trouble}` : "Fresh"),
    ...facts.map((fact) => element("small", {}, fact)),
  );
}

function drawCubes(cubes, wanted) {
  const [was, usable] = [current, cubes.filter((cube) => !cube.error)];
  current = usable.find(({ name }) => name === wanted) ?? usable[0];
  const cards = cubes.map((cube) => card(cube, () => drawCubes(cubes, cube.name)));
  byId("cubes").replaceChildren(...(cards.length ? cards : ["No cube yet. Run cubekv build, and it will appear here."]));
  byId("pivot").hidden = byId("cuboids").hidden = !current;
  if (current && (current.name !== was?.name || current.version !== was.version)) showPivot(current);
}

const look = latest("cubes-error", async () => {
  const cubes = await json("api/cubes");
  return () => {
    if (listed !== JSON.stringify(cubes)) drawCubes(cubes, current?.name);
    listed = JSON.stringify(cubes);
  };
});

function account({ rows, truncated, report }) {
  const read = ({ cube, cuboid, key, cells }) =>
    `Answered by cube ${cube}, cuboid ${cuboid} (${key.map(([name]) => name).join(", ")}), from ${grouped(cells)} cells.`;
  const count = truncated ? `The first ${rows.length} rows; the download has all.` : `${rows.length} row(s).`;
  return [...report.reads.map(read), ...report.notices, count];
}

const run = latest(
  "sql-error",
  async () => {
    const answer = await json("api/query", { sql: byId("text").value, limit: MOST_ROWS });
    return () => {
      const names = answer.columns.map(({ name }) => name);
      const rows = answer.rows.map((row) => names.map((name) => shown(row[name])));
      byId("sql-table").replaceChildren(table(names, rows, answer.columns.map(({ type }) => isNumber(type))));
      byId("answered").replaceChildren(...account(answer).map((line) => element("li", {}, line)));
      drawLattice();
    };
  },
  () => ["sql-table", "answered"].forEach((id) => byId(id).replaceChildren()),
);

byId("run").onclick = run;
byId("text").onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && run());
byId("sql-csv").onclick = latest("sql-error", () => download("api/query", { sql: byId("text").value }, "query.csv"));
byId("pivot").addEventListener("drawn", drawLattice);

look();
setInterval(() => document.hidden || look(), LOOK_EVERY_MS);
