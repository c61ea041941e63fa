// Requests to the server, and the queue that saves edits in order.

const RETRY_MILLISECONDS = 1000;
const WAIT_MILLISECONDS = 50;
const INVALID_EDIT_STATUS = 422; // No retry can make such an edit valid.

export function buildUrl(path, parameters = {}) {
  return `api/${path}?${new URLSearchParams(parameters)}`;
}

async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("the server is not responding; check that tvdeploy annotate is running");
  });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error.message), { status: response.status });
}

export async function getJson(path, parameters) {
  return (await sendRequest(buildUrl(path, parameters))).json();
}

export async function getBytes(path, parameters) {
  return (await sendRequest(buildUrl(path, parameters))).arrayBuffer();
}

export async function postJson(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  await sendRequest(buildUrl(path), { method: "POST", headers, body: JSON.stringify(body) });
}

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

// An edit stays in the tab's session storage until it is saved, so it survives a reload.
export class SaveQueue {
  editCount = 0;
  file = null; // The label file. A server of another file defers the edit.
  #pending = JSON.parse(sessionStorage.getItem("pending") ?? "[]");
  #isSaving = false;

  constructor(onChange) {
    this.onChange = onChange;
    addEventListener("beforeunload", (event) => this.isEmpty || event.preventDefault());
    if (!this.isEmpty) this.#saveEdits();
  }

  get isEmpty() {
    return !this.#pending.length;
  }

  async waitUntilSaved() {
    while (!this.isEmpty) await sleep(WAIT_MILLISECONDS);
  }

  addEdit(path, body) {
    this.editCount += 1;
    this.#pending.push({ path, body: { ...body, file: this.file } });
    sessionStorage.setItem("pending", JSON.stringify(this.#pending));
    this.onChange(null);
    if (!this.#isSaving) this.#saveEdits();
  }

  async #saveEdits() {
    this.#isSaving = true;
    while (!this.isEmpty) {
      const { path, body } = this.#pending[0];
      const error = await postJson(path, body).then(() => null, (reason) => reason);
      if (!error || error.status === INVALID_EDIT_STATUS) this.#pending.shift();
      sessionStorage.setItem("pending", JSON.stringify(this.#pending));
      this.onChange(error);
      if (error) await sleep(RETRY_MILLISECONDS);
    }
    this.#isSaving = false;
  }
}
