// The view of what looks wrong: one identity under two names, and samples under the wrong name.

import { get } from "./api.js";
import { counted, element, heading, nameText } from "./dom.js";
import { change, noun, redraw } from "./gallery.js";
import { fewPictures, identityLink, pagedList, picture, wholePhotoButton } from "./samples.js";

export function tidyView() {
  const lookalikes = pagedList({
    fetchPage: (offset) => get("review/lookalikes", { offset }),
    keyOf: (couple) => JSON.stringify([couple.identity.name, couple.other.name]),
    draw: lookalikeCard,
    empty: () => element("p.card.soft", {}, "No two names look alike. There is nothing to do here."),
  });
  const misfiled = pagedList({
    fetchPage: (offset) => get("review/misfiled", { offset }),
    keyOf: (item) => item.sample.sample,
    draw: misfiledCard,
    empty: () => element("p.card.soft", {}, "Nothing looks misfiled. There is nothing to do here."),
  });
  const section = (title, list) => element("section.stack.tight", {}, element("h2", {}, title), list);
  return [
    heading("Tidy up", "A wrong name makes Samewise less sure of everyone, so these are worth a look."),
    section("One identity under two names?", lookalikes),
    section("Under the wrong name?", misfiled),
  ];
}

function summary(label, identity) {
  const size = element("span.soft.small", {}, ` · ${counted(identity.size, noun())}`);
  return element("div.stack.tight", {}, element("h3", {}, label, identityLink(identity), size), fewPictures(identity));
}

function changeButton(label, onDone, route, body, text) {
  return element("button", { onclick: async () => (await change(route, body, text)) && onDone() }, label);
}

function lookalikeCard({ identity, other }, drop) {
  // A merge takes a name away, which other cards may show. So the whole view is drawn anew.
  const mergeButton = ({ name }, { name: into }) =>
    changeButton(["Merge as ", nameText(into)], redraw, "merge", { name, into }, `Merged “${name}” into “${into}”.`);
  const actions = [
    mergeButton(other, identity),
    mergeButton(identity, other),
    element("button.quiet", { onclick: drop }, "Leave them"),
  ];
  const both = element("div.columns", {}, summary("", identity), summary("", other));
  return element("div.card.stack", {}, both, element("div.row", {}, actions));
}

function misfiledCard({ sample, identity, resembles }, drop) {
  const samples = [sample.sample];
  const actions = [
    changeButton(
      ["Not ", nameText(identity.name)],
      drop,
      "reject",
      { samples, name: identity.name },
      "Took its name off.",
    ),
    element("button.quiet", { onclick: drop }, "Leave it"),
  ];
  if (resembles !== null) {
    const { name } = resembles;
    actions.unshift(
      changeButton(["Move to ", nameText(name)], drop, "assign", { samples, name }, `Moved it to “${name}”.`),
    );
  }
  const others = { ...identity, samples: identity.samples.filter((one) => one.sample !== sample.sample) };
  const identities = element(
    "div.columns",
    {},
    summary("Filed as ", others),
    resembles && summary("Looks like ", resembles),
  );
  const suspect = element("div", {}, picture(sample), wholePhotoButton(sample));
  return element("div.card.beside", {}, suspect, element("div.stack", {}, identities, element("div.row", {}, actions)));
}
