"""From scores to evidence: log-likelihood ratios and probabilities."""

from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from samewise.core.arrays import Bools, Floats
from samewise.core.errors import SamewiseError
from samewise.metrics.trials import Trials

POOLING_DECIMALS = 3
"""Scores that agree to a thousandth of their spread are pooled, so a fit takes the same time on any amount of data."""
NEARLY_STRAIGHT_FACTOR = 8
"""A curve this much wider than the same pairs' spread is nearly straight where the two kinds overlap. That suits scores
that are about normal. Sums of squares need a curve that bends just outside the same pairs."""
MIN_GAIN_FROM_BENDING = 0.002
"""The sharper curve is taken only if it lowers Cllr by this many bits. A few mislabelled pairs among faces gave it up
to 0.0015, though it fitted their high scores worse and so harmed grouping. On glass it mostly gained 0.003 to 0.03."""
MAX_NEWTON_STEPS = 100
"""Logistic regression with two parameters needs about ten steps. This only bounds the time if rounding stalls it."""
BOUND_STEP = 0.01
"""The bounds are sought in steps of this many nats, which is 1% of a likelihood ratio."""
MAX_SPELT_OUT_RATIO = 900_000
"""A larger likelihood ratio is printed with an exponent."""
MAX_PRINTED_LOG_RATIO = 1_000_000
"""The exponential of anything much larger overflows even a Decimal."""


@dataclass(frozen=True)
class Calibration:
    """A map from scores to natural log-likelihood ratios that never falls.

    ``llr(s) = clip(slope * width * asinh((s - center) / width) + intercept, lowest, highest)``

    The curve is straight near `center`, and logarithmic far from it. That suits scores that are sums of squares, whose
    different pairs spread over a range that is many times as wide as that of the same pairs.

    Attributes
    ----------
    center, slope, intercept : float
        The curve has the value `intercept` and this slope at the score `center`.
    width : float or None
        How far from `center` the curve starts to bend. None means a straight line.
    lowest, highest : float or None
        The bounds on the log-likelihood ratio. None means that there is no bound.
    """

    center: float
    slope: float
    intercept: float
    width: float | None = None
    lowest: float | None = None
    highest: float | None = None

    def log_likelihood_ratio(self, scores: Floats) -> Floats:
        """Return the natural log-likelihood ratio of each score."""
        distances = np.asarray(scores, np.float64) - self.center
        if self.width is not None:
            distances = self.width * np.arcsinh(distances / self.width)
        return np.clip(self.slope * distances + self.intercept, *self.bounds)

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest log-likelihood ratio that it gives. They are infinite if it has no bounds."""
        if self.lowest is None or self.highest is None:
            return -np.inf, np.inf
        return self.lowest, self.highest

    def is_at_bound(self, log_ratios: Floats) -> Bools:
        """Return which of its log-likelihood ratios were cut off, because the data supports no stronger claim."""
        lowest, highest = self.bounds
        return (log_ratios <= lowest) | (log_ratios >= highest)

    def unbounded(self) -> "Calibration":
        """Return the same curve without its bounds."""
        return replace(self, lowest=None, highest=None)

    def score_for(self, log_ratios: Floats) -> Floats:
        """Return the scores at which the unbounded curve has these values. The slope must be above 0."""
        distances = (log_ratios - self.intercept) / self.slope
        if self.width is None:
            return self.center + distances
        with np.errstate(over="ignore"):  # A nearly flat curve reaches such a value only at infinity.
            return self.center + self.width * np.sinh(distances / self.width)


def fit_calibration(trials: Trials, n_identities: int | None = None) -> Calibration:
    """Fit the bounded curve of `Calibration` to held-out scores.

    The center is the median of the same pairs' scores. The width is their interquartile range if that clearly lowers
    Cllr, and otherwise a multiple of it. The slope and the intercept come from logistic regression. The bounds are
    those of `empirical_bounds`.

    Parameters
    ----------
    trials : Trials
        Scores of both kinds of pair.
    n_identities : int, optional
        How many identities the pairs come from, if the trials do not say so themselves.
    """
    scores = trials.scores.astype(np.float64)
    first_quartile, center, third_quartile = np.quantile(scores[trials.same], [0.25, 0.5, 0.75]).tolist()
    width = third_quartile - first_quartile
    if not width > 0:  # Most same pairs tie, or there is only one.
        width = float(scores.std()) or 1.0

    curve = _fit_curve(trials, center, NEARLY_STRAIGHT_FACTOR * width)
    bent_curve = _fit_curve(trials, center, width)
    gain = trials.cllr(curve.log_likelihood_ratio(scores)) - trials.cllr(bent_curve.log_likelihood_ratio(scores))
    if gain > MIN_GAIN_FROM_BENDING:
        curve = bent_curve
    lowest, highest = empirical_bounds(curve, trials, n_identities)
    return replace(curve, lowest=lowest, highest=highest)


def _fit_curve(trials: Trials, center: float, width: float) -> Calibration:
    """Fit the slope and the intercept of an unbounded curve with this center and width."""
    bent_scores = width * np.arcsinh((trials.scores.astype(np.float64) - center) / width)
    line = fit_line(replace(trials, scores=bent_scores))
    return Calibration(center, line.slope, line.intercept - line.slope * line.center, width)


def fit_line(trials: Trials) -> Calibration:
    """Fit a straight, unbounded calibration by logistic regression, with both kinds of pair weighted equally.

    The targets are softened as in Platt scaling, which keeps the slope finite when the two kinds do not overlap. The
    slope is never negative, because a higher score is never weaker evidence.
    """
    weights = trials.balanced_weights()
    scores = trials.scores.astype(np.float64)
    center = float(weights @ scores)
    spread = float(np.sqrt(weights @ (scores - center) ** 2))
    if not spread > 0:
        return Calibration(center, 0.0, 0.0)

    n_rarer_kind = min(np.count_nonzero(trials.same), np.count_nonzero(~trials.same))
    softening = 1 / (n_rarer_kind + 2)
    targets = np.where(trials.same, 1 - softening, softening)

    standardised = np.round((scores - center) / spread, POOLING_DECIMALS)
    pooled_scores, pool_of_pair = np.unique(standardised, return_inverse=True)
    pooled_weights = np.bincount(pool_of_pair, weights)
    pooled_targets = np.bincount(pool_of_pair, weights * targets) / pooled_weights
    slope, intercept = _logistic_regression(pooled_scores, pooled_targets, pooled_weights)
    if slope < 0:
        return Calibration(center, 0.0, 0.0)
    return Calibration(center, slope / spread, intercept)


def _logistic_regression(x: Floats, targets: Floats, weights: Floats) -> tuple[float, float]:
    """Return the a and b that minimise the weighted cross-entropy between sigmoid(a x + b) and the targets.

    It is Newton's method, in which a step is halved until it lowers the loss.
    """
    design = np.stack([x, np.ones(len(x))], axis=1)

    def loss(line: Floats) -> float:
        log_odds = design @ line
        return float(weights @ (np.logaddexp(0, log_odds) - targets * log_odds))

    line = np.zeros(2)
    current_loss = loss(line)
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = _sigmoid(design @ line)
        gradient = (weights * (probabilities - targets)) @ design
        hessian = (design.T * (weights * probabilities * (1 - probabilities))) @ design
        step = -np.linalg.lstsq(hessian, gradient)[0]
        while -gradient @ step > 1e-15 and loss(line + step) > current_loss:
            step /= 2
        if -gradient @ step <= 1e-15:  # Only rounding is left to gain.
            break
        line += step
        current_loss = loss(line)
    return float(line[0]), float(line[1])


def empirical_bounds(calibration: Calibration, trials: Trials, n_identities: int | None = None) -> tuple[float, float]:
    """Return the empirical lower and upper bound (ELUB) on the log-likelihood ratio, after Vergeer and others (2016).

    Someone who needs a ratio above t to decide "same" has the expected cost ``FNMR(t) + t * FMR(t)``. Without the
    evidence their cost is ``min(1, t)``. The bounds enclose the values of t around 1 at which the evidence does no
    harm, even after one utterly misleading pair of each kind has been added to the trials.

    The method takes pairs to be independent, but they share identities. So n identities are also taken to support no
    ratio below 1 / n, and none above n (n - 1) / 2, which is the number of pairs of identities.
    """
    if calibration.slope == 0:
        return 0.0, 0.0
    curve = trials.curve
    n_same = curve.misses[-1]
    n_different = curve.false_matches[0]

    def last_harmless(log_thresholds: Floats) -> float:
        """Walk away from 0, and return the last threshold before the first that does harm."""
        points = np.searchsorted(curve.scores, calibration.score_for(log_thresholds))
        fnmr = (curve.misses[points] + 1) / (n_same + 1)
        fmr = (curve.false_matches[points] + 1) / (n_different + 1)
        thresholds = np.exp(log_thresholds)
        does_harm = fnmr + thresholds * fmr > np.minimum(1, thresholds)
        return float(log_thresholds[max(does_harm.argmax() - 1, 0)])

    # Each walk ends where the added pair alone does harm, so there always is a harmful threshold.
    lowest = last_harmless(-np.arange(0, np.log(n_same + 2) + 1, BOUND_STEP))
    highest = last_harmless(np.arange(0, np.log(n_different + 2) + 1, BOUND_STEP))

    if n_identities is not None:
        n_with_same_pairs = n_identities
    elif trials.identities is not None:
        n_identities = len(np.unique(trials.identities))
        n_with_same_pairs = len(np.unique(trials.identities[trials.same, 0]))
    else:
        return lowest, highest
    n_identity_pairs = max(n_identities * (n_identities - 1) / 2, 1)
    return max(lowest, -float(np.log(n_with_same_pairs))), min(highest, float(np.log(n_identity_pairs)))


def posterior(log_ratios: Floats, prior: float) -> Floats:
    """Return the probability of "same" by Bayes' rule: sigmoid(log-likelihood ratio + log prior odds)."""
    check_prior(prior)
    return _sigmoid(log_ratios + np.log(prior / (1 - prior)))


def describe_evidence(log_ratio: float, at_bound: bool) -> list[str]:
    """Return the sentences that state a natural log-likelihood ratio, and say if it is at a bound."""
    # A model of an earlier format has no bounds, so its ratio may be too large for a float.
    strength = Decimal(abs(log_ratio)).min(MAX_PRINTED_LOG_RATIO).exp()
    figure = f"{strength:.2g}"
    if strength < MAX_SPELT_OUT_RATIO:
        figure = f"{float(figure):,g}"
    if log_ratio >= 0:
        ratio = figure
        likelier = "if the two are the same as if they are different"
    else:
        ratio = f"1/{figure}"
        likelier = "if the two are different as if they are the same"
    sentences = [
        f"The likelihood ratio is {ratio}, and its natural log is {log_ratio:.2f}. "
        f"Such a score is {figure} times as likely {likelier}."
    ]
    if at_bound:
        sentences.append("This ratio is at its bound: the model's data supports no stronger claim.")
    return sentences


def check_prior(prior: float) -> None:
    """Refuse a prior that is not a probability, or that no evidence could change."""
    if not 0 < prior < 1:
        raise SamewiseError(f"the prior must lie strictly between 0 and 1, not {prior}")


def _sigmoid(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))
