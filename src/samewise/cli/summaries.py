"""Evaluations and models, as a terminal shows them.

This module imports NumPy, so a command imports it only when it runs.
"""

from collections.abc import Sequence
from typing import Any

from samewise.cli import output
from samewise.metrics.rates import (
    FEW_ERRORS,
    POPULATION_CAVEAT,
    OperatingPoint,
    Rate,
    aim_text,
    interval_text,
    percent,
    rate_text,
    rates_table,
    target_text,
)
from samewise.model.model import FORMAT, Model
from samewise.report.verdict import advice, answer, cllr_text, threshold_text
from samewise.verification.results import SEEN, Evaluation, GroupRates, Result, Suspect, plain

MAX_SUSPECTS_SHOWN = 5
"""How many possibly mislabelled samples are printed. It keeps the summary short, and --json gives the rest."""

BRIEF_CAVEAT = "The rates hold only for new identities of the same population. --verbose or --report shows more."
SEEN_CAVEAT = f"{SEEN}: the tests are of identities that trained, so these rates do not hold for new ones."
FEW_ERRORS_FOOTNOTE = f"* fewer than {FEW_ERRORS} errors: too few to plan on"


def show_brief_evaluation(evaluation: Evaluation) -> None:
    """Print the answer, the table of methods and what to do next."""
    _show_answer(evaluation)
    if _has_starred_rate(evaluation):
        output.print_text(FEW_ERRORS_FOOTNOTE, "dim")
    else:
        output.print_text()
    _show_advice(evaluation, BRIEF_CAVEAT)


def show_full_evaluation(evaluation: Evaluation) -> None:
    """Print what the brief form does, and also the other measures, the thresholds and the notes."""
    _show_answer(evaluation)
    _show_measures(evaluation)
    _show_operating_points(evaluation)
    _show_suspects(evaluation.suspects)
    _show_protocol(evaluation)
    output.print_text(FEW_ERRORS_FOOTNOTE, "dim")
    _show_advice(evaluation, POPULATION_CAVEAT)


def show_model(model: Model) -> None:
    """Print a model's method, its threshold with the error rates, and its notes and warnings."""
    _show_model_with_notes(model, model.notes)


def show_new_model(model: Model) -> None:
    """Print a model that this command has just made. Its warnings are left out, since they follow the answer."""
    notes = [str(diagnostic) for diagnostic in model.diagnostics if not diagnostic.is_warning]
    _show_model_with_notes(model, notes)


def model_json(model: Model) -> dict[str, Any]:
    """Return what --json prints of a model."""
    recipe = None
    if model.recipe is not None:
        recipe = {"kind": model.recipe.kind, "parameters": dict(model.recipe.parameters)}

    scorer = model.scorer
    return {
        "format_version": FORMAT.version,
        "method": model.method,
        "width": model.width,
        "rank": scorer.rank,
        "steps": step_names(model),
        "head": scorer.head.name,
        "cohort": scorer.head.cohort_size(),
        "landmarks": scorer.stored_rows,
        "threshold": model.threshold,
        "operating_point": plain(model.operating_point),
        "calibration": plain(model.decision_rule.calibration),
        "feature_names": model.feature_names,
        "recipe": recipe,
        "notes": model.notes,
    }


def step_names(model: Model) -> list[str]:
    """Return the names of the steps that a vector goes through before it is scored."""
    return [type(step).__name__ for step in model.scorer.steps]


def _show_answer(evaluation: Evaluation) -> None:
    """Print the answer, the table of methods, and any rates by group or site that the user asked for."""
    for sentence in answer(evaluation):
        output.print_text(sentence, "bold")
    methods = evaluation.summary_table()
    output.print_bare_table(methods.headings, methods.rows)

    subject = evaluation.subject
    _show_group_rates(subject.groups, "group", "Groups, at the one shared threshold")
    _show_group_rates(subject.sites, "site", "Sites, at a threshold that was set without them")


def _show_group_rates(groups: Sequence[GroupRates], heading: str, title: str) -> None:
    if not groups:
        return
    rows = []
    for group in groups:
        interval = ""
        if group.fmr is not None:
            interval = interval_text(group.fmr.low, group.fmr.high)
        rows.append([group.name, rate_text(group.fmr), interval, rate_text(group.fnmr)])
    output.print_table([heading, "FMR", "95% interval", "FNMR"], rows, title)


def _has_starred_rate(evaluation: Evaluation) -> bool:
    """Return whether any rate that `_show_answer` prints rests on few errors, and so has a star."""
    rates: list[Rate | None] = [result.at_fmr[0].fnmr for result in evaluation.results]
    for group in (*evaluation.subject.groups, *evaluation.subject.sites):
        rates.extend([group.fmr, group.fnmr])
    return any(rate is not None and rate.few_errors for rate in rates)


def _show_advice(evaluation: Evaluation, caveat: str) -> None:
    """Print what to do next, and what the rates hold for. `caveat` is for a test on new identities."""
    for sentence in advice(evaluation):
        output.print_text(sentence)
    if evaluation.subject.operating_point.fmr.few_errors:
        output.mark_as_said("few-false-matches")
    if evaluation.on_seen_identities:
        output.print_text(SEEN_CAVEAT)
        output.mark_as_said("tested-on-seen-identities")
    else:
        output.print_text(caveat)


def _show_measures(evaluation: Evaluation) -> None:
    """Print each method's measures, apart from its error rates."""
    headings = ["method", "accuracy", "AUC", "minDCF", "Cllr", "min Cllr", "K-L"]
    rows = [_measures_row(result) for result in evaluation.results]
    output.print_table(headings, rows)
    if evaluation.subject.cllr is None:
        output.print_text("Cllr is for log-likelihood ratios only; if the scores are such, say so with --llr.", "dim")


def _measures_row(result: Result) -> list[str]:
    return [
        result.method,
        percent(result.accuracy),
        f"{result.auc:.4f}",
        f"{result.min_dcf:.3f}",
        cllr_text(result),
        f"{result.min_cllr:.3f}",
        f"{result.kl_divergence:.3f}",
    ]


def _show_operating_points(evaluation: Evaluation) -> None:
    """Print the error rates at equal errors and at each target FMR, from the most lenient target to the strictest."""
    subject = evaluation.subject
    at_targets = sorted(subject.at_fmr, key=lambda point: point.threshold)
    points = [subject.at_eer, *at_targets]
    targets = ["equal errors", *(_target_name(point) for point in at_targets)]

    rows = []
    for target, point in zip(targets, points, strict=True):
        row = [target]
        if evaluation.has_usable_threshold:
            row.append(threshold_text(evaluation, subject, point.threshold))
        row.extend([rate_text(point.fmr), rate_text(point.fnmr)])
        rows.append(row)

    if evaluation.has_usable_threshold:
        title = f"Thresholds of {subject.method}, if set on these scores"
        output.print_table(["target", "threshold", "FMR", "FNMR"], rows, title)
    else:
        title = f"Error rates of {subject.method} for each target"
        output.print_table(["target", "FMR", "FNMR"], rows, title)

    if at_targets[0].fmr.pairs != subject.n_different:
        output.print_text("The FMR rows count every different pair of each test fold, not only the listed ones.", "dim")


def _target_name(point: OperatingPoint) -> str:
    return f"FMR {target_text(point.target_fmr or 0)}"


def _show_suspects(suspects: Sequence[Suspect]) -> None:
    """Print the samples that are most likely to be mislabelled, if there are any."""
    if not suspects:
        return
    headings = ["id", "labelled", "score against its own", "resembles"]
    rows = []
    for suspect in suspects[:MAX_SUSPECTS_SHOWN]:
        rows.append([suspect.id, suspect.identity, f"{suspect.mean_score:.4g}", suspect.resembles or ""])
    output.print_table(headings, rows, "Most likely to be mislabelled")


def _show_protocol(evaluation: Evaluation) -> None:
    """Print what was tested and how, and each method's notes."""
    output.print_text()
    output.print_text(f"{evaluation.data}; {evaluation.protocol}.")
    for result in evaluation.results:
        for text in result.notes:
            output.print_text(text, "dim")


def _show_model_with_notes(model: Model, notes: Sequence[str]) -> None:
    output.print_text(f"Method {model.method}, for vectors of width {model.width:,}.", "bold")
    if model.recipe is not None:
        output.print_text(f"It makes its own vectors from photos ({model.recipe.kind}).")
    _show_threshold(model.operating_point)
    if notes:
        output.print_text()
    for text in notes:
        output.print_text(text)


def _show_threshold(point: OperatingPoint | None) -> None:
    if point is None:
        output.print_text("It has no threshold yet; `samewise calibrate` gives it one.")
        return
    rates = rates_table(point)
    title = f"Threshold {point.threshold:.9g}, set for {aim_text(point)}"
    output.print_table(rates.headings, rates.rows, title)
    output.print_text()
    output.print_text(POPULATION_CAVEAT)
