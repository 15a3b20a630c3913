// Calls to the server. Every address is relative, so the page also works below a path of a reverse proxy.

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

async function call(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Refusal("no-connection", "the server does not answer. Check that it is still running, and try again");
  }
  if (response.status === 204) {
    return null;
  }
  const body = await response.json().catch(() => null);
  if (response.ok) {
    return body;
  }
  if (response.status === 401 && address !== "session") {
    window.dispatchEvent(new Event("signed-out"));
  }
  // A reverse proxy may refuse in words of its own.
  const code = body?.code ?? (response.status === 413 ? "too-large" : "proxy");
  throw new Refusal(code, body?.message ?? `the server answered with the status ${response.status}`);
}

export function get(route, parameters = {}) {
  return call(`v1/${route}?${new URLSearchParams(parameters)}`);
}

export function post(route, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return call(`v1/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
}

export function upload(route, files, fields = {}) {
  const form = new FormData();
  Object.entries(fields).forEach(([key, value]) => form.append(key, value));
  files.forEach((file) => form.append("photos", file, file.name));
  return call(`v1/${route}`, { method: "POST", body: form });
}

export async function isSignedIn() {
  return (await call("signed-in")).signed_in;
}

export function signIn(token) {
  return call("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Follow a job to its end, and return its last state. A job that fails is a refusal. */
export async function finished(job, onProgress = () => {}) {
  for (let delay = 50; job.state === "waiting" || job.state === "running"; delay = Math.min(1.5 * delay, 500)) {
    onProgress(job);
    await pause(delay);
    job = await get(`jobs/${job.id}`);
  }
  if (job.state === "failed") {
    throw new Refusal(job.error.code, job.error.message);
  }
  return job;
}
