// A plain text area, with a coloured copy of its text behind it.

import { byId, html } from "./dom.js";

const KEYWORDS = `aggregate all alter analyze and as asc begin between by call case cast commit
  continuous create cross default delete desc distinct drop else end except exists explain false
  filter from full grant group having in index inner insert intersect interval into is join key
  lateral left like limit not null offset on or order outer over partition primary references
  returning right rollback select set show table then true union unique update using values view
  when where with`.split(/\s+/);
const TOKENS = new RegExp(
  [
    String.raw`(?<comment>--.*|/\*[^]*?(?:\*/|$))`,
    String.raw`(?<string>'[^']*'?)`,
    String.raw`(?<digits>\b\d+(?:\.\d+)?\b)`,
    String.raw`(?<keyword>\b(?:${KEYWORDS.join("|")})\b)`,
    String.raw`"[^"]*"?|\w+|\s+|[^]`,
  ].join("|"),
  "gi",
);
const MOST_COLOURED = 50_000;

const area = byId("sql");
const colours = byId("colours");

function coloured(token) {
  const kind = Object.keys(token.groups).find((name) => token.groups[name]);
  return kind ? html("span", { class: kind }, token[0]) : token[0];
}

function paint() {
  const text = `${area.value}\n`; // Without it, a last empty line would have no height.
  const parts = text.length > MOST_COLOURED ? text : [...text.matchAll(TOKENS)].map(coloured);
  colours.replaceChildren(html("span", {}, parts));
  colours.scrollTop = area.scrollTop;
}

area.addEventListener("input", paint);
area.addEventListener("scroll", () => (colours.scrollTop = area.scrollTop));
paint();

// The selection, or else everything, and where it starts.
export function chosenText() {
  const { selectionStart: start, selectionEnd: end, value } = area;
  return start === end ? { text: value, start: 0 } : { text: value.slice(start, end), start };
}

export function insert(text) {
  area.setRangeText(text, area.selectionStart, area.selectionEnd, "end");
  area.focus();
  paint();
}

// The server counts characters, and a text area counts UTF-16 units.
export function pointAt({ text, start }, characters) {
  const place = start + [...text].slice(0, characters).join("").length;
  area.focus();
  // A selection stays, or the next run would be of everything.
  if (area.selectionStart === area.selectionEnd) area.setSelectionRange(place, place);
  return area.value.slice(0, place).split("\n").length;
}
