"""What an evaluation means, in plain words: which method to use, and which errors to expect.

The command line and the HTML report share these statements, and the way in which scores and thresholds are written.
"""

from collections.abc import Iterator

import numpy as np

from samewise.learners.names import DEFAULT, PLAIN
from samewise.metrics.rates import FEW_ERRORS, POPULATION_CAVEAT, Rate, aim_text, interval_text, p_text, percent
from samewise.verification.analysis import FOR_THE_LIST
from samewise.verification.results import SIGNIFICANCE_LEVEL, Evaluation, Result, left_out_text
from samewise.verification.thresholds import HIGH_FNMR

MIN_DIGITS = 4
"""A threshold is written with at least so many significant digits."""

EXACT_DIGITS = 17
"""So many significant digits give back any float64 exactly."""


def verdict(evaluation: Evaluation) -> list[str]:
    """Return all the statements about `evaluation.subject`, with the headline first.

    They are plain text that may hold users' names, so they must be escaped before they go into markup.
    """
    return [*answer(evaluation), *advice(evaluation), POPULATION_CAVEAT]


def answer(evaluation: Evaluation) -> list[str]:
    """Return the statements that say how well the subject does, and whether learning helped."""
    return [*_headline(evaluation), *_comparison_with_baseline(evaluation)]


def advice(evaluation: Evaluation) -> list[str]:
    """Return the statements about the threshold, and about how far to trust the error rates."""
    return [
        *_threshold_advice(evaluation),
        *left_out_text(evaluation),
        *_doubts(evaluation.subject),
        *_worst_groups_and_sites(evaluation.subject),
    ]


def sign(evaluation: Evaluation) -> int:
    """Return the factor that turns a score back into the user's own number. It is -1 if those were distances."""
    return -1 if evaluation.lower_is_same else 1


def score_name(evaluation: Evaluation) -> str:
    """Return what the user's own numbers are called."""
    return "distance" if evaluation.lower_is_same else "score"


def cllr_text(result: Result) -> str:
    """Write a result's Cllr, or "n/a" if it has none."""
    if result.cllr is None:
        return "n/a"
    return f"{result.cllr:.3f}"


def threshold_text(evaluation: Evaluation, result: Result, threshold: float) -> str:
    """Write a threshold in the user's own sign, with enough digits to give every tested pair the same verdict."""
    rounded = _round_to_digits(threshold, _digits_needed(result, threshold))
    return str(_in_users_sign(evaluation, rounded)).removesuffix(".0")


def score_text(evaluation: Evaluation, score: float) -> str:
    """Write one of the subject's scores in the user's own sign, with as many digits as its threshold needs."""
    subject = evaluation.subject
    digits = _digits_needed(subject, subject.operating_point.threshold)
    with_trailing_zeros = f"{_in_users_sign(evaluation, score):#.{digits}g}"
    return with_trailing_zeros.removesuffix(".")


def _in_users_sign(evaluation: Evaluation, score: float) -> float:
    return sign(evaluation) * score + 0.0  # Adding zero turns -0.0 into 0.0.


def _round_to_digits(value: float, significant_digits: int) -> float:
    return float(f"{value:.{significant_digits}g}")


def _digits_needed(result: Result, threshold: float) -> int:
    """Return the fewest significant digits with which a threshold still rejects exactly the same scores."""
    assert result.exhaustive_trials is not None
    sorted_scores = result.exhaustive_trials.curve.scores
    candidates = [_round_to_digits(threshold, digits) for digits in range(MIN_DIGITS, EXACT_DIGITS + 1)]
    n_rejected = np.searchsorted(sorted_scores, candidates)
    agrees_with_exact = n_rejected == n_rejected[-1]
    return MIN_DIGITS + int(np.argmax(agrees_with_exact))


def _headline(evaluation: Evaluation) -> Iterator[str]:
    """State the subject's EER. A method is recommended only if it was compared with others and beats guessing."""
    subject = evaluation.subject
    eer_low, eer_high = subject.eer_interval
    eer_clause = f"equal error rate (EER) is {percent(subject.eer)} (95% interval {interval_text(eer_low, eer_high)})"
    may_be_guessing = eer_high >= 0.5

    if evaluation.kind == "scores":
        yield f"The {eer_clause}."
    elif evaluation.kind == "model":
        yield f"The {subject.method} model's {eer_clause}."
    elif len(evaluation.results) > 1 and not may_be_guessing:
        yield f"Use the {subject.method} method: its {eer_clause}."
    else:
        yield f"With {subject.method}, the {eer_clause}."
    if may_be_guessing:
        yield "That is not clearly better than guessing, which gives 50%."


def _comparison_with_baseline(evaluation: Evaluation) -> Iterator[str]:
    """State the outcome of the paired test against the baseline, if there was one."""
    challenger = _challenger(evaluation)
    if challenger is None:
        return
    test = challenger.versus_baseline
    assert test is not None
    baseline = evaluation[test.baseline]
    figures = f"the EER is {_eer_text(challenger)} against {_eer_text(baseline)} ({p_text(test.p_value)})"
    is_clear = test.p_value < SIGNIFICANCE_LEVEL

    if _is_learned(challenger) and not _is_learned(baseline):
        if is_clear:
            outcome = "helped" if test.difference < 0 else "made it worse"
            yield f"Learning {outcome}: {figures}."
        else:
            yield f"Learning did not clearly help: {figures}."
            if _default_method_leads(evaluation, baseline):
                yield f"The default of fit, {DEFAULT}, is as sound a choice: its EER is lower, if not clearly."
        return

    outcome = "is not clearly better"
    if is_clear:
        outcome = "is better" if test.difference < 0 else "is worse"
    yield f"Compared with {baseline.method}, {challenger.method} {outcome}: {figures}."
    if _is_learned(baseline):
        yield "To see whether learning helps at all, add cosine or euclidean to the methods."


def _challenger(evaluation: Evaluation) -> Result | None:
    """Return the result whose test against the baseline is worth stating, or None if there was no test.

    It is the subject, unless that is the baseline itself. Then it is the best learned method, or else the best other.
    """
    if evaluation.subject.versus_baseline is not None:
        return evaluation.subject
    rivals = _tested_against_baseline(evaluation)
    learned_rivals = [result for result in rivals if _is_learned(result)]
    return min(learned_rivals or rivals, key=lambda result: result.eer, default=None)


def _tested_against_baseline(evaluation: Evaluation) -> list[Result]:
    return [result for result in evaluation.results if result.versus_baseline is not None]


def _default_method_leads(evaluation: Evaluation, baseline: Result) -> bool:
    """Return whether the default method of `fit` was tested, and has a lower EER than the baseline."""
    rivals = _tested_against_baseline(evaluation)
    return any(result.method == DEFAULT and result.eer < baseline.eer for result in rivals)


def _is_learned(result: Result) -> bool:
    return result.method not in PLAIN


def _eer_text(result: Result) -> str:
    return f"{percent(result.eer)} for {result.method}"


def _threshold_advice(evaluation: Evaluation) -> Iterator[str]:
    """State the subject's operating point, and what follows from it."""
    subject = evaluation.subject
    point = subject.operating_point
    yield _operating_point_text(evaluation)

    if subject.listed_fmr is not None:
        statement = f"Of the listed different pairs alone, it accepts {subject.listed_fmr}."
        if subject.listed_fmr.low > point.fmr.high:
            statement += f" The list is harder than random pairs. {FOR_THE_LIST}."
        yield statement
    if point.target_fmr is not None and point.fnmr.value > HIGH_FNMR:
        yield "So most same pairs are rejected: a higher FMR, or better vectors, would let more through."
    if not evaluation.has_usable_threshold:
        yield "These rates are of models that are not saved: run fit to get a model and its threshold."


def _operating_point_text(evaluation: Evaluation) -> str:
    """State what the threshold was set for and its error rates. Its value is given only if the user can apply it."""
    subject = evaluation.subject
    point = subject.operating_point
    aim = aim_text(point, "a false match rate (FMR)")
    errors = f"accepts {point.fmr} of different pairs and rejects {point.fnmr} of same pairs (the FNMR)"
    if not evaluation.has_usable_threshold:
        return f"Set for {aim}, {subject.method} {errors}."

    comparison = "at most" if evaluation.lower_is_same else "at least"
    threshold = threshold_text(evaluation, subject, point.threshold)
    if evaluation.kind == "model":
        threshold += " (the model's own threshold)"
    return f"For {aim}, accept a pair when its {score_name(evaluation)} is {comparison} {threshold}. That {errors}."


def _doubts(subject: Result) -> Iterator[str]:
    """State the reasons, if any, not to take the measured rates at face value."""
    at_eer = subject.at_eer
    if at_eer.fmr.few_errors or at_eer.fnmr.few_errors:
        yield f"The EER rests on fewer than {FEW_ERRORS} errors of one kind, so go by its interval."

    _, eer_high = subject.eer_interval
    if min(at_eer.fmr.value, at_eer.fnmr.value) > eer_high:
        yield (
            "The EER lets each fold have its own threshold. With one for all, expect more: "
            f"an FMR of {percent(at_eer.fmr.value)} with an FNMR of {percent(at_eer.fnmr.value)}."
        )

    point = subject.operating_point
    if point.target_fmr is not None and point.fmr.low > point.target_fmr:
        yield "The FMR here is clearly above its target: calibrate the model on this population."
    for rate_name, rate in (("FMR", point.fmr), ("FNMR", point.fnmr)):
        if rate.few_errors:
            interval = interval_text(rate.low, rate.high)
            yield f"The {rate_name} rests on fewer than {FEW_ERRORS} errors, so plan on its 95% interval, {interval}."


def _worst_groups_and_sites(subject: Result) -> Iterator[str]:
    """Name the group and the site with the highest FMR and FNMR, where those are clearly above the overall rates."""
    overall = subject.operating_point
    for kind, subsets in (("group", subject.groups), ("site", subject.sites)):
        fmrs = {subset.name: subset.fmr for subset in subsets if subset.fmr is not None}
        fnmrs = {subset.name: subset.fnmr for subset in subsets if subset.fnmr is not None}
        yield from _worst_subset(kind, "FMR", fmrs, overall.fmr)
        yield from _worst_subset(kind, "FNMR", fnmrs, overall.fnmr)


def _worst_subset(kind: str, rate_name: str, rate_of_subset: dict[str, Rate], overall: Rate) -> Iterator[str]:
    """Name the subset with the highest rate, among those whose intervals lie wholly above the overall one."""
    clearly_worse = [name for name, rate in rate_of_subset.items() if rate.low > overall.high]
    if not clearly_worse:
        return
    worst = max(clearly_worse, key=lambda name: rate_of_subset[name].value)
    rate = rate_of_subset[worst]
    caveat = ", from few errors" if rate.few_errors else ""
    yield f'The {rate_name} is clearly higher for the {kind} "{worst}": {rate}{caveat}.'
