// Choosing photos, with a button or by dropping them.

import { element, message } from "./dom.js";

/** The files of a dropped file or folder. */
async function filesOf(entry) {
  if (entry.isFile) {
    return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  }
  const reader = entry.createReader();
  const files = [];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (entries.length === 0) {
      return files;
    }
    files.push(...(await Promise.all(entries.map(filesOf))).flat());
  }
}

function chooser(label, classes, properties, onFiles) {
  const input = element("input", { type: "file", hidden: true, ...properties });
  input.onchange = () => {
    onFiles([...input.files]);
    input.value = "";
  };
  return [element(classes, { onclick: () => input.click() }, label), input];
}

export function dropZone(text, { takesMany }, onFiles) {
  const onPhotos = (files) => onFiles(files.filter((file) => !file.name.startsWith(".")));
  const label = takesMany ? "Choose photos" : "Choose a photo";
  const buttons = chooser(label, "button.primary", { accept: "image/*,.heic", multiple: takesMany }, onPhotos);
  if (takesMany) {
    buttons.push(...chooser("Choose a folder", "button", { webkitdirectory: true }, onPhotos));
  }
  const zone = element("div.card.drop.stack", {}, element("p", {}, text), element("div.row", {}, buttons));
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const files = dropped.map((item) =>
      item.webkitGetAsEntry() ? filesOf(item.webkitGetAsEntry()) : item.getAsFile(),
    );
    onPhotos((await Promise.all(files)).flat());
  };
  return zone;
}

export function takesNoPhotos(command) {
  const advice = [
    "It holds measurements or embeddings. Give it those through the API, or with ",
    element("code", {}, command),
    ".",
  ];
  return message("This gallery does not take photos", advice);
}
