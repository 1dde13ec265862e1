// Rows as a table.

import { html } from "./dom.js";

const NUMBERS = /^(smallint|integer|bigint|real|double precision|numeric(\(.*\))?)$/;
const MOST_CHARACTERS = 2000;

export const isNumeric = (column) => NUMBERS.test(column.type);

export function textOf(value, column) {
  if (value === null) return "NULL";
  const isPlain = typeof value === "string" && !/^jsonb?$/.test(column.type);
  return isPlain ? value : JSON.stringify(value);
}

function cell(value, column, nothing) {
  const text = value === null ? nothing : textOf(value, column);
  const kind = `${isNumeric(column) ? "number" : ""} ${value === null ? "null" : ""}`;
  const rest = text.length > MOST_CHARACTERS && html("i", {}, `… (${text.length} characters)`);
  return html("td", { class: kind }, text.slice(0, MOST_CHARACTERS), rest);
}

// `action` gives what goes in a further cell at the end of a row.
export function table({ columns, rows }, { types = false, nothing = "NULL", action } = {}) {
  const heading = columns.map((column) =>
    html(
      "th",
      { class: isNumeric(column) ? "number" : "" },
      column.name,
      types && html("small", {}, column.type),
    ),
  );
  const lines = rows.map((row) =>
    html(
      "tr",
      {},
      row.map((value, place) => cell(value, columns[place], nothing)),
      action && html("td", { class: "action" }, action(row)),
    ),
  );
  const head = html("thead", {}, html("tr", {}, heading, action && html("th")));
  return html("table", {}, head, html("tbody", {}, lines));
}
