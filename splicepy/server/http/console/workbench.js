// Running the editor's text, and showing what came of it.

import { query } from "./api.js";
import { chart } from "./chart.js";
import { byId, counted, errorBox, html, note } from "./dom.js";
import { chosenText, pointAt } from "./editor.js";
import { isPlan, plan } from "./plan.js";
import { showSchema } from "./schema.js";
import { table } from "./table.js";

// With parameters, the server takes one statement only, so none runs beside the explained one.
const EXPLAINING = { parameters: [], max_rows: null };
const ACTIONS = {
  run: ["", {}],
  explain: ["EXPLAIN (COSTS) ", EXPLAINING],
  analyze: ["EXPLAIN (ANALYZE) ", { ...EXPLAINING, settings: { default_transaction_read_only: "on" } }],
};

const output = byId("output");
const views = [...byId("views").children];
const shown = { view: "table", result: null, plan: null, error: null };
let running = null;

function content() {
  const { view, result, error } = shown;
  if (error) return [errorBox(error)];
  if (view === "plan") return [shown.plan ? plan(shown.plan) : note("Press Explain or Analyze.")];
  if (!result) return [note("Results appear here.")];
  const notices = result.notices.map((each) => html("p", { class: "notice" }, each));
  if (!result.columns.length) return [...notices, note("Done.")];
  if (view === "chart") return [chart(result, output.clientWidth, output.clientHeight)];
  return [...notices, table(result, { types: true })];
}

function show(changes) {
  Object.assign(shown, changes);
  for (const each of views) each.setAttribute("aria-pressed", each.dataset.view === shown.view);
  output.replaceChildren(...content());
}

function setRunning(controller, status) {
  running = controller;
  for (const name of Object.keys(ACTIONS)) byId(name).disabled = Boolean(running);
  byId("stop").hidden = !running;
  byId("status").textContent = status;
}

function summary({ command, row_count: count, truncated, rows }) {
  if (truncated) return `The first ${counted(rows.length, "row")}`;
  if (count === null || command === "EXPLAIN") return command;
  return `${command === "SELECT" ? "" : `${command} `}${counted(count, "row")}`;
}

async function perform(action) {
  const chosen = chosenText();
  if (running || !chosen.text.trim()) return;
  const [prefix, options] = ACTIONS[action];
  const began = performance.now();
  setRunning(new AbortController(), "Running…");
  try {
    const result = await query(prefix + chosen.text, { ...options, signal: running.signal });
    setRunning(null, `${summary(result)} in ${Math.round(performance.now() - began)} ms`);
    if (action === "run") Object.assign(shown, { result, plan: null });
    if (isPlan(result)) show({ error: null, plan: result, view: "plan" });
    else show({ error: null, view: shown.view === "plan" ? "table" : shown.view });
  } catch (error) {
    const line = error.position > prefix.length && pointAt(chosen, error.position - prefix.length - 1);
    setRunning(null, line ? `Failed at line ${line}` : "Failed");
    show({ error });
  }
  if (action === "run") showSchema();
}

for (const name of Object.keys(ACTIONS)) byId(name).addEventListener("click", () => perform(name));
for (const each of views) each.addEventListener("click", () => show({ view: each.dataset.view }));
byId("stop").addEventListener("click", () => running?.abort()); // Going away is what cancels.
byId("sql").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  perform("run");
});
show({});
