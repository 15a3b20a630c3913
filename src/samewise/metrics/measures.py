"""The summary measures of a system: those of verification over folds of trials, and BCubed for grouping."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samewise.core.arrays import Floats, Ints
from samewise.metrics.intervals import Estimate, mean_eer
from samewise.metrics.rates import OperatingPoint, point_for
from samewise.metrics.targets import Costs
from samewise.metrics.trials import Trials

USUAL_FMRS = (1e-2, 1e-3, 1e-4, 1e-5)
"""The FMRs at which papers usually quote the FNMR."""

ACCURACY_FOLDS = 10
"""A single fold is split into so many to measure accuracy. It is the number in the LFW protocol."""

ACCURACY_THRESHOLDS = 50_000
"""With more distinct scores, accuracy tries an evenly spaced subset of at least so many as thresholds. That bounds the
memory, and the thresholds still lie far closer together than accuracy is reported."""

_SAME = 0
_DIFFERENT = 1
"""The positions of the two kinds of pair along an axis of counts."""


@dataclass(frozen=True)
class Measures:
    """The measures of one verification system. Rates are fractions.

    The EER, the AUC and the accuracy are means over the folds. The other measures pool the folds' trials.

    Attributes
    ----------
    eer : float
        The equal error rate.
    eer_interval : tuple of (float, float)
        Its 95% confidence interval.
    fold_eers : tuple of float
        The EER of each fold.
    at_eer : OperatingPoint
        The threshold at which the two error rates are nearest.
    at_fmr : tuple of OperatingPoint
        The threshold for the target FMR, and then one for each of the usual FMRs that the pairs can support.
    auc : float
        The area under the ROC.
    accuracy : float
        The balanced accuracy of each fold, at a threshold that was chosen on the other folds.
    min_dcf : float
        The least normalised detection cost.
    cllr : float or None
        The log-likelihood-ratio cost in bits, or None if the scores are not known to be log-likelihood ratios.
    min_cllr : float
        The Cllr after the best monotonic calibration.
    kl_divergence : float
        KL(same || different) between the two distributions of scores, in nats.
    n_same, n_different : int
        The number of pairs of each kind.
    """

    eer: float
    eer_interval: tuple[float, float]
    fold_eers: tuple[float, ...]
    at_eer: OperatingPoint
    at_fmr: tuple[OperatingPoint, ...]
    auc: float
    accuracy: float
    min_dcf: float
    cllr: float | None
    min_cllr: float
    kl_divergence: float
    n_same: int
    n_different: int


class BCubed(NamedTuple):
    """How well some groups agree with the true identities."""

    precision: float
    recall: float


def measure(
    folds: Sequence[Trials],
    log_ratios: Floats | None,
    fmr: float,
    costs: Costs | None,
    exhaustive: Trials | None = None,
) -> Measures:
    """Return every measure of a verification system.

    Parameters
    ----------
    folds : sequence of Trials
        The trials of each fold.
    log_ratios : ndarray or None
        The log-likelihood ratio of each trial, fold after fold, if the scores are calibrated.
    fmr : float
        The target FMR.
    costs : Costs or None
        The parameters of the detection cost, or None for the defaults.
    exhaustive : Trials, optional
        The fullest set of trials, for the thresholds at low FMRs and for the detection cost. It is given if and only
        if Samewise computed the scores. By default the folds are pooled.
    """
    pooled = Trials.pooled(folds)
    are_computed = exhaustive is not None
    if exhaustive is None:
        exhaustive = pooled
    if costs is None:
        costs = Costs()

    eer = mean_eer(folds)
    at_eer = point_for(pooled, None, are_computed)
    target_fmrs = [fmr, *_other_supported_fmrs(fmr, exhaustive)]
    at_fmr = tuple(point_for(exhaustive, target, are_computed) for target in target_fmrs)
    return Measures(
        eer=eer.value,
        eer_interval=_eer_interval(eer, at_eer),
        fold_eers=tuple(fold.curve.eer() for fold in folds),
        at_eer=at_eer,
        at_fmr=at_fmr,
        auc=float(np.mean([fold.curve.auc() for fold in folds])),
        accuracy=held_out_accuracy(folds, pooled),
        min_dcf=exhaustive.curve.min_dcf(costs.effective_prior),
        cllr=None if log_ratios is None else pooled.cllr(log_ratios),
        min_cllr=pooled.curve.min_cllr(),
        kl_divergence=pooled.curve.kl_divergence(),
        n_same=at_eer.fnmr.pairs,
        n_different=at_eer.fmr.pairs,
    )


def _other_supported_fmrs(target_fmr: float, trials: Trials) -> list[float]:
    """Return the usual FMRs, other than the target, that allow at least one false match in these trials."""
    n_different = trials.count(~trials.same)
    return [fmr for fmr in USUAL_FMRS if fmr != target_fmr and fmr * n_different >= 1]


def _eer_interval(eer: Estimate, at_eer: OperatingPoint) -> tuple[float, float]:
    """Return the 95% interval of an EER. It is a Wilson interval that allows for pairs which share an identity."""
    if eer.value == 0:
        # With no error seen, the EER is only as sure as the less sure of the two rates.
        return 0.0, max(at_eer.fmr.high, at_eer.fnmr.high)

    # The mean of two rates has at least a quarter of the variance of either. So it is worth at most four times the
    # pairs of the rarer kind, and never more than all the pairs that there are.
    n_same = at_eer.fnmr.pairs
    n_different = at_eer.fmr.pairs
    max_effective_pairs = min(n_same + n_different, 4 * min(n_same, n_different))
    interval = eer.influence.spread().interval(eer.value, max_effective_pairs)
    return interval.low, interval.high


def held_out_accuracy(folds: Sequence[Trials], pooled: Trials) -> float:
    """Return the mean accuracy of each fold at the threshold that is best on the other folds, as in LFW.

    Same and different pairs weigh equally, so a fold's accuracy is 1 - (FMR + FNMR) / 2. A single fold is first split
    at random into `ACCURACY_FOLDS`. `pooled` holds the trials of all the folds.
    """
    scores = pooled.curve.scores
    stride = max(len(scores) // ACCURACY_THRESHOLDS, 1)
    thresholds = scores[::stride]

    counts = np.array([_counts_between(fold, thresholds) for fold in folds])  # (n_folds, 2, n_thresholds)
    if len(folds) == 1:
        counts = _split_at_random(counts[0])
    n_pairs = counts.sum(axis=2)  # (n_folds, 2)

    n_rejected = np.cumsum(counts, axis=2) - counts
    false_non_matches = n_rejected[:, _SAME]
    false_matches = n_pairs[:, _DIFFERENT, None] - n_rejected[:, _DIFFERENT]
    errors = np.stack([false_non_matches, false_matches], axis=1)  # (n_folds, 2, n_thresholds)

    held_out_errors = _errors_at_held_out_thresholds(errors, n_pairs)  # (n_folds, 2)
    fnmr = _mean_rate(held_out_errors[:, _SAME], n_pairs[:, _SAME])
    fmr = _mean_rate(held_out_errors[:, _DIFFERENT], n_pairs[:, _DIFFERENT])
    return float(1 - (fnmr + fmr) / 2)


def _counts_between(trials: Trials, thresholds: Floats) -> Floats:
    """Count the same and the different pairs from each threshold up to the next. The shape is (2, n_thresholds)."""
    curve = trials.curve
    points = np.append(np.searchsorted(curve.scores, thresholds), len(curve.scores))
    same_counts = np.diff(curve.misses[points])
    different_counts = -np.diff(curve.false_matches[points])
    return np.stack([same_counts, different_counts])


def _split_at_random(counts: Floats) -> Ints:
    """Share out counts among `ACCURACY_FOLDS` folds, along a new first axis.

    Splitting the counts, and not the pairs, makes the result independent of the order of the pairs.
    """
    whole_counts = counts.round().astype(np.int64)
    equal_chances = np.full(ACCURACY_FOLDS, 1 / ACCURACY_FOLDS)
    shares = np.random.default_rng(0).multinomial(whole_counts, equal_chances)
    return np.moveaxis(shares, -1, 0)


def _errors_at_held_out_thresholds(errors: Floats, n_pairs: Floats) -> Floats:
    """Return each fold's errors of both kinds, at the threshold with the least mean error rate on the other folds."""
    errors_elsewhere = errors.sum(axis=0) - errors
    pairs_elsewhere = np.maximum(n_pairs.sum(axis=0) - n_pairs, 1)
    rates_elsewhere = errors_elsewhere / pairs_elsewhere[:, :, None]
    mean_rates_elsewhere = rates_elsewhere.mean(axis=1)  # (n_folds, n_thresholds)

    held_out_errors = []
    for fold_errors, mean_rates in zip(errors, mean_rates_elsewhere, strict=True):
        best_threshold = _middle_argmin(mean_rates)
        held_out_errors.append(fold_errors[:, best_threshold])
    return np.array(held_out_errors)


def _middle_argmin(values: Floats) -> int:
    """Return the index of the least value. Where several tie, up to rounding, it is the middle one of them."""
    tied_indices = np.flatnonzero(values <= values.min() + 1e-12)
    return int(tied_indices[len(tied_indices) // 2])


def _mean_rate(errors: Floats, n_pairs: Floats) -> float:
    """Return the mean error rate of the folds that have any pairs."""
    has_pairs = n_pairs > 0
    return float(np.mean(errors[has_pairs] / n_pairs[has_pairs]))


def bcubed(groups: Ints, identities: Ints) -> BCubed:
    """Return the BCubed precision and recall of a grouping (Bagga and Baldwin).

    Both arguments have shape (n_samples,), and hold numbers from 0. A sample's *overlap* is the number of samples that
    have both its group and its identity, itself included. Then, with means over the samples:

        precision = mean of overlap / the size of the sample's group
        recall = mean of overlap / the number of samples of its identity
    """
    cell_keys = identities * (groups.max() + 1) + groups
    _, cell_of_sample, cell_sizes = np.unique(cell_keys, return_inverse=True, return_counts=True)
    overlaps = cell_sizes[cell_of_sample]
    group_sizes = np.bincount(groups)[groups]
    identity_sizes = np.bincount(identities)[identities]
    precision = float(np.mean(overlaps / group_sizes))
    recall = float(np.mean(overlaps / identity_sizes))
    return BCubed(precision, recall)
