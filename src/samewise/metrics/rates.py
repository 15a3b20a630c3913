"""Error rates at one threshold, with their counts and intervals, and the text in which users see them."""

import math
from dataclasses import dataclass, field

import numpy as np

from samewise.core.command import option
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError
from samewise.core.notebook import TextTable
from samewise.metrics.intervals import rate_interval
from samewise.metrics.trials import Trials

FEW_ERRORS = 30
"""A rate that rests on fewer errors is marked as unsure. This is the "rule of 30" of biometric testing: with 30
independent errors, the true rate is within about 30% of the measured one, with 90% confidence."""

DEFAULT_FMR = 1e-3
"""The target FMR if none is given. It is a common operating point, which 30,000 different pairs can measure."""

LOWEST_FMR = 1e-100
"""Far below anything that can be measured. The counts of pairs for a still lower one would overflow."""

FALLBACK_FMRS = (0.01, 0.1)
LAST_RESORT_FMR = 0.5
"""The targets that replace the default, in this order, where there are too few pairs to see one false match."""

POPULATION_CAVEAT = (
    "A threshold holds only for new identities from the same population (the same kind of people, cameras "
    "and sites). Elsewhere the FMR can be more than ten times as high: calibrate on that population."
)


@dataclass(frozen=True)
class Rate:
    """An error rate, with the counts behind it and a 95% confidence interval.

    The interval allows for pairs that share an identity, if the identities are known.

    Attributes
    ----------
    errors : int
        The number of pairs that got the wrong verdict.
    pairs : int
        The number of pairs that were tested.
    low, high : float
        The bounds of the interval, as fractions.

    Examples
    --------
    >>> rate = Rate(errors=5, pairs=2000, low=0.001, high=0.006)
    >>> rate.value
    0.0025
    >>> print(rate)
    0.250% (5/2,000)
    """

    errors: int
    pairs: int
    low: float
    high: float

    @property
    def value(self) -> float:
        """The rate as a fraction, or NaN if there was no pair to measure it on."""
        if self.pairs == 0:
            return math.nan
        return self.errors / self.pairs

    @property
    def few_errors(self) -> bool:
        """Whether the rate rests on fewer than 30 errors. If so, plan on the interval instead."""
        return self.errors < FEW_ERRORS

    def __str__(self) -> str:
        if self.pairs == 0:
            return "unknown"
        return f"{percent(self.value)} ({self.errors:,}/{self.pairs:,})"


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, and the error rates that were measured at it.

    Attributes
    ----------
    threshold : float
        The lowest score at which a pair is accepted as the same.
    target_fmr : float or None
        The FMR that the threshold was set for, if it was set for one.
    fmr : Rate
        The false match rate: the share of different pairs that are accepted.
    fnmr : Rate
        The false non-match rate: the share of same pairs that are rejected.
    confidence : float or None
        The confidence with which the FMR is under its target, if one was asked for.
    costs : tuple of (float, float), or None
        The cost of a false match and the prior, if the threshold was set for the least cost.
    """

    threshold: float
    target_fmr: float | None
    fmr: Rate
    fnmr: Rate
    confidence: float | None = field(default=None, repr=False)
    costs: tuple[float, float] | None = field(default=None, repr=False)


def rate_at(trials: Trials, threshold: float, forecast: bool = False) -> Rate:
    """Return the error rate of trials that are all of one kind. `rate_interval` explains `forecast`."""
    if len(trials) == 0:
        return Rate(errors=0, pairs=0, low=0.0, high=1.0)
    n_errors = round(trials.count(trials.errors(threshold)))
    n_pairs = round(trials.n_pairs)
    interval = rate_interval(trials, threshold, forecast=forecast)

    # Rounding weighted counts may move the rate out of its interval.
    rate = n_errors / n_pairs
    return Rate(n_errors, n_pairs, low=min(interval.low, rate), high=max(interval.high, rate))


def point_at(
    trials: Trials, threshold: float, target_fmr: float | None = None, forecast: bool = False
) -> OperatingPoint:
    """Return both error rates at a threshold. `target_fmr` only records what the threshold was set for."""
    fmr = rate_at(trials.impostors, threshold, forecast)
    fnmr = rate_at(trials.genuine, threshold, forecast)
    return OperatingPoint(threshold, target_fmr, fmr, fnmr)


def point_for(trials: Trials, fmr: float | None, computed: bool = False) -> OperatingPoint:
    """Return the operating point for a target FMR, or for equal errors if `fmr` is None.

    `computed` says that Samewise computed the scores, so that the threshold must stay clear of their rounding errors.
    """
    curve = trials.curve
    point = curve.eer_point() if fmr is None else curve.fmr_point(fmr)
    threshold = curve.clear_threshold(point) if computed else curve.threshold(point)
    return point_at(trials, threshold, fmr)


def check_fmr(fmr: float, n_different: float = math.inf) -> None:
    """Refuse a target FMR that is not a fraction, or that allows less than one false match in `n_different` pairs."""
    if not LOWEST_FMR <= fmr < 1:
        raise SamewiseError(f"the target FMR is a fraction between 0 and 1, such as 0.001 for 0.1%, not {fmr}")
    if fmr * n_different < 1:
        pairs_to_see_one = math.ceil(1 / fmr)
        pairs_to_measure = math.ceil(FEW_ERRORS / fmr)
        raise SamewiseError(
            f"the {n_different:,.0f} different pairs that can be tested cannot support an FMR of {fmr:g}: "
            f"it takes {pairs_to_see_one:,} to see one false match and {pairs_to_measure:,} to measure it; "
            f"add identities or raise {option('fmr')}"
        )


def supported_fmr(asked: float | None, n_different: float) -> float:
    """Return the FMR to aim at, and warn if it rests on few false matches.

    An FMR that was asked for is either used or refused. The default is relaxed until the pairs can support it.
    """
    fmr = DEFAULT_FMR if asked is None else asked
    if asked is None and DEFAULT_FMR * n_different < 1:
        fmr = _fallback_fmr(n_different)
        note(
            "default-fmr-relaxed",
            f"{n_different:,.0f} different pairs cannot support an FMR of {DEFAULT_FMR:g}, so the target is {fmr:g}.",
        )
    else:
        check_fmr(fmr, n_different)

    n_false_matches = fmr * n_different
    if n_false_matches < FEW_ERRORS:
        pairs_to_measure = math.ceil(FEW_ERRORS / fmr)
        warn(
            "few-false-matches",
            f"an FMR of {fmr:g} rests on about {n_false_matches:.0f} false matches in {n_different:,.0f} different "
            f"pairs; {pairs_to_measure:,} pairs would make it dependable",
            is_personal=False,
        )
    return fmr


def _fallback_fmr(n_different: float) -> float:
    """Return the strictest fallback target that allows at least one false match."""
    for fmr in FALLBACK_FMRS:
        if fmr * n_different >= 1:
            return fmr
    return LAST_RESORT_FMR


def percent(fraction: float) -> str:
    """Write a measured rate as a percentage with three significant digits, never in scientific notation."""
    if fraction == 0:
        decimals = 0
    else:
        rounded = float(f"{abs(fraction) * 100:.2e}")  # 0.9999 has the digits of 1.00.
        exponent = math.floor(math.log10(rounded))
        decimals = max(2 - exponent, 0)
    return f"{fraction * 100:.{decimals}f}%"


def interval_text(low: float, high: float) -> str:
    """Write an interval, such as "1.20% to 3.40%"."""
    return f"{percent(low)} to {percent(high)}"


def target_text(fmr: float) -> str:
    """Write a chosen rate as a percentage, such as "0.1%", without the trailing zeros of a measured one."""
    number = np.format_float_positional(100 * fmr, precision=3, fractional=False, trim="-")
    return f"{number}%"


def aim_text(point: OperatingPoint, fmr: str = "an FMR") -> str:
    """Write what a threshold was set for, such as "an FMR of 0.1%". `fmr` is what the text calls that rate."""
    if point.costs is not None:
        cost, prior = point.costs
        return f"the least cost, if a false match costs {cost:g} and {target_text(prior)} of pairs are the same"
    if point.fmr.pairs == 0:
        return "the groups that were found"
    if point.target_fmr is None:
        return "equal errors"
    target = target_text(point.target_fmr)
    if point.confidence is None:
        return f"{fmr} of {target}"
    return f"{fmr} under {target}, with {target_text(point.confidence)} confidence"


def p_text(p_value: float) -> str:
    """Write a p-value, such as "p = 0.03"."""
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.2g}"


def rate_text(rate: Rate | None) -> str:
    """Write a rate with its counts, followed by a star if it rests on few errors."""
    if rate is None:
        return "no pairs"
    if rate.few_errors:
        return f"{rate}*"
    return str(rate)


def rates_table(point: OperatingPoint) -> TextTable:
    """Return a table of both rates of an operating point, with their intervals."""
    rows = [
        _table_row("false matches (FMR)", point.fmr),
        _table_row("false non-matches (FNMR)", point.fnmr),
    ]
    return TextTable(["on held-out identities", "rate", "95% interval"], rows)


def _table_row(name: str, rate: Rate) -> list[str]:
    text = str(rate)
    if rate.pairs > 0 and rate.few_errors:
        text += ", few errors"
    return [name, text, interval_text(rate.low, rate.high)]
