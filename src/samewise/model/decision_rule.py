"""How a model turns scores into verdicts and evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from samewise.core.arrays import Bools, Floats, Ints
from samewise.core.diagnostics import Diagnostic
from samewise.core.errors import SamewiseError
from samewise.core.sampling import equal_rows
from samewise.metrics.calibration import Calibration, posterior
from samewise.metrics.rates import OperatingPoint
from samewise.metrics.set_table import SetTable
from samewise.metrics.tail import Tail
from samewise.scoring.guard import has_failed


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Everything that was measured on a model's held-out scores. `calibrate` replaces it as a whole.

    An estimator's model has not been measured, so its rule is empty.

    Attributes
    ----------
    operating_point : OperatingPoint or None
        The threshold, with the error rates at it.
    calibration : Calibration or None
        The map from scores to log-likelihood ratios. It is None if there were no same pairs.
    tail : Tail or None
        The thresholds for other FMRs, which search and grouping need.
    sets : SetTable or None
        How the threshold and the calibration change for sets of samples. It is None if no two identities had several.
    notes : tuple of Diagnostic
        How the threshold was set, and any warnings about it.
    """

    operating_point: OperatingPoint | None = None
    calibration: Calibration | None = None
    tail: Tail | None = None
    sets: SetTable | None = None
    notes: tuple[Diagnostic, ...] = ()

    def required_threshold(self) -> float:
        """Return the threshold, or raise an error that says how to get one."""
        if self.operating_point is None:
            raise SamewiseError("this model has no threshold; give it one with `calibrate`")
        return self.operating_point.threshold

    def required_calibration(self) -> Calibration:
        """Return the calibration, or raise an error that says how to get one."""
        if self.calibration is None:
            raise SamewiseError("this model is not calibrated; do that with `calibrate`, on data with same pairs")
        return self.calibration

    def accepts(self, scores: Floats) -> Bools:
        """Return which scores reach the threshold."""
        # A plain float would be rounded to the precision of float32 scores.
        return scores >= np.float64(self.required_threshold())

    def log_likelihood_ratios(self, scores: Floats) -> Floats:
        """Return the natural log-likelihood ratio of each score. A pair with an unusable sample gets 0."""
        ratios = self.required_calibration().log_likelihood_ratio(scores)
        return np.where(has_failed(scores), 0.0, ratios)

    def is_at_bound(self, scores: Floats) -> Bools:
        """Return which scores have a likelihood ratio that was cut off at a bound of the calibration."""
        calibration = self.required_calibration()
        return calibration.is_at_bound(calibration.log_likelihood_ratio(scores)) & ~has_failed(scores)

    def probabilities(self, scores: Floats, prior: float) -> Floats:
        """Return the posterior probability that each pair is the same. One with an unusable sample gets the prior."""
        probabilities = posterior(self.log_likelihood_ratios(scores), prior)
        return np.where(has_failed(scores), prior, probabilities)

    def knows_sets(self, n: int, m: int) -> bool:
        """Return whether the rule was measured for a set of n samples against a set of m."""
        if n == m == 1:
            return True
        return self.sets is not None and self.sets.covers(n, m)

    def scored_counts(self, counts: Ints) -> Ints:
        """Return the sizes to tell the scorer for sets of these sizes, so that its scores suit this rule."""
        if self.sets is None:
            return counts
        return self.sets.scored_counts(counts)

    def set_offset(self, n: int, m: int, fmr: float | None = None) -> float:
        """Return how much higher the threshold for an FMR lies for n samples against m than for single samples.

        The default FMR is the model's own. The offset is 0 if no sets were measured.
        """
        if self.sets is None or self.operating_point is None:
            return 0.0
        if fmr is None:
            fmr = max(self.sets.fmrs[-1], self.operating_point.fmr.value)
        return self.sets.offset(fmr, n, m)

    def tail_against(self, count: int) -> Tail:
        """Return the tail for one sample against the mean of `count` samples.

        Raises
        ------
        SamewiseError
            If the model has no threshold.
        """
        if self.operating_point is None or self.tail is None:
            raise SamewiseError("this model has no threshold; give it one with `calibrate`, or give the search its own")
        if count not in self._tails_by_count:
            offsets = np.array([self.set_offset(1, count, fmr) for fmr in self.tail.fmrs])
            same_scores = None
            if self.sets is not None:
                same_scores = self.sets.same_percentiles(1, count)
            if same_scores is None and self.tail.same_scores is not None:
                same_scores = self.tail.same_scores + offsets[0]
            thresholds = np.maximum.accumulate(self.tail.thresholds + offsets)
            self._tails_by_count[count] = replace(self.tail, thresholds=thresholds, same_scores=same_scores)
        return self._tails_by_count[count]

    @cached_property
    def _tails_by_count(self) -> dict[int, Tail]:
        """The results of `tail_against`. A loop over video frames asks for the same ones every time."""
        return {}

    def for_sets(self, n: int, m: int) -> "DecisionRule":
        """Return a rule whose threshold and calibration are those for n samples against m.

        Raises
        ------
        SamewiseError
            If the model has a threshold, but was never measured on such sets.
        """
        if n == m == 1 or self.operating_point is None:
            return self
        if self.sets is None or not self.sets.covers(n, m):
            raise SamewiseError(
                f"this model was never measured on sets of {n:,} samples against {m:,}, for which its threshold and "
                "its likelihood ratios would be wrong; run `calibrate` on identities with several samples each"
            )
        offset = self.set_offset(n, m)
        point = replace(self.operating_point, threshold=self.operating_point.threshold + offset)
        calibration = self.sets.calibration(n, m)
        if calibration is None and self.calibration is not None:
            # A file of format 2 has only the offsets, so its calibration moves along with its threshold.
            calibration = replace(self.calibration, center=self.calibration.center + offset)
        return DecisionRule(point, calibration)

    def for_each_size(self, counts: Ints) -> Iterator[tuple[Ints, "DecisionRule"]]:
        """Given the (k, 2) sizes of k pairs of sets, yield the positions of each distinct size with its rule."""
        for (n, m), positions in equal_rows(counts):
            yield positions, self.for_sets(n, m)
