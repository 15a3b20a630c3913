// The view in which photos are added. An upload goes on while the user looks at other views.

import { finished, pause, upload } from "./api.js";
import { counted, element, fill, heading, linkButton, nameText, sentence } from "./dom.js";
import { dropZone, takesNoPhotos } from "./files.js";
import { gallery, noun, refreshStatus } from "./gallery.js";

const BATCH_PHOTOS = 16;
const BATCH_BYTES = 24 * 2 ** 20;
const MAX_FILE_BYTES = 60 * 2 ** 20;
const MAX_SKIPPED_SHOWN = 500;
const BUSY_MILLISECONDS = 2000;

const report = element("div.stack", { ariaLive: "polite" });
let run = null;

window.addEventListener("beforeunload", (event) => {
  if (run?.isActive) {
    event.preventDefault();
  }
});

export function addView() {
  const lead = "Samewise sorts what it finds into groups, for you to name. Your files are not changed.";
  const title = heading("Add photos", lead);
  if (!gallery.takes_photos) {
    return [heading("Add samples", "New samples arrive with no name."), takesNoPhotos("samewise add")];
  }
  return [title, dropZone("Drop photos or a folder here.", { takesMany: true }, start), report];
}

function start(files) {
  if (!run?.isActive) {
    run = { waiting: [], nGiven: 0, nDone: 0, nAdded: 0, skipped: [], isActive: false, error: null };
  }
  run.waiting = run.waiting.concat(files);
  run.nGiven += files.length;
  resume();
}

async function resume() {
  if (run.isActive) {
    return;
  }
  Object.assign(run, { isActive: true, error: null });
  try {
    while (run.waiting.length > 0) {
      draw();
      const batch = nextBatch(run.waiting);
      await send(batch);
      run.waiting = run.waiting.slice(batch.length);
      run.nDone += batch.length;
      await refreshStatus();
    }
  } catch (error) {
    run.error = error;
  }
  run.isActive = false;
  draw();
}

function nextBatch(files) {
  const batch = [files[0]];
  let nBytes = files[0].size;
  for (const file of files.slice(1, BATCH_PHOTOS)) {
    nBytes += file.size;
    if (nBytes > BATCH_BYTES) {
      break;
    }
    batch.push(file);
  }
  return batch;
}

async function send(files) {
  if (files[0].size > MAX_FILE_BYTES) {
    run.skipped.push({ id: files[0].name, reason: "the file is too large" });
    return;
  }
  try {
    const { added } = await finished(await upload("jobs/add", files));
    run.nAdded += added.samples.length;
    run.skipped.push(...added.skipped);
  } catch (error) {
    if (error.code === "busy") {
      await pause(BUSY_MILLISECONDS);
      await send(files);
    } else if (error.code !== "too-large") {
      throw error;
    } else if (files.length === 1) {
      run.skipped.push({ id: files[0].name, reason: "the file is too large" });
    } else {
      for (const file of files) {
        await send([file]);
      }
    }
  }
}

function draw() {
  fill(
    report,
    element("div.card.stack", {}, run.isActive ? progress() : outcome()),
    run.skipped.length > 0 && skipped(),
  );
}

function progress() {
  return [
    element("h2", {}, `Adding… ${run.nDone.toLocaleString("en")} of ${counted(run.nGiven, "photo")}`),
    element("progress", { max: run.nGiven, value: run.nDone, ariaLabel: "Photos added" }),
    element("p.soft", {}, "Keep this page open. You can use its other views meanwhile."),
  ];
}

function outcome() {
  const title = element("h2", {}, `Added ${counted(run.nAdded, noun())} from ${counted(run.nDone, "photo")}`);
  if (run.error !== null) {
    const problem = element("p.notice.error", {}, sentence(run.error.message));
    const retry = element("button.primary", { onclick: resume }, `Go on with the other ${run.waiting.length}`);
    return [title, problem, element("div.row", {}, retry)];
  }
  const next = gallery.n_unnamed > 0 && element("div.row", {}, linkButton("Name them", "#/name"));
  return [title, element("p.soft", {}, "Anything that the gallery had already is not added twice."), next];
}

function skipped() {
  const line = (sample) => element("li", {}, element("b", {}, nameText(sample.id)), `: ${withoutBox(sample.reason)}`);
  const lines = run.skipped.slice(0, MAX_SKIPPED_SHOWN).map(line);
  if (run.skipped.length > MAX_SKIPPED_SHOWN) {
    lines.push(element("li", {}, `and ${counted(run.skipped.length - MAX_SKIPPED_SHOWN, "other")}`));
  }
  const title = element("h2", {}, `${run.skipped.length.toLocaleString("en")} could not be used`);
  const hasFaces = run.skipped.some((sample) => /#\d+$/.test(sample.id));
  const key =
    hasFaces &&
    element("p.soft.small", {}, "A name that ends in #2 means the second face from the left in that photo.");
  return element("div.card", {}, title, key, element("ul.small", {}, lines));
}

/** A face's box in pixels helps a program, but not a reader. */
function withoutBox(reason) {
  return reason.replace(/ \(its box is [-\d ]+\)$/, "");
}
