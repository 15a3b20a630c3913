// Signing in, and showing the view that the address names.

import { addView } from "./add.js";
import { isSignedIn, signIn } from "./api.js";
import { browseView, identityView } from "./browse.js";
import { checkView } from "./check.js";
import { element, fill } from "./dom.js";
import { gallery, refreshStatus, undo } from "./gallery.js";
import { modelView } from "./model.js";
import { nameView } from "./name.js";
import { failure } from "./samples.js";
import { tidyView } from "./tidy.js";
import { tryView } from "./try.js";

// A view gets the rest of its address, and a signal for when it is left. It returns its elements.
const VIEWS = new Map([
  ["add", addView],
  ["name", nameView],
  ["check", checkView],
  ["browse", browseView],
  ["identity", identityView],
  ["tidy", tidyView],
  ["try", tryView],
  ["model", modelView],
]);

const main = document.querySelector("main");
const nav = document.querySelector("nav");
let currentVisit = new AbortController();

function firstView() {
  if (gallery.n_samples === 0) {
    return "add";
  }
  return gallery.n_unnamed > 0 ? "name" : "browse";
}

function startVisit() {
  currentVisit.abort();
  currentVisit = new AbortController();
  return currentVisit.signal;
}

async function show() {
  if (location.hash.startsWith("#token=")) {
    const token = location.hash.slice("#token=".length);
    history.replaceState(null, "", "#/");
    await tryToken(token);
    return;
  }
  const signal = startVisit();
  let content;
  try {
    if (nav.hidden && !(await isSignedIn())) {
      askForToken();
      return;
    }
    await refreshStatus();
    const [, named, argument] = location.hash.split("/");
    const view = VIEWS.has(named) ? named : firstView();
    markInNavigation(view === "identity" ? "browse" : view);
    content = signal.aborted ? [] : await VIEWS.get(view)(argument && decodeURIComponent(argument), signal);
  } catch (error) {
    content = failure(error, show);
  }
  if (!signal.aborted) {
    nav.hidden = false;
    fill(main, element("div.stack.wide", {}, content));
  }
}

function markInNavigation(view) {
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === `#/${view}` ? "page" : null;
  }
}

async function tryToken(token) {
  try {
    await signIn(token);
  } catch {
    askForToken("That token was not accepted. A generated one changes each time that the server starts.");
    return;
  }
  await show();
}

function askForToken(problem = null) {
  startVisit();
  nav.hidden = true;
  document.getElementById("undo").hidden = true;
  fill(document.getElementById("figures"));
  const input = element("input", { type: "password", placeholder: "Token", ariaLabel: "Token", required: true });
  input.autocomplete = "current-password";
  const onsubmit = (event) => {
    event.preventDefault();
    tryToken(input.value.trim());
  };
  const advice = [
    "Open the whole address that ",
    element("code", {}, "samewise serve"),
    " printed, or give its token here.",
  ];
  const controls = element("div.row", {}, element("div.field", {}, input), element("button.primary", {}, "Sign in"));
  const notice = problem && element("p.notice.error", {}, problem);
  fill(
    main,
    element(
      "form.card.stack",
      { onsubmit },
      element("h1", {}, "This gallery is private"),
      element("p.soft", {}, advice),
      notice,
      controls,
    ),
  );
  input.focus();
}

document.getElementById("undo").onclick = () => undo();
window.addEventListener("signed-out", () => askForToken());
window.addEventListener("redraw", show);
window.addEventListener("hashchange", () => {
  scrollTo(0, 0);
  show();
});
show();
