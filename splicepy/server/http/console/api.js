// Calls to /query. The password is kept in this page's memory alone, so the browser has nothing
// that it could attach to another site's request.

export const MOST_ROWS = 1000;

let authorization = null;

export function useCredentials(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
}

// A number within a json value keeps its digits, in browsers that can tell them.
function exactly(key, value, context) {
  const isRounded = typeof value === "number" && context && context.source !== String(value);
  return isRounded ? JSON.rawJSON(context.source) : value;
}

export async function query(sql, { signal, settings, ...options } = {}) {
  const body = JSON.stringify({
    sql,
    max_rows: MOST_ROWS,
    settings: { application_name: "console", ...settings },
    ...options,
  });
  const headers = { "content-type": "application/json", ...(authorization && { authorization }) };
  let answer;
  try {
    const response = await fetch("query", {
      method: "POST", body, headers, signal, credentials: "omit",
    });
    answer = JSON.parse(await response.text(), exactly);
  } catch {
    const message = signal?.aborted ? "stopped" : "the server did not give a whole answer";
    answer = { error: { message, hint: "If it changes data, check whether it had committed." } };
  }
  if (answer.error) throw Object.assign(new Error(), answer.error);
  return answer;
}
