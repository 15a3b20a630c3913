// Asking the user: for a name, for a confirmation, or only to look at a photo.

import { get } from "./api.js";
import { element, fill, nameText } from "./dom.js";
import { change } from "./gallery.js";

const N_SUGGESTED_NAMES = 8;
const TYPING_MILLISECONDS = 150;

let nLists = 0;

/** Call `act` once the user has paused in typing. */
export function afterTyping(act) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, TYPING_MILLISECONDS);
  };
}

/** A field for a name, which offers the known names that contain what has been typed. */
export function nameField(label, value = "") {
  const known = element("datalist", { id: `names-${nLists++}` });
  const input = element("input", { type: "text", value, placeholder: label, ariaLabel: label, required: true });
  input.autocomplete = "off";
  input.setAttribute("list", known.id);
  input.oninput = afterTyping(async () => {
    const page = await get("identities", { search: input.value, limit: N_SUGGESTED_NAMES }).catch(() => null);
    fill(
      known,
      (page?.items ?? []).map((identity) => element("option", { value: identity.name })),
    );
  });
  return { node: element("div.field", {}, input, known), name: () => input.value.trim() };
}

/** Show a dialog, and return whether its main button was pressed. */
function show(title, content, mainButton) {
  const close = element("button", { type: "button", onclick: () => dialog.close() }, mainButton ? "Cancel" : "Close");
  const buttons = element("div.row", {}, close, mainButton);
  const form = element("form.stack", { method: "dialog" }, element("h2", {}, title), content, buttons);
  const dialog = element("dialog", {}, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

export function confirm(title, text, action, { isDangerous = false } = {}) {
  const button = element(isDangerous ? "button.primary.danger" : "button.primary", { value: "yes" }, action);
  return show(title, element("p", {}, text), button);
}

/** Return the name that the user gives, or null. */
export async function askName(title, text, action, value = "") {
  const field = nameField("Name", value);
  field.node.className = "";
  const button = element("button.primary", { value: "yes" }, action);
  const isGiven = await show(title, [element("p.soft", {}, text), field.node], button);
  return isGiven && field.name() ? field.name() : null;
}

/** Ask, and then erase. Return whether it was done. */
export async function erase(what, route, body) {
  const consequence =
    "This cannot be undone, and nor can any earlier change afterwards. Your own files are not touched.";
  if (!(await confirm(["Erase ", nameText(what), "?"], consequence, "Erase", { isDangerous: true }))) {
    return false;
  }
  const describe = (answer) => {
    const hasTrained = answer.warnings.some((warning) => warning.code === "removed-identity-trained-the-model");
    const others = answer.warnings.filter((warning) => warning.code !== "removed-identity-trained-the-model");
    const advice = hasTrained ? " The model had learned from this, and keeps that until it is replaced." : "";
    return [`Erased ${what}.${advice}`, ...others.map((warning) => warning.message)].join(" ");
  };
  return change(route, body, describe, { offersUndo: false });
}

export function showPhoto(sample) {
  const image = element("img", { src: `v1/samples/${sample.sample}/photo`, alt: "The whole photo" });
  const missing = "The photo is not available. It was moved or deleted, or another face in it was erased.";
  image.onerror = () => image.parentNode.replaceWith(element("p.notice", {}, missing));
  return show(nameText(sample.id ?? `Number ${sample.sample}`), element("div.photo", {}, image), null);
}
