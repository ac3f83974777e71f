// Talks to the server. Local storage belongs to one origin, so unlike a cookie it is closed to other ports.

/** Moves a link's token out of the address bar. Opening the same link again keeps the pairing. */
function takeToken() {
  const token = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (!token) return false;
  if (token !== localStorage.getItem("token")) localStorage.removeItem("key");
  localStorage.setItem("token", token);
  history.replaceState(null, "", "/");
  return true;
}

async function request(path, options) {
  const secret = localStorage.getItem("key") ?? localStorage.getItem("token") ?? "";
  let response, text;
  try {
    // Under the page's own `no-referrer`, some browsers would give the origin of a POST as "null".
    const settings = { headers: { Authorization: `Bearer ${secret}` }, referrerPolicy: "same-origin" };
    response = await fetch(`/api/${path}`, { ...settings, ...options });
    text = await response.text();
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("Cannot reach pisub. Check the connection, and try again.");
  }
  if (response.ok) return JSON.parse(text);
  const explained = response.headers.get("Content-Type") === "application/json";
  const message = explained ? JSON.parse(text).error : `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

function get(name, query = {}, signal = null) {
  return request(`${name}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`, { signal });
}

function post(name, body = {}) {
  return request(name, { method: "POST", body: JSON.stringify(body) });
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Runs may have changed: whatever shows them looks again. */
const announce = () => dispatchEvent(new Event("changed"));

/**
 * Calls `load` now and at each change, until `signal` says that its view has gone. Calls never overlap, so a late
 * result cannot replace a newer one. A failure shows at the top of `box`, above what is already there.
 */
function follow(box, signal, load, { changes = true } = {}) {
  const status = el("", el("p.empty.loading", "Loading…"));
  let busy = false;
  let again = false;
  box.prepend(status);

  async function reload() {
    again = true;
    if (busy) return;
    busy = true;
    while (again && !signal.aborted) {
      again = false;
      try {
        await load(reload);
        status.replaceChildren();
      } catch (error) {
        status.replaceChildren(el(".notice.red.failure", el("span.text", error.message), button("Retry", reload)));
      }
    }
    busy = false;
  }

  if (changes) addEventListener("changed", reload, { signal });
  reload();
  return reload;
}

/** A signal that ends when the next one is asked for, or with its parent. */
function succession(parent) {
  let current;
  parent?.addEventListener("abort", () => current?.abort());
  return () => {
    current?.abort();
    current = new AbortController();
    return current.signal;
  };
}
