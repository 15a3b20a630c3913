"""Measuring a decision rule on held-out scores. `fit` and `calibrate` both do this."""

from collections.abc import Sequence

from samewise.core.command import option
from samewise.core.diagnostics import note, warn
from samewise.metrics.calibration import fit_calibration
from samewise.metrics.rates import FEW_ERRORS, OperatingPoint, check_fmr
from samewise.metrics.tail import Tail
from samewise.metrics.targets import Target
from samewise.model.decision_rule import DecisionRule
from samewise.prepare.examples import Examples
from samewise.scoring.scorer import Scorer
from samewise.verification.analysis import FOR_THE_LIST, listed_fmr, pool_exhaustive
from samewise.verification.fold_scores import ScoredFold, score_single_samples
from samewise.verification.protocols import Protocol
from samewise.verification.set_trials import measure_sets

HIGH_FNMR = 0.5
"""A threshold gets a warning if it rejects more same pairs than it accepts."""


def check_support(examples: Examples, target: Target) -> None:
    """Refuse a target FMR that the examples have too few different pairs to measure, before any work is done."""
    if target.fmr is not None:
        check_fmr(target.fmr, examples.n_different())


def measure_decision_rule(
    scored_folds: Sequence[ScoredFold], test_scorers: Sequence[Scorer], protocol: Protocol, target: Target, seed: int
) -> DecisionRule:
    """Set a threshold, a calibration and a tail from the pooled scores of the test folds.

    Parameters
    ----------
    scored_folds : sequence of ScoredFold
        The held-out scores of each of the protocol's folds.
    test_scorers : sequence of Scorer
        For each fold, the scorer that gave those scores.
    protocol : Protocol
        The examples and their folds.
    target : Target
        What to set the threshold for.
    seed : int
        The seed for sampling the sets whose means are scored.

    Returns
    -------
    DecisionRule
        The rule without notes, which the caller adds.
    """
    if protocol.examples.n_means > 0:
        # The list compares sets. The rule is for single samples, and its table then covers sets of every size.
        folds = zip(test_scorers, protocol.folds, strict=True)
        scored_folds = [score_single_samples(scorer, protocol, fold, seed) for scorer, fold in folds]
    trials = pool_exhaustive(scored_folds)
    point = target.point(trials)
    _warn_of_high_fnmr(point, target)
    _warn_of_uncertain_cost(point, target)
    _compare_with_listed_pairs(point, scored_folds)

    calibration = None
    if trials.same.any():
        calibration = fit_calibration(trials)

    tail = Tail.of(trials.curve, None if trials.couples is None else trials.couples.n_identities)
    sets = measure_sets(test_scorers, protocol, tail, calibration, seed)
    return DecisionRule(point, calibration, tail, sets)


def _warn_of_high_fnmr(point: OperatingPoint, target: Target) -> None:
    """Warn if the threshold rejects most same pairs. An unknown FNMR is NaN, and gets no warning."""
    if point.fnmr.value > HIGH_FNMR:
        advice = "better vectors would help"
        if target.is_fmr:
            advice = f"raise {option('fmr')}, or get better vectors"
        warn("high-fnmr", f"this threshold rejects {point.fnmr} of same pairs; {advice}", is_personal=False)


def _warn_of_uncertain_cost(point: OperatingPoint, target: Target) -> None:
    """Warn if a threshold of least cost rests on few errors of either kind."""
    if target.costs is None:
        return
    if point.fmr.few_errors or point.fnmr.few_errors:
        warn(
            "least-cost-on-few-errors",
            f"the threshold of least cost rests on fewer than {FEW_ERRORS} errors of one kind, so its rates are "
            "uncertain; rely on their intervals",
            is_personal=False,
        )


def _compare_with_listed_pairs(point: OperatingPoint, scored_folds: Sequence[ScoredFold]) -> None:
    """Report the FMR on the listed different pairs, and warn if it is clearly higher than on all different pairs."""
    fmr_on_list = listed_fmr(scored_folds, point.threshold)
    if fmr_on_list is None:
        return
    both_rates = f"{fmr_on_list} of the listed different pairs, and {point.fmr} of all different pairs"
    if fmr_on_list.low > point.fmr.high:
        warn(
            "hard-pair-list",
            f"the list is harder than random pairs: the threshold accepts {both_rates}. {FOR_THE_LIST}",
            is_personal=False,
        )
    else:
        note("listed-fmr", f"The threshold accepts {both_rates}.")
