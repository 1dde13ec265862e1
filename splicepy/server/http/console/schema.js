// The schema browser. A relation's columns and indexes are fetched when it is opened.

import { MOST_ROWS, query } from "./api.js";
import { byId, errorBox, html, note } from "./dom.js";
import { insert } from "./editor.js";

const RELATIONS = `
  SELECT c.oid::bigint, n.nspname, c.relname, c.relkind::text, c.oid::regclass::text
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'v', 'm', 'f') AND strpos(lower(c.relname), lower($1)) > 0
    AND n.nspname !~ '^(pg_|information_schema$)' AND has_schema_privilege(n.oid, 'usage')
  ORDER BY 2, 3`;
const PARTS = `
  SELECT attnum::int, attname::text, quote_ident(attname), format_type(atttypid, atttypmod)
  FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT NULL, relname::text, quote_ident(relname),
    CASE WHEN indisprimary THEN 'primary key' WHEN indisunique THEN 'unique' ELSE 'index' END
  FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid WHERE indrelid = $1
  ORDER BY 1, 2`;
const KINDS = { r: "table", v: "view", m: "materialized", f: "external" };

const opened = new Set();
let latest = 0;

const entry = (name, spelled, kind) =>
  html(
    "button",
    { click: () => insert(spelled), title: `Insert ${spelled}` },
    html("span", {}, name),
    html("small", {}, kind.replace(" without time zone", "").replace(" with time zone", "tz")),
  );

function relation([oid, , name, kind, spelled]) {
  const parts = html("div", { class: "parts" });
  async function toggle(event) {
    if (!event.target.open) return void opened.delete(oid);
    opened.add(oid);
    try {
      const { rows } = await query(PARTS, { parameters: [oid], max_rows: null });
      const all = entry("SELECT *", `SELECT * FROM ${spelled} LIMIT 100`, "");
      parts.replaceChildren(...rows.map(([, ...part]) => entry(...part)), all);
    } catch (error) {
      parts.replaceChildren(errorBox(error));
    }
  }
  const summary = html("summary", {}, html("span", {}, name), html("small", {}, KINDS[kind]));
  return html("details", { toggle, ...(opened.has(oid) && { open: "" }) }, summary, parts);
}

export async function showSchema() {
  const turn = ++latest;
  const nodes = [];
  try {
    const { rows, truncated } = await query(RELATIONS, { parameters: [byId("filter").value] });
    rows.forEach((row, place) => {
      if (row[1] !== rows[place - 1]?.[1]) nodes.push(html("h3", {}, row[1]));
      nodes.push(relation(row));
    });
    if (truncated) nodes.push(note(`These are the first ${MOST_ROWS}. Search for others.`));
    if (!rows.length) nodes.push(note("No tables."));
  } catch (error) {
    nodes.push(errorBox(error));
  }
  if (turn === latest) byId("schema").replaceChildren(...nodes);
}

byId("filter").addEventListener("input", showSchema);
