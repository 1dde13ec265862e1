// Every node is made here. Strings become text nodes, so nothing stored is ever read as markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (text) => html("p", { class: "note" }, text);

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function errorBox(error) {
  const notes = [error.detail, error.hint, error.context].filter(Boolean);
  return html(
    "div",
    { class: "error", role: "alert" },
    error.sqlstate && html("code", {}, error.sqlstate),
    html("strong", {}, error.message),
    notes.map((each) => html("p", {}, each)),
  );
}
