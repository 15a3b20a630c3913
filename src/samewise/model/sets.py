"""Comparing two sets of samples, each of which is known to come from one source."""

from dataclasses import dataclass

import numpy as np

from samewise.core.arrays import Floats
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError
from samewise.core.unusable import Screen
from samewise.core.vectors import Vectors
from samewise.metrics.calibration import describe_evidence
from samewise.model.decision_rule import DecisionRule
from samewise.prepare.identity_means import distinct_rows, mean_of_set
from samewise.prepare.samples import reasons_for, unusable_rows
from samewise.scoring.guard import FAILED
from samewise.scoring.scorer import Scorer


@dataclass(frozen=True)
class SetComparison:
    """The result of `Model.compare_sets`. In a condition, it is true if the sets are taken for the same source.

    Attributes
    ----------
    score : float
        The score of the two sets. It is -1e30 if either has no usable sample.
    threshold : float
        The lowest score that is accepted for sets of these sizes.
    same : bool
        Whether the score reaches the threshold.
    log_likelihood_ratio : float or None
        The natural logarithm of p(score | same source) / p(score | different sources), for sets of these sizes. It is
        None if the model has no calibration, and 0 if a set has no usable sample.
    at_bound : bool
        Whether that ratio was cut off, because the model's data supports no stronger claim.
    counts : tuple of int
        How many samples of each set were used. Unusable samples, exact repeats and samples that are in both sets are
        left out.
    reason : str or None
        If a set has no usable sample, why its first one cannot be judged.
    """

    score: float
    threshold: float
    same: bool
    log_likelihood_ratio: float | None
    at_bound: bool
    counts: tuple[int, int]
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        if self.reason is not None:
            return f"cannot tell\nA set cannot be judged ({self.reason})."
        n, m = self.counts
        lines = [
            "same" if self.same else "different",
            f"For {n:,} against {m:,} samples, the score is {self.score:.9g} and the threshold {self.threshold:.9g}.",
        ]
        if self.log_likelihood_ratio is not None:
            lines.extend(describe_evidence(self.log_likelihood_ratio, self.at_bound))
        return "\n".join(lines)


def compare_sets(a: Vectors, b: Vectors, scorer: Scorer, screen: Screen, rule: DecisionRule) -> SetComparison:
    """Score the means of two sets, and judge that score by the rule for their sizes."""
    threshold = rule.required_threshold()
    rows_a = _usable_rows(a, screen)
    rows_b = _usable_rows(b, screen)
    for vectors, rows in (a, rows_a), (b, rows_b):
        if len(rows) == 0:
            reason = f"{vectors.source}: {reasons_for(vectors, screen)[0]}"
            no_evidence = None if rule.calibration is None else 0.0
            return SetComparison(FAILED, threshold, False, no_evidence, False, (len(rows_a), len(rows_b)), reason)
    rows_a, rows_b = _without_shared_samples(rows_a, rows_b)

    mean_a, size_a = _mean_and_size(rows_a, a.source)
    mean_b, size_b = _mean_and_size(rows_b, b.source)
    counts = (size_a, size_b)
    scores = scorer.score_pairs(np.stack([mean_a, mean_b]), np.array([[0, 1]]), rule.scored_counts(np.array([counts])))
    rule = rule.for_sets(size_a, size_b)
    log_ratio = None
    at_bound = False
    if rule.calibration is not None:
        log_ratio = float(rule.log_likelihood_ratios(scores)[0])
        at_bound = bool(rule.is_at_bound(scores)[0])
    is_same = bool(rule.accepts(scores)[0])
    return SetComparison(float(scores[0]), rule.required_threshold(), is_same, log_ratio, at_bound, counts)


def _usable_rows(vectors: Vectors, screen: Screen) -> Floats:
    """Return a set's usable samples, each only once, with NaN for any missing cell."""
    if len(vectors) == 0:
        raise SamewiseError(f"{vectors.source}: a set needs at least one sample")
    is_unusable = unusable_rows(vectors, screen, "is left out of its set")
    rows = screen.with_codes_as_gaps(vectors.features[:][~is_unusable])
    distinct = distinct_rows(rows)
    n_repeats = len(rows) - len(distinct)
    if n_repeats > 0:
        note("repeats-in-set", f"{vectors.source}: {n_repeats:,} samples are exact repeats, and count only once.")
    return distinct


def _without_shared_samples(rows_a: Floats, rows_b: Floats) -> tuple[Floats, Floats]:
    """Leave out every sample that is in both sets, since it would make them match whatever their sources."""
    # The sides may have been saved with different precision, so they are compared in the lower one.
    dtype = rows_a.dtype if rows_a.itemsize <= rows_b.itemsize else rows_b.dtype
    keys_a = [row.tobytes() for row in rows_a.astype(dtype)]
    keys_b = [row.tobytes() for row in rows_b.astype(dtype)]
    shared = set(keys_a) & set(keys_b)
    if not shared:
        return rows_a, rows_b
    if shared.issuperset(keys_a) or shared.issuperset(keys_b):
        raise SamewiseError(
            "every sample of one set is also in the other, so nothing is left to compare; "
            "give each sample on one side only"
        )
    warn(
        "sample-in-both-sets",
        f"{len(shared):,} samples are in both sets, and are left out of both; "
        "to use them, give each sample on one side only",
    )
    only_in_a = rows_a[[key not in shared for key in keys_a]]
    only_in_b = rows_b[[key not in shared for key in keys_b]]
    return only_in_a, only_in_b


def _mean_and_size(rows: Floats, source: str) -> tuple[Floats, int]:
    mean, size = mean_of_set(rows)
    if size < len(rows):
        warn(
            "column-missing-from-set",
            f"{source}: a column is missing from every sample, so only the most complete sample is used; "
            "to use them all, fit a model without that column",
        )
    return mean, size
