// The view in which groups of unnamed samples get their names.

import { get } from "./api.js";
import { erase, nameField } from "./dialogs.js";
import { counted, element, fill, heading, linkButton, message, nameText } from "./dom.js";
import { change, gallery, noun } from "./gallery.js";
import { markableTile, pagedList, picture } from "./samples.js";

export function nameView(kind = "new") {
  const lead = `Click any ${noun()} that does not belong, to leave it out. Nothing gets a name until you say so.`;
  const tab = (label, own) => element(own === kind ? "a.tab.current" : "a.tab", { href: `#/name/${own}` }, label);
  const tabs = element("div.row", {}, tab("New groups", "new"), tab("Already known", "known"));
  const list = pagedList({
    fetchPage: (offset) => get("review/groups", { kind, offset }),
    keyOf: (group) => `${group.identity?.name} ${group.samples.map((sample) => sample.sample)}`,
    draw: groupCard,
    empty: () => nothingToName(kind),
  });
  return [heading("Name the groups", lead), tabs, list];
}

function nothingToName(kind) {
  if (gallery.n_unnamed === 0) {
    const title = gallery.n_samples === 0 ? "The gallery is empty" : "Everything has a name";
    return message(title, `Add some ${noun()}s, and their groups will appear here.`, linkButton("Add", "#/add"));
  }
  if (gallery.n_samples < 3) {
    return message("Too few to sort", `It takes at least three ${noun()}s.`, linkButton("Add more", "#/add"));
  }
  if (kind === "new") {
    return message(
      "No new groups",
      "The rest look like someone you have named.",
      linkButton("See those", "#/name/known"),
    );
  }
  const text = "Nothing unnamed clearly matches a name. The less clear cases are waiting for you to check them.";
  return message("No clear matches", text, linkButton("Check those", "#/check"));
}

function groupCard(group, drop) {
  const leftOut = new Set();
  const kept = () => group.samples.map((sample) => sample.sample).filter((number) => !leftOut.has(number));
  const field = group.identity === null ? nameField("Who is this?") : null;
  const submit = element("button.primary");

  function update() {
    const count = kept().length;
    submit.disabled = count === 0;
    fill(submit, field ? `Name ${counted(count, noun())}` : `Yes, confirm ${count}`);
  }

  async function assign(event) {
    event.preventDefault();
    const name = field?.name() ?? group.identity.name;
    const samples = kept();
    const body = { samples, name, reject: [...leftOut], only_unnamed: true };
    if (name && (await change("assign", body, `Named ${counted(samples.length, noun())} “${name}”.`))) {
      drop();
    }
  }

  async function rejectAll() {
    const samples = group.samples.map((sample) => sample.sample);
    if (await change("reject", { samples, name: group.identity.name }, `These are not “${group.identity.name}”.`)) {
      drop();
    }
  }

  async function eraseKept() {
    if (kept().length > 0 && (await erase(counted(kept().length, noun()), "remove-samples", { samples: kept() }))) {
      drop();
    }
  }

  const button = (classes, label, onclick) => element(classes, { type: "button", onclick }, label);
  const actions = field ? [field.node, submit] : [submit, button("button", "None of these", rejectAll)];
  actions.push(button("button.quiet", "Skip", drop), field && button("button.quiet.danger", "Erase…", eraseKept));
  const tiles = element(
    "div.tiles.leaving-out",
    {},
    group.samples.map((sample) => markableTile(sample, leftOut, update)),
  );
  update();
  return element("form.card.stack", { onsubmit: assign }, groupTitle(group), tiles, element("div.row", {}, actions));
}

function groupTitle(group) {
  const nLater = group.size - group.samples.length;
  const later =
    nLater > 0 && element("p.soft.small", {}, `${nLater.toLocaleString("en")} more will follow after these.`);
  if (group.identity === null) {
    const title = group.size === 1 ? `A ${noun()} like no other` : `${counted(group.size, noun())} that look alike`;
    return element("div", {}, element("h2", {}, title), later);
  }
  const question = element("h2", {}, group.size === 1 ? "Is this " : "Are these ", nameText(group.identity.name), "?");
  const known = element(
    "div.known",
    {},
    element("span.soft.small", {}, "Named so far"),
    group.identity.samples.map(picture),
  );
  return element("div.row.apart", {}, element("div", {}, question, later), known);
}
