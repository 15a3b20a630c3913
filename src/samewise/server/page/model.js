// The view of how reliable the model is, in which it is also refitted and the names are exported.

import { finished, get, post } from "./api.js";
import { confirm } from "./dialogs.js";
import { counted, element, fill, heading, sentence } from "./dom.js";
import { gallery, noun, refreshStatus } from "./gallery.js";

const MIN_NAMES = 4;

const BASIS = {
  none:
    "Samewise has seen too few identities to know how often it errs. So it calls nothing a match yet, and asks " +
    "you instead. Name some groups, and then let it learn.",
  estimated:
    "This is only an estimate, made without any names. Name some groups and let it learn, to get measured figures.",
  measured:
    "This was measured on identities that the model did not learn from. It holds for more of the same kind. " +
    "Other cameras, places or populations can be much worse.",
};

export async function modelView() {
  const rates = element("section.stack");
  const drawRates = async () => fill(rates, ratesOf(await get("model")));
  await drawRates();
  const jobs = await get("jobs");
  const running = jobs.items.find((job) => job.kind === "refit" && ["waiting", "running"].includes(job.state));
  return [
    heading("How far can you trust it?", "No such system is always right. Let a person check anything that matters."),
    rates,
    element("div.columns", {}, learningCard(running, drawRates), exportCard()),
  ];
}

/** Say a rate as "1 in 200", to two figures. A high one is said as "30 in 100". */
function chance(rate) {
  if (rate > 0.15) {
    return `${Math.round(100 * rate)} in 100`;
  }
  return `1 in ${Number((1 / rate).toPrecision(2)).toLocaleString("en")}`;
}

function figure(title, text, detail) {
  return element(
    "div.card.stack.tight",
    {},
    element("h3", {}, title),
    element("p.figure", {}, text),
    element("p.soft.small", {}, detail),
  );
}

function rateFigure(title, rate, pairs) {
  if (rate === null) {
    return figure(title, "Not known yet", "It takes names to measure this.");
  }
  const text = rate.errors === 0 ? "None seen" : `About ${chance(rate.value)}`;
  return figure(title, text, `That is among pairs of ${pairs}. It could be as often as ${chance(rate.high)}.`);
}

function ratesOf(model) {
  const basis = element(model.basis === "measured" ? "p.soft" : "p.notice", {}, BASIS[model.basis]);
  if (model.basis === "none") {
    return [basis];
  }
  const figures = [
    rateFigure("Mixes up two different ones", model.fmr, `${noun()}s of different identities`),
    rateFigure("Fails to recognise the same one", model.fnmr, `${noun()}s of one identity`),
    figure(
      "Gives a stranger a name",
      `Aims at ${chance(model.fpir)}`,
      "That is in a search of the whole gallery. With few names it is less certain.",
    ),
  ];
  const notes = element(
    "ul.small.soft",
    {},
    model.notes.map((note) => element("li", {}, note)),
  );
  const details = element("details", {}, element("summary", {}, "Technical details"), notes);
  const advice = [
    "It is very cautious. One identity under two names causes that, so ",
    tidyLink(),
    " and let it learn again.",
  ];
  const missesMost = model.fnmr !== null && model.fnmr.value > 0.5;
  return [element("div.columns", {}, figures), missesMost && element("p.notice", {}, advice), basis, details];
}

function tidyLink() {
  return element("a", { href: "#/tidy" }, "tidy up");
}

function learningCard(runningJob, onLearned) {
  const outcome = element("div.stack.tight", { ariaLive: "polite" });
  const button = element("button.primary", { disabled: gallery.n_identities < MIN_NAMES }, "Learn from my names…");

  function showProgress(job) {
    const bar = element("progress", { ariaLabel: "Learning" });
    if (job.n_total) {
      Object.assign(bar, { max: job.n_total, value: job.n_done });
    }
    fill(outcome, bar, element("p.soft.small", {}, `${job.activity || "Starting"}… You can go on working meanwhile.`));
  }

  async function follow(startJob) {
    button.disabled = true;
    try {
      const { refit } = await finished(await startJob(), showProgress);
      await Promise.all([refreshStatus(), onLearned()]);
      fill(outcome, element("p.notice", {}, outcomeText(refit)));
    } catch (error) {
      fill(outcome, element("p.notice.error", {}, sentence(error.message)));
    }
    button.disabled = false;
  }

  button.onclick = async () => {
    const text =
      "If the new model is as good or better, it replaces the old one for everyone who uses this gallery. That " +
      "cannot be undone. Your names stay as they are.";
    const lookalikes = await get("review/lookalikes", { limit: 1 }).catch(() => null);
    const advice =
      " Some names look like one identity, and would make it far too cautious. It is best to cancel, and tidy up " +
      "first.";
    if (await confirm("Learn from your names?", [text, lookalikes?.total > 0 && element("b", {}, advice)], "Learn")) {
      follow(() => post("jobs/refit"));
    }
  };
  if (runningJob) {
    follow(() => runningJob);
  }
  const text =
    "Samewise can fit a new model to this gallery, and keeps the old one if that is better. It takes four " +
    "names or more, and helps most once you have checked the doubtful ones.";
  return element(
    "div.card.stack",
    {},
    element("h2", {}, "Let it learn"),
    element("p.soft", {}, text),
    element("div.row", {}, button),
    outcome,
  );
}

function outcomeText(refit) {
  const sentences = [
    refit.replaced ? "The new model is in use." : "The new model was not shown to be as good, so the old one stays.",
  ];
  if (refit.recalibrated) {
    sentences.push("Its figures are now measured on your names.");
  }
  if (refit.eer_before !== null) {
    const percent = (rate) => `${(100 * rate).toFixed(1)}%`;
    const tested = counted(refit.n_identities, "identity", "identities");
    sentences.push(`A test on ${tested} balanced the two kinds of mistake, so it differs from the figures above.`);
    sentences.push(
      `There the old model was wrong ${percent(refit.eer_before)} of the time, and the new one ${percent(refit.eer_after)}.`,
    );
  }
  return sentences.join(" ");
}

function exportCard() {
  const link = (label, name) => element("a.button", { href: `v1/${name}`, download: "" }, label);
  const text = `The table has a row for each ${noun()}, with its name. A backup holds everything, so keep it as safe as the gallery.`;
  const links = element(
    "div.row",
    {},
    link("Export the names as CSV", "names.csv"),
    link("Download a backup", "backup"),
  );
  return element("div.card.stack", {}, element("h2", {}, "Take it with you"), element("p.soft", {}, text), links);
}
