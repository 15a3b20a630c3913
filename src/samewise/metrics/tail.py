"""The upper tail of the different pairs' scores, which gives a threshold for any FMR."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samewise.core.arrays import Floats
from samewise.metrics.curve import Curve

FEWEST_ERRORS = 5
"""Thresholds are measured down to the FMR of so many false matches. It is a judgement: fewer would reach lower FMRs,
but the extrapolation would start from a noisier threshold."""

POINTS_PER_DECADE = 4
"""The number of thresholds for each factor of 10 in FMR. More would interpolate better, and lengthen a model file."""

DECADES_FOR_SLOPE = 2
"""The extrapolation keeps the slope of so many decades at the end of the tail. One would be noisier, and three would
take in scores that are further from the tail."""

HIGHEST_FMR = 0.5
N_PERCENTILES = 101  # From 0 to 100.

FEWEST_COUPLES = 0.25
"""An FMR is trusted only if this share of one couple of identities would match at it. More samples of the same few
identities measure lower FMRs, but they show nothing more of the lookalikes among other identities."""

DECADES_FOR_PREDICTION = 3
ERRORS_PER_COUPLE = 4
"""A prediction fits so many decades of the tail, and counts so many independent errors for each couple of identities
in them. Both were chosen on the development seeds of benchmarks/small_galleries.py."""

MAX_EXPONENT = 50
"""This only keeps an absurdly low FMR from overflowing."""


class _PowerLaw(NamedTuple):
    """A fit of the gap between a threshold and the highest score. See `Tail.predicted_threshold`."""

    first_fmr: float
    lowest_fmr: float
    slope: float
    intercept: float
    n_errors: float


@dataclass(frozen=True, eq=False)
class Tail:
    """The measured thresholds for a range of FMRs. A model keeps them for search and grouping.

    Attributes
    ----------
    fmrs : ndarray, shape (n_fmrs,)
        FMRs that fall in equal ratios, from a half to the lowest that the data can show.
    thresholds : ndarray, shape (n_fmrs,)
        The threshold for each of those FMRs.
    same_scores : ndarray of shape (101,), or None
        The percentiles of the same pairs' scores, if there were any same pairs.
    n_identities : int or None
        How many identities the pairs came from, if that is known.
    """

    fmrs: Floats
    thresholds: Floats
    same_scores: Floats | None = None
    n_identities: int | None = None

    @staticmethod
    def of(curve: Curve, n_identities: int | None = None) -> "Tail":
        """Return the tail of a curve."""
        n_different = curve.false_matches[0]
        # Even a handful of pairs must give two distinct FMRs, so that there is a slope.
        lowest_fmr = min(FEWEST_ERRORS / n_different, HIGHEST_FMR / 2)
        n_decades = np.log10(HIGHEST_FMR / lowest_fmr)
        n_fmrs = 2 + int(POINTS_PER_DECADE * n_decades)
        fmrs = np.geomspace(HIGHEST_FMR, lowest_fmr, n_fmrs)
        thresholds = np.array([curve.threshold(curve.fmr_point(fmr)) for fmr in fmrs])

        n_same = curve.misses[-1]
        if n_same == 0:
            return Tail(fmrs, thresholds, None, n_identities)
        # The first level is just above 0, so that it finds the lowest score of a same pair and not of any pair.
        levels = np.linspace(1e-12, 1, N_PERCENTILES)
        score_indices = np.searchsorted(curve.fnmr[1:], levels)
        same_scores = curve.scores[score_indices].astype(np.float64)
        return Tail(fmrs, thresholds, same_scores, n_identities)

    def threshold(self, fmr: float) -> float:
        """Return the threshold for an FMR, by linear interpolation against its *depth*, -log(FMR).

        Below the lowest measured FMR the line goes on straight, which assumes that the tail is exponential.
        """
        measured_depths = -np.log(self.fmrs)
        depth = -np.log(fmr)
        interpolated = np.interp(depth, measured_depths, self.thresholds)

        n_last = DECADES_FOR_SLOPE * POINTS_PER_DECADE + 1
        slope = np.ptp(self.thresholds[-n_last:]) / np.ptp(measured_depths[-n_last:])
        depth_beyond_data = max(depth - measured_depths[-1], 0)
        return float(interpolated + slope * depth_beyond_data)

    def predicted_threshold(self, fmr: float) -> float:
        """Return a threshold that keeps an FMR on new identities on average, even far beyond the measured tail.

        Beyond the trusted tail, the threshold t follows a power law towards the highest score s, as extreme value
        theory has it for the distance to a nearest neighbour:

            -log(s - t) = intercept + slope * depth,    where depth = log(p / FMR) and the fit starts at the FMR p.

        So no threshold is impossibly high. The slope is estimated from k independent errors, and the predictive
        quantile of an exponential distribution allows for that, with the depth k * ((p / FMR)^(1 / k) - 1).

        The last trusted decade rests on few errors, so there the law gradually takes over from the measured thresholds.
        """
        law = self._power_law
        well_measured_fmr = min(10 * law.lowest_fmr, law.first_fmr)
        if fmr >= well_measured_fmr:
            return self.threshold(fmr)
        depth = law.n_errors * math.expm1(min(math.log(law.first_fmr / fmr) / law.n_errors, MAX_EXPONENT))
        by_law = law.intercept + law.slope * depth
        if self.same_scores is not None:
            by_law = self.highest_score - math.exp(-by_law)
        by_law = max(by_law, self.threshold(well_measured_fmr))
        if fmr <= law.lowest_fmr:
            return by_law
        share_of_law = math.log(well_measured_fmr / fmr) / math.log(well_measured_fmr / law.lowest_fmr)
        return share_of_law * by_law + (1 - share_of_law) * self.threshold(fmr)

    @property
    def lowest_trusted_fmr(self) -> float:
        """The lowest FMR for which there were enough pairs, and enough identities too."""
        return self._power_law.lowest_fmr

    @cached_property
    def highest_score(self) -> float:
        """A score just above all that were seen. Without same pairs nothing shows a limit, and it is infinite."""
        if self.same_scores is None:
            return math.inf
        highest = float(max(self.same_scores[-1], self.thresholds[-1]))
        return highest + 1e-3 * (highest - float(self.thresholds[0])) + 1e-12 * max(abs(highest), 1e-30)

    @cached_property
    def _power_law(self) -> _PowerLaw:
        """Fit the trusted end of the tail. If there is no highest score, the law is its limit, a straight line."""
        n_couples = FEWEST_ERRORS / self.fmrs[-1]  # Unless the identities are known, each pair counts as a couple.
        if self.n_identities is not None:
            n_couples = min(n_couples, max(math.comb(self.n_identities, 2), 1))
        n_trusted = max(int(np.sum(self.fmrs >= FEWEST_COUPLES / n_couples)), 2)
        fitted = slice(max(n_trusted - DECADES_FOR_PREDICTION * POINTS_PER_DECADE - 1, 0), n_trusted)
        fmrs = self.fmrs[fitted]
        heights = self.thresholds[fitted].astype(np.float64)
        if self.same_scores is not None:
            heights = -np.log(self.highest_score - heights)
        slope, intercept = np.polyfit(np.log(fmrs[0] / fmrs), heights, deg=1)
        n_errors = ERRORS_PER_COUPLE * fmrs[0] * n_couples
        return _PowerLaw(float(fmrs[0]), float(fmrs[-1]), max(float(slope), 0), float(intercept), float(n_errors))

    def fmr(self, scores: Floats) -> Floats:
        """Return the FMR at some scores. Above the measured tail it counts as 0."""
        return np.interp(scores, self.thresholds, self.fmrs, right=0)

    def fnmr(self, threshold: float) -> float | None:
        """Return the FNMR at a threshold, or None if there were no same pairs to measure it on."""
        if self.same_scores is None:
            return None
        levels = np.arange(N_PERCENTILES) / 100
        return float(np.interp(threshold, self.same_scores, levels))
