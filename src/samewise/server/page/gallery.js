// The gallery's state as the page last saw it, and the changes that every view makes in the same way.

import { get, post } from "./api.js";
import { counted, element, fill, sentence } from "./dom.js";

const TOAST_MILLISECONDS = 7000;

export const gallery = {};

let toastTimer;
let isChanging = false;

export async function refreshStatus() {
  Object.assign(gallery, await get("gallery"));
  document.title = `${gallery.title} · Samewise`;
  fill(document.getElementById("title"), gallery.title);
  const figures = [counted(gallery.n_identities, "name"), counted(gallery.n_samples, noun())];
  if (gallery.n_unnamed > 0) {
    figures.push(`${gallery.n_unnamed.toLocaleString("en")} unnamed`);
  }
  fill(document.getElementById("figures"), figures.join(" · "));
  const undoButton = document.getElementById("undo");
  undoButton.hidden = gallery.last_correction === null;
  undoButton.title = `Undo ${gallery.last_correction}`;
}

/** What the page calls a sample. */
export function noun() {
  if (gallery.finds_faces) {
    return "face";
  }
  return gallery.takes_photos ? "picture" : "sample";
}

export function toast(text, { isError = false, offersUndo = false } = {}) {
  const holder = document.getElementById("toast");
  const correction = gallery.last_correction;
  const undoButton = offersUndo && element("button", { onclick: () => undo(correction) }, "Undo");
  fill(holder, element(isError ? "div.error" : "div", {}, element("span", {}, text), undoButton));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(holder), TOAST_MILLISECONDS);
}

/** Send a change, say how it went, and return whether it was made. A double click makes it only once. */
export async function change(route, body, describe, { offersUndo = true } = {}) {
  if (isChanging) {
    return false;
  }
  isChanging = true;
  try {
    const answer = await post(route, body);
    await refreshStatus();
    toast(typeof describe === "function" ? describe(answer) : describe, { offersUndo });
    return true;
  } catch (error) {
    toast(sentence(error.message), { isError: true });
    if (["changed-meanwhile", "no-such-sample"].includes(error.code)) {
      redraw();
    }
    return false;
  } finally {
    isChanging = false;
  }
}

/** Take back a correction, unless someone else has made another since. */
export async function undo(expected = gallery.last_correction) {
  if (await change("undo", { expected }, (answer) => `Undid ${answer.undone}.`, { offersUndo: false })) {
    redraw();
  }
}

export function redraw() {
  window.dispatchEvent(new Event("redraw"));
}

export function addressOf(name) {
  return `#/identity/${encodeURIComponent(name)}`;
}
