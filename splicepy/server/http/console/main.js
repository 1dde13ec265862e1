// Signing in, and choosing the page. A link can choose a page, and never a statement.

import { query, useCredentials } from "./api.js";
import { byId, errorBox } from "./dom.js";
import { PAGES, showPanes } from "./monitor.js";
import { showSchema } from "./schema.js";
import "./workbench.js";

const form = byId("sign-in");

function showPage() {
  const page = PAGES.has(location.hash.slice(1)) ? location.hash.slice(1) : "query";
  for (const link of byId("pages").children) link.ariaCurrent = link.hash === `#${page}` ? "page" : null;
  byId("workbench").hidden = page !== "query";
  byId("monitor").hidden = page === "query";
  showPanes(page);
  if (page === "query") showSchema();
}

async function enter(hasCredentials) {
  try {
    byId("user").textContent = (await query("SELECT session_user")).rows[0][0];
  } catch (error) {
    const isExpected = !hasCredentials && error.message === "a password is required";
    byId("sign-in-error").replaceChildren(isExpected ? "" : errorBox(error));
    form.hidden = false;
    return form.elements.password.focus();
  }
  form.reset();
  form.hidden = true;
  byId("sign-out").hidden = !hasCredentials;
  addEventListener("hashchange", showPage);
  showPage();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  useCredentials(form.elements.user.value, form.elements.password.value);
  enter(true);
});
byId("sign-out").addEventListener("click", () => location.reload());
enter(false);
