// A result as bars or lines: one column across, one up, and one that splits it into series.

import { html, note, svg } from "./dom.js";
import { isNumeric, textOf } from "./table.js";

const MARGIN = { left: 56, right: 36, top: 12, bottom: 28 };
const MOST_SERIES = 8;
const LABEL_PIXELS = 110;

const isTime = (column) => /^(date|timestamp[^[]*)$/.test(column.type);

function firstChoice(columns) {
  const y = columns.findLastIndex(isNumeric);
  const x = columns.length > 1 && y === 0 ? 1 : 0;
  const split = columns.findIndex((column, place) => place !== x && !isNumeric(column));
  return { kind: isTime(columns[x]) ? "line" : "bar", x, y, split };
}

function gather({ columns, rows }, choice) {
  const series = new Map();
  const labels = new Set();
  let isSummed = false;
  for (const row of rows) {
    const text = (place) => textOf(row[place], columns[place]);
    const [label, value] = [text(choice.x), Number(text(choice.y))];
    const name = choice.split < 0 ? columns[choice.y].name : text(choice.split);
    if (!Number.isFinite(value)) continue;
    const points = series.get(name) ?? series.set(name, new Map()).get(name);
    isSummed ||= points.has(label);
    points.set(label, (points.get(label) ?? 0) + value);
    labels.add(label);
  }
  return { series: [...series], labels: [...labels], isSummed };
}

// Round numbers, from zero or below to zero or above.
function ticksFor(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = (high - low || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1);
  return Array.from({ length: count + 1 }, (_, index) => (first + index) * step);
}

// Each label's place from 0 to 1. A line keeps times and numbers to scale, so that gaps show.
function placesFor(labels, column, kind) {
  const measures = labels.map(isTime(column) ? Date.parse : Number);
  const [low, high] = [Math.min(...measures), Math.max(...measures)];
  const isOrdered = isTime(column) || isNumeric(column);
  const isScaled = kind === "line" && isOrdered && Number.isFinite(high - low) && high > low;
  const place = (index) =>
    isScaled ? (measures[index] - low) / (high - low) : (index + 0.5) / labels.length;
  return labels.map((label, index) => [label, place(index)]).sort((a, b) => a[1] - b[1]);
}

function shortened(label, column) {
  const text = isTime(column) ? label.replace(/T00:00:00([+-].*)?$/, "").replace("T", " ") : label;
  return text.length > 16 ? text.slice(0, 16) + (isTime(column) ? "" : "…") : text;
}

function plot(series, labels, column, kind, width, height) {
  const ticks = ticksFor(series.flatMap(([, points]) => [...points.values()]));
  const [across, up] = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const y = (value) => MARGIN.top + (up * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  const places = placesFor(labels, column, kind).map(([key, at]) => [key, MARGIN.left + at * across]);
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const grid = ticks.flatMap((tick) => [
    svg("line", { x1: MARGIN.left, x2: MARGIN.left + across, y1: y(tick), y2: y(tick) }),
    svg("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, compact.format(tick)),
  ]);
  let free = -Infinity;
  for (const [label, x] of places) {
    if (x < free) continue;
    free = x + LABEL_PIXELS;
    grid.push(svg("text", { x, y: height - 8, "text-anchor": "middle" }, shortened(label, column)));
  }
  const thickness = Math.min((0.8 * across) / labels.length / series.length, 64);
  const marks = series.map(([name, points], index) => {
    const shown = places.filter(([label]) => points.has(label));
    const shapes = shown.map(([label, x]) => {
      const top = y(points.get(label));
      const title = svg("title", {}, `${label}\n${name}: ${points.get(label)}`);
      if (kind === "line") return svg("circle", { cx: x, cy: top, r: 2.5 }, title);
      const corner = { x: x + (index - series.length / 2) * thickness, y: Math.min(top, y(0)) };
      return svg("rect", { ...corner, width: thickness, height: Math.abs(top - y(0)) }, title);
    });
    const path = shown.map(([label, x]) => `${x},${y(points.get(label))}`).join(" ");
    const line = kind === "line" && svg("polyline", { points: path });
    return svg("g", { class: `series s${index}` }, line, shapes);
  });
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Chart" };
  return svg("svg", frame, grid, marks);
}

export function chart(result, width, height) {
  const { columns } = result;
  if (!columns.some(isNumeric)) return note("A chart needs a column of numbers.");
  const choice = firstChoice(columns);
  const [legend, picture] = [html("span", { class: "legend" }), html("div")];

  function draw() {
    const { series, labels, isSummed } = gather(result, choice);
    const shown = series.slice(0, MOST_SERIES);
    legend.replaceChildren(
      ...shown.map(([name], index) => html("span", { class: `s${index}` }, name)),
      series.length > MOST_SERIES ? `and ${series.length - MOST_SERIES} not drawn. ` : "",
      isSummed ? "Rows that share a place are added up." : "",
    );
    picture.replaceChildren(
      shown.length
        ? plot(shown, labels, columns[choice.x], choice.kind, width, Math.max(height - 60, 160))
        : note("There is no number to draw."),
    );
  }

  function menu(label, key, options) {
    const change = (event) => {
      choice[key] = options[event.target.selectedIndex][0];
      draw();
    };
    const select = html("select", { change }, options.map(([, text]) => html("option", {}, text)));
    select.selectedIndex = options.findIndex(([value]) => value === choice[key]);
    return html("label", {}, label, select);
  }

  const named = columns.map((column, place) => [place, column.name]);
  const menus = [
    menu("Kind", "kind", [["bar", "Bars"], ["line", "Lines"]]),
    menu("Across", "x", named),
    menu("Up", "y", named.filter(([place]) => isNumeric(columns[place]))),
    menu("Split by", "split", [[-1, "nothing"], ...named]),
  ];
  draw();
  return html("div", { class: "chart" }, html("div", { class: "bar" }, menus, legend), picture);
}
