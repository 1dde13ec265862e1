// EXPLAIN's lines as a tree of boxes. A box's bar is its own share of the time, or of the cost.

import { counted, html } from "./dom.js";

const FIGURES = new RegExp(
  String.raw`(?:  \(cost=(?<cost>\d+) rows=(?<guess>\d+)\))?` +
    String.raw`(?: \(actual (?:time=(?<time>[\d.]+) )?rows=(?<rows>\d+) loops=(?<loops>\d+)\)` +
    String.raw`| \((?<never>never executed)\))?$`,
);

export const isPlan = (result) => result.command === "EXPLAIN";

// A line belongs to the nearest step above it that is indented less.
function parse(lines) {
  const top = { indent: -1, details: [], inputs: [] };
  const open = [top];
  for (const line of lines) {
    const [, margin, arrow, text] = line.match(/^( *)(-> {2})?([^]*)$/);
    while (open.at(-1).indent >= margin.length) open.pop();
    if (arrow || !top.inputs.length || /^SubPlan \d/.test(text)) {
      const { index, groups } = text.match(FIGURES);
      const title = text.slice(0, index);
      const step = { ...groups, title, indent: margin.length, details: [], inputs: [] };
      open.at(-1).inputs.push(step);
      open.push(step);
    } else {
      open.at(-1).details.push(text);
    }
  }
  return top;
}

const time = (step) => step.time && step.time * step.loops;
const cost = (step) => step.cost && Number(step.cost);

function box(step, measure, whole) {
  const spent = (each) => measure(each) ?? below(each);
  const below = (each) => each.inputs.reduce((sum, input) => sum + spent(input), 0);
  const figures = [
    step.rows && counted(Number(step.rows), "row"),
    step.guess && `about ${counted(Number(step.guess), "row")}${step.rows ? " expected" : ""}`,
    step.loops > 1 && counted(Number(step.loops), "loop"),
    step.time ? `${time(step).toFixed(2)} ms` : step.cost && `cost ${step.cost}`,
    step.never,
  ];
  const share = html("div", { class: "share" });
  share.style.width = `${Math.min((100 * Math.max(spent(step) - below(step), 0)) / whole, 100)}%`;
  const inputs = step.inputs.map((input) => box(input, measure, whole));
  return html(
    "li",
    {},
    html(
      "div",
      { class: inputs.length ? "step" : "step source" },
      html("strong", {}, step.title),
      html("small", {}, figures.filter(Boolean).join(" · ")),
      step.details.map((detail) => html("code", {}, detail)),
      share,
    ),
    inputs.length > 0 && html("ul", {}, inputs),
  );
}

export function plan(result) {
  const { inputs: [root], details } = parse(result.rows.map(([line]) => line));
  const measure = root.time ? time : cost;
  return html(
    "div",
    { class: "plan" },
    html("ul", {}, box(root, measure, measure(root) || 1)),
    html("small", {}, details.join(" · ")),
  );
}
