// The pages that watch the database. Each pane is one query, repeated while it can be seen.

import { MOST_ROWS, query } from "./api.js";
import { byId, errorBox, html, note } from "./dom.js";
import { table } from "./table.js";

const PAUSE_MILLISECONDS = 2000;
const moment = (column) => `to_char(${column}, 'YYYY-MM-DD HH24:MI:SS TZ')`;
const seconds = (interval) => `round(extract(epoch FROM ${interval}), 1)`;

export const PAGES = new Map(Object.entries({
  activity: [{
    title: "Running statements",
    empty: "Nothing else is running.",
    action: cancelButton,
    sql: `
      SELECT pid AS "Session", usename AS "User", application_name AS "Application",
        CASE wait_event_type WHEN 'Lock' THEN 'waiting for a lock' ELSE state END AS "State",
        ${seconds("clock_timestamp() - coalesce(query_start, xact_start)")} AS "Seconds",
        query AS "Statement"
      FROM pg_catalog.pg_stat_activity
      WHERE pid <> pg_backend_pid() AND state IS DISTINCT FROM 'idle' ORDER BY pid`,
  }],
  aggregates: [{
    title: "Continuous aggregates",
    empty: "There are no continuous aggregates.",
    sql: `
      SELECT schema_name AS "Schema", name AS "Name", ${moment("refreshed_at")} AS "Refreshed",
        ${seconds("lag")} AS "Lag in seconds", changed_rows AS "Changed rows",
        error AS "Error"
      FROM splicepy.aggregates ORDER BY error IS NULL, lag DESC, 1, 2`,
  }, {
    title: "Publishing",
    empty: "Nothing is published.",
    sql: `
      SELECT name AS "Name", relation AS "Relation", destination AS "Destination",
        ${moment("published_at")} AS "Published", ${seconds("lag")} AS "Lag in seconds",
        error AS "Error"
      FROM splicepy.publications ORDER BY error IS NULL, lag DESC, 1`,
  }, {
    title: "Synced tables",
    empty: "No table is synced.",
    sql: `
      SELECT name AS "Name", relation AS "Table", source AS "Source",
        ${moment("synced_at")} AS "Synced", ${seconds("lag")} AS "Lag in seconds", error AS "Error"
      FROM splicepy.syncs ORDER BY error IS NULL, lag DESC, 1`,
  }],
  cache: [{
    title: "Columnar cache",
    empty: "Nothing is cached.",
    sql: `
      SELECT relation AS "Table", place AS "Place", count(column_name) AS "Columns",
        max(rows) AS "Rows", max(changed_rows) AS "Changed rows",
        pg_size_pretty(sum(memory_bytes)) AS "In memory", pg_size_pretty(sum(disk_bytes)) AS "On disk",
        sum(memory_hits) AS "Memory hits", sum(disk_hits) AS "Disk hits", sum(misses) AS "Misses"
      FROM splicepy.cache GROUP BY 1, 2 ORDER BY 1, 2`,
  }],
  cluster: [{
    title: "Workers",
    empty: "There are no workers, so queries run in this server.",
    sql: `
      SELECT address AS "Address", region_server AS "Region server", threads AS "Threads",
        scheduler AS "Scheduler"
      FROM splicepy.workers ORDER BY 1`,
  }, {
    title: "Regions",
    empty: "There are no tables.",
    sql: `
      SELECT relation AS "Table or index", coalesce(server, 'embedded') AS "Server",
        start_key AS "From key", stop_key AS "To key"
      FROM splicepy.regions ORDER BY 1, 3 NULLS FIRST`,
  }],
}));

function cancelButton([pid, , , state], report) {
  async function click() {
    try {
      const { rows } = await query("SELECT pg_cancel_backend($1)", { parameters: [pid] });
      report(note(rows[0][0] ? `Asked session ${pid} to cancel.` : `Session ${pid} is out of reach.`));
    } catch (error) {
      report(errorBox(error));
    }
  }
  return !state?.startsWith("idle") && html("button", { class: "danger", click }, "Cancel");
}

function pane({ title, empty, sql, action }) {
  const [body, outcome] = [html("div", { class: "rows" }), html("div")];
  const report = (node) => outcome.replaceChildren(node);

  async function content() {
    try {
      const result = await query(sql);
      if (!result.rows.length) return [note(empty)];
      const rows = table(result, { nothing: "–", action: action && ((row) => action(row, report)) });
      return result.truncated ? [rows, note(`These are the first ${MOST_ROWS}.`)] : [rows];
    } catch (error) {
      return [errorBox(error)];
    }
  }

  // Replacing the rows would lose a click that has begun, or text that is being copied.
  const isInUse = () =>
    body.matches(":active") ||
    (!getSelection().isCollapsed && body.contains(getSelection().anchorNode));

  async function refresh() {
    if (!body.isConnected) return;
    const nodes = document.hidden ? null : await content();
    if (nodes && !isInUse()) body.replaceChildren(...nodes);
    setTimeout(refresh, PAUSE_MILLISECONDS);
  }

  setTimeout(refresh);
  return html("section", { class: "card", "aria-label": title }, html("h2", {}, title), body, outcome);
}

export function showPanes(page) {
  byId("monitor").replaceChildren(...(PAGES.get(page) ?? []).map(pane));
}
