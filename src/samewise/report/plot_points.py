"""The points that the plots draw. Their number does not grow with the number of pairs."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from samewise.core.arrays import Floats, Ints
from samewise.metrics.calibration import fit_calibration
from samewise.metrics.curve import Curve
from samewise.verification.results import Result

OUTLINE_LEVELS = 200
"""A curve is drawn where each rate crosses so many levels. More would be smoother, and make a larger report."""

MAX_DEVIATE = 6
"""The levels run between normal deviates of plus and minus this, which is down to a rate of about 1e-9."""

RELIABILITY_BINS = 10
MIN_PAIRS_PER_BIN = 10
"""A bin of the calibration plot with fewer pairs is left out, because its share would be mostly noise."""


class Outline(NamedTuple):
    """The error rates at the points of a curve that are drawn."""

    fmr: Floats
    fnmr: Floats


class Reliability(NamedTuple):
    """For each bin of a reliability diagram, the mean stated probability and the share of pairs that are the same."""

    stated: Floats
    observed: Floats


def evidence_curve(result: Result) -> Curve:
    """Return the curve of a result's log-likelihood ratios. Scores that are no such ratios are calibrated first."""
    trials = result.trials
    assert trials is not None
    log_ratios = result.log_ratios
    if log_ratios is None:
        log_ratios = fit_calibration(trials).log_likelihood_ratio(trials.scores)
    return Curve.of(trials.same, log_ratios, trials.weights)


def outline(curve: Curve) -> Outline:
    """Return the error rates at a few hundred points of a curve, which are enough to draw it."""
    points = outline_points(curve)
    return Outline(curve.fmr[points], curve.fnmr[points])


def outline_points(curve: Curve) -> Ints:
    """Return the numbers of the points that are drawn.

    They are its two ends, and the points on either side of where FMR or FNMR crosses a level. The levels are evenly
    spaced normal deviates, so they are densest in the tails.
    """
    levels = ndtr(np.linspace(-MAX_DEVIATE, MAX_DEVIATE, OUTLINE_LEVELS))
    fmr_crossings = np.searchsorted(-curve.fmr, -levels)  # The search needs ascending values.
    fnmr_crossings = np.searchsorted(curve.fnmr, levels)
    crossings = np.concatenate([fmr_crossings, fnmr_crossings])
    ends = [0, len(curve.scores)]
    return np.unique(np.concatenate([crossings - 1, crossings, ends]))


def reliability(result: Result) -> Reliability:
    """Return the points of a reliability diagram, one for each tenth of stated probability that has enough pairs.

    Same and different pairs weigh equally in total, as the stated probabilities assume.
    """
    curve = evidence_curve(result)

    # These arrays have one value for each distinct score.
    stated = expit(curve.scores)
    bins = np.minimum(RELIABILITY_BINS * stated, RELIABILITY_BINS - 1).astype(np.int64)
    same_weights = np.diff(curve.fnmr)
    different_weights = -np.diff(curve.fmr)
    weights = same_weights + different_weights
    n_pairs = np.diff(curve.misses - curve.false_matches)

    has_enough_pairs = np.bincount(bins, weights=n_pairs) >= MIN_PAIRS_PER_BIN

    def sum_in_bins(values: Floats) -> Floats:
        return np.bincount(bins, weights=values)[has_enough_pairs]

    bin_weights = sum_in_bins(weights)
    mean_stated = sum_in_bins(weights * stated) / bin_weights
    share_same = sum_in_bins(same_weights) / bin_weights
    return Reliability(mean_stated, share_same)
