// The views of all the identities, and of one.

import { get } from "./api.js";
import { afterTyping, askName, erase } from "./dialogs.js";
import { counted, element, fill, linkButton, message, nameText } from "./dom.js";
import { addressOf, change, noun, redraw } from "./gallery.js";
import { markableTile, pagedList, picture, wholePhotoButton } from "./samples.js";

const PAGE_SIZE = 60;

export function browseView() {
  const search = element("input", { type: "search", placeholder: "Search the names", ariaLabel: "Search the names" });
  const holder = element("div");

  function list() {
    const sought = search.value.trim();
    const fetchPage = (offset) => get("identities", { search: sought, offset, limit: PAGE_SIZE });
    const keyOf = (identity) => identity.name;
    fill(holder, pagedList({ tag: "div.people", fetchPage, keyOf, draw: identityCard, empty: () => noNames(sought) }));
  }

  search.oninput = afterTyping(list);
  list();
  return [
    element("header.row.apart", {}, element("h1", {}, "Browse the names"), element("div.field", {}, search)),
    holder,
  ];
}

function noNames(sought) {
  if (sought) {
    return message("No such name", "Try a shorter part of it.");
  }
  return message("No names yet", "Name a group, and it will appear here.", linkButton("Name the groups", "#/name"));
}

function identityCard(identity) {
  const size = element("p.soft.small", {}, counted(identity.size, noun()));
  const title = element("h3", {}, nameText(identity.name));
  return element(
    "a.card.person",
    { href: addressOf(identity.name) },
    identity.samples.slice(0, 1).map(picture),
    title,
    size,
  );
}

export async function identityView(name) {
  // An undo, or moving its last sample, may have taken the name away.
  const known = await get("identities", { name });
  if (known.total === 0) {
    return [
      message(
        "No one has this name now",
        "It was renamed, merged or erased.",
        linkButton("Browse the names", "#/browse"),
      ),
    ];
  }
  const selected = new Set();
  const bar = element("div.card.selection.row.apart");
  const drawBar = () => fill(bar, selectionBar(name, [...selected]));
  const tiles = pagedList({
    tag: "div.tiles.selecting",
    fetchPage: (offset) => get("samples", { name, offset, limit: PAGE_SIZE }),
    keyOf: (sample) => sample.sample,
    draw: (sample) => element("div", {}, markableTile(sample, selected, drawBar), wholePhotoButton(sample)),
    empty: () => message("Nothing is left here", "Its samples have been moved or erased."),
  });
  drawBar();
  const size = element("p.soft", {}, counted(known.items[0].size, noun()));
  const title = element("div", {}, element("h1", {}, nameText(name)), size);
  return [element("header.row.apart", {}, title, element("div.row", {}, identityActions(name))), bar, tiles];
}

function identityActions(name) {
  async function rename() {
    const newName = await askName("Rename", "To join it with a name that exists, use Merge.", "Rename", name);
    if (
      newName &&
      newName !== name &&
      (await change("rename", { name, new_name: newName }, `Renamed to “${newName}”.`))
    ) {
      location.replace(addressOf(newName));
    }
  }

  async function merge() {
    const into = await askName("Merge into another name", `Everything of “${name}” will get that name.`, "Merge");
    if (into && (await change("merge", { name, into }, `Merged “${name}” into “${into}”.`))) {
      location.replace(addressOf(into));
    }
  }

  async function eraseAll() {
    if (await erase(`“${name}” with every ${noun()}`, "remove", { name })) {
      location.replace("#/browse");
    }
  }

  return [
    element("button", { onclick: rename }, "Rename…"),
    element("button", { onclick: merge }, "Merge…"),
    element("button.danger", { onclick: eraseAll }, "Erase all…"),
  ];
}

function selectionBar(name, samples) {
  const what = counted(samples.length, noun());

  async function move() {
    const newName = await askName(`Move ${what}`, "Give a new name, or a known one.", "Move");
    return newName && change("assign", { samples, name: newName }, `Moved ${what} to “${newName}”.`);
  }

  const action = (classes, label, act) => {
    const onclick = async () => (await act()) && redraw();
    return element(classes, { onclick, disabled: samples.length === 0 }, label);
  };
  const hint = samples.length === 0 ? `Select any ${noun()} that is wrong.` : `${what} selected`;
  const actions = [
    action("button", "Move…", move),
    action("button", "Take out", () => change("reject", { samples, name }, `Took ${what} out of “${name}”.`)),
    action("button.danger", "Erase…", () => erase(what, "remove-samples", { samples })),
  ];
  return [element("p.soft", {}, hint), element("div.row", {}, actions)];
}
