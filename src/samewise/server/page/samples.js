// Showing samples, and lists that come a page at a time.

import { pause } from "./api.js";
import { showPhoto } from "./dialogs.js";
import { element, fill, message, nameText, sentence } from "./dom.js";
import { addressOf, gallery } from "./gallery.js";

const RETRY_MILLISECONDS = 1000;

export function labelOf(sample) {
  return sample.id ?? `Number ${sample.sample}`;
}

/** A sample's picture, or its id if it has none. */
export function picture(sample) {
  const text = element("span.picture", { title: labelOf(sample) }, nameText(labelOf(sample)));
  if (!sample.has_picture) {
    return text;
  }
  const image = element("img.picture", { alt: labelOf(sample), title: labelOf(sample), loading: "lazy" });
  image.src = `v1/samples/${sample.sample}/picture`;
  image.onerror = () => image.replaceWith(text);
  return image;
}

export function wholePhotoButton(sample) {
  const button = element("button.quiet.caption", { type: "button", onclick: () => showPhoto(sample) }, "Whole photo");
  return sample.has_picture && button;
}

export function fewPictures(identity) {
  return element("div.tiles.few", {}, identity.samples.map(picture));
}

export function identityLink(identity) {
  return element("a", { href: addressOf(identity.name) }, nameText(identity.name));
}

/** A picture that a click puts into the set `marked`, or takes out of it. */
export function markableTile(sample, marked, onChange) {
  const tile = element("button.tile", { type: "button", ariaPressed: "false" }, picture(sample));
  tile.onclick = () => {
    if (!marked.delete(sample.sample)) {
      marked.add(sample.sample);
    }
    tile.ariaPressed = String(marked.has(sample.sample));
    onChange();
  };
  return tile;
}

export function loading() {
  const text = gallery.n_samples > 10000 ? "In a gallery of this size, that can take a few minutes." : "One moment.";
  return message("Looking through the gallery…", text);
}

export function failure(error, retry) {
  const button = element("button.primary", { onclick: retry }, "Try again");
  return message("That did not work", sentence(error.message), button);
}

/**
 * Fetch pages from an offset until one has an item or the list ends. Return null if `holder` has left the screen.
 * An empty list that the server is still making is asked for again.
 */
export async function nextItems(fetchPage, offset, holder, isWanted = () => true) {
  for (;;) {
    const page = await fetchPage(offset);
    const items = page.items.filter(isWanted);
    if (!holder.isConnected) {
      return null;
    }
    if (items.length > 0 || (page.next_offset === null && page.is_current)) {
      return { ...page, items };
    }
    if (page.next_offset === null) {
      await pause(RETRY_MILLISECONDS);
    }
    offset = page.next_offset ?? 0;
  }
}

/**
 * A list that loads more on request.
 *
 * `draw(item, drop)` gives an item's element, and calls `drop()` once the user has dealt with it. The server's list
 * then shifts, so the next page is sought from the start again, and `keyOf` tells which items have been shown.
 */
export function pagedList({ tag = "div.stack", fetchPage, keyOf, draw, empty }) {
  const items = element(tag);
  const footer = element("div", {}, loading());
  const holder = element("div.stack", {}, items, footer);
  const shown = new Set();
  let offset = 0;

  function drop(node) {
    const next = node.nextElementSibling;
    node.remove();
    offset = 0;
    if (items.childElementCount === 0) {
      fill(footer, loading());
      load();
    } else if (matchMedia("(pointer: fine)").matches) {
      next?.querySelector("input")?.focus();
    }
  }

  async function load() {
    try {
      const page = await nextItems(fetchPage, offset, holder, (item) => !shown.has(keyOf(item)));
      if (page !== null) {
        append(page);
      }
    } catch (error) {
      fill(footer, failure(error, load));
    }
    items.hidden = items.childElementCount === 0;
  }

  function append(page) {
    for (const item of page.items) {
      shown.add(keyOf(item));
      const node = draw(item, () => drop(node));
      items.append(node);
    }
    offset = page.next_offset ?? 0;
    if (items.childElementCount === 0) {
      fill(footer, empty());
    } else {
      const more = element("button", {}, "Show more");
      more.onclick = () => {
        more.disabled = true;
        load();
      };
      fill(footer, (page.next_offset !== null || !page.is_current) && more);
    }
  }

  items.hidden = true;
  load();
  return holder;
}
