// The view in which a photo is looked up without being stored.

import { get, upload } from "./api.js";
import { element, fill, heading, linkButton, message, nameText, sentence } from "./dom.js";
import { dropZone, takesNoPhotos } from "./files.js";
import { gallery } from "./gallery.js";
import { failure, fewPictures, identityLink } from "./samples.js";

const N_CANDIDATES = 3;
const FEW_NAMES = "Samewise has few examples of how alike strangers can be, so check a match by eye.";

export function tryView() {
  const title = heading("Try a photo", "See who Samewise thinks it is. The photo is not stored.");
  if (!gallery.takes_photos) {
    return [heading("Try a sample", "See who Samewise thinks it is."), takesNoPhotos("samewise identify")];
  }
  if (gallery.n_identities === 0) {
    return [
      title,
      message("Nothing to compare with yet", "Name a few groups first.", linkButton("Name the groups", "#/name")),
    ];
  }
  const holder = element("div", { ariaLive: "polite" });
  let latestFile = null;

  async function identify([file]) {
    if (!file) {
      return;
    }
    latestFile = file;
    fill(holder, message("Looking…", "One moment."));
    let answer;
    try {
      const { results, warnings } = await upload("identify", [file], {
        k: N_CANDIDATES,
        faces: gallery.finds_faces ? "all" : "one",
      });
      const cards = await Promise.all(
        results.map((result, place) => verdictCard(result, results.length > 1 && place + 1)),
      );
      const isUnconfirmed = warnings.some((warning) => warning.code === "fpir-beyond-the-data");
      const caveat =
        isUnconfirmed && results.some((result) => result.verdict === "match") && element("p.notice", {}, FEW_NAMES);
      answer = element("div.beside.even", {}, photoWithBoxes(file, results), element("div.stack", {}, cards, caveat));
    } catch (error) {
      answer = failure(error, () => identify([file]));
    }
    // The answer about an earlier photo may arrive after that about a later one.
    if (file === latestFile) {
      fill(holder, answer);
    }
  }

  return [title, dropZone("Drop a photo here.", { takesMany: false }, identify), holder];
}

function photoWithBoxes(file, results) {
  const image = element("img", { src: URL.createObjectURL(file), alt: "The photo that you tried" });
  const photo = element("div.photo", {}, image);
  image.onerror = () => photo.remove();
  image.onload = () => {
    URL.revokeObjectURL(image.src);
    results.forEach((result, place) => {
      if (result.box !== null) {
        photo.append(faceBox(result.box, image, results.length > 1 && String(place + 1)));
      }
    });
  };
  return photo;
}

function faceBox([left, top, width, height], image, label) {
  const box = element("div.box", {}, label && element("b", {}, label));
  const across = (pixels) => `${(100 * pixels) / image.naturalWidth}%`;
  const down = (pixels) => `${(100 * pixels) / image.naturalHeight}%`;
  Object.assign(box.style, { left: across(left), top: down(top), width: across(width), height: down(height) });
  return box;
}

async function verdictCard(result, number) {
  const wording = {
    match: () => [["This is ", nameText(result.identity)], "It matches these."],
    doubtful: () => ["Not sure", "It may be one of these. Compare them by eye."],
    unknown: () => ["No one in the gallery", "It is unlike everyone who has a name."],
    unusable: () => ["Cannot tell", `${sentence(result.reason)} Try another photo.`],
  };
  const [title, text] = wording[result.verdict]();
  const nShown = { match: 1, doubtful: N_CANDIDATES }[result.verdict] ?? 0;
  const pages = await Promise.all(
    result.candidates.slice(0, nShown).map((one) => get("identities", { name: one.identity })),
  );
  const candidates = pages
    .flatMap((page) => page.items)
    .map((identity) =>
      element("div.stack.tight", {}, element("h3", {}, identityLink(identity)), fewPictures(identity)),
    );
  const summary = element("div", {}, element("h2", {}, number && `${number}. `, title), element("p.soft", {}, text));
  return element(`div.card.stack.verdict.${result.verdict}`, {}, summary, candidates);
}
