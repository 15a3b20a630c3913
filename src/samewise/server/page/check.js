// The view in which doubtful samples are decided one at a time, by mouse or by keyboard.

import { get } from "./api.js";
import { askName } from "./dialogs.js";
import { element, fill, heading, linkButton, message, nameText } from "./dom.js";
import { change, gallery, noun, undo } from "./gallery.js";
import { failure, fewPictures, loading, nextItems, picture, wholePhotoButton } from "./samples.js";

const PAGE_SIZE = 5;

export function checkView(_, signal) {
  const holder = element("div", {}, loading());
  const decided = new Set();
  let queue = [];
  let nLeft = 0;
  let buttonOfKey = new Map();

  async function showNext() {
    buttonOfKey = new Map([["u", { click: undo }]]);
    try {
      if (queue.length === 0) {
        const fetchPage = (offset) => get("review/doubtful", { offset, limit: PAGE_SIZE });
        const page = await nextItems(fetchPage, 0, holder, (item) => !decided.has(item.sample.sample));
        queue = page?.items ?? [];
        nLeft = page?.total ?? 0;
      }
      fill(holder, queue.length > 0 ? card(queue[0]) : nothingToCheck(decided.size));
    } catch (error) {
      fill(holder, failure(error, showNext));
    }
  }

  function advance() {
    decided.add(queue.shift().sample.sample);
    nLeft -= 1;
    showNext();
  }

  function keyed(key, classes, label, onclick) {
    const button = element(
      classes,
      { onclick, ariaKeyShortcuts: key },
      element("kbd", { ariaHidden: "true" }, key.toUpperCase()),
      label,
    );
    buttonOfKey.set(key, button);
    return button;
  }

  function card({ sample, candidates }) {
    const samples = [sample.sample];
    const decide = async (route, body, text) => (await change(route, { samples, ...body }, text)) && advance();
    const assign = (name) => decide("assign", { name, only_unnamed: true }, `Named it “${name}”.`);
    const rejectAll = () => decide("reject", { name: candidates.map((one) => one.name) }, "It is none of those.");
    const assignOther = async () => {
      const name = await askName("Who is this?", "Give a new name, or a known one.", "Name it");
      return name && assign(name);
    };

    const rows = candidates.map((candidate, rank) => {
      const label = ["This is ", nameText(candidate.name)];
      const button = keyed(String(rank + 1), "button", label, () => assign(candidate.name));
      return element("div.candidate", {}, fewPictures(candidate), button);
    });
    const actions = [
      keyed("n", "button", "None of these", rejectAll),
      keyed("e", "button", "Someone else…", assignOther),
      keyed("s", "button.quiet", "Skip", advance),
    ];
    const left = element("p.soft.small", {}, `About ${Math.max(nLeft, 1).toLocaleString("en")} left`);
    const comparison = element(
      "div.beside",
      {},
      element("div", {}, picture(sample), wholePhotoButton(sample)),
      element("div.stack", {}, rows),
    );
    return element(
      "div.card.stack.wide",
      {},
      comparison,
      element("div.row.apart", {}, element("div.row", {}, actions), left),
    );
  }

  function onKey(event) {
    // A key that is held down must not name one sample after another unseen.
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
    const button = buttonOfKey.get(event.key.toLowerCase());
    if (isPlain && button && document.querySelector("dialog") === null) {
      event.preventDefault();
      button.click();
    }
  }

  document.addEventListener("keydown", onKey, { signal });
  showNext();
  const lead = `Samewise is not sure who these ${noun()}s are. The likeliest name comes first.`;
  return [heading("Check the doubtful ones", lead), holder];
}

function nothingToCheck(nDecided) {
  if (gallery.n_identities === 0) {
    return message("Nothing to compare with yet", "Name a few groups first.", linkButton("Name the groups", "#/name"));
  }
  const text = nDecided > 0 ? "Anything that you skipped will be here next time." : "Nothing is doubtful just now.";
  return message("All checked", `${text} With more names, Samewise can learn.`, linkButton("Let it learn", "#/model"));
}
