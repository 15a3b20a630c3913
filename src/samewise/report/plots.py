"""Plots of an evaluation, drawn on the caller's axes. Their size does not grow with the number of pairs.

Rates are plotted as fractions and labelled as percentages, so that a caller can add points of their own.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator
from scipy.special import ndtr, ndtri

from samewise.core.arrays import Floats
from samewise.core.errors import SamewiseError
from samewise.learners.names import PLAIN
from samewise.metrics.cross_entropy import cross_entropies
from samewise.metrics.curve import Curve
from samewise.metrics.rates import target_text
from samewise.report.plot_points import evidence_curve, outline, outline_points, reliability
from samewise.report.verdict import score_name, sign, threshold_text
from samewise.verification.results import Evaluation, Result

# The colours are mostly from the palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE = "#0b5cad"
ORANGE = "#d55e00"
INK = "#1b2430"
GREY = "#7b8694"
OTHER_METHOD_COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#56b4e9", ORANGE, "#7a5cb8", "#8c6d31")

DET_TICKS = (1e-8, 1e-6, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
DET_UPPER_LIMIT = 0.6
"""The axes of a DET plot normally end here, just past the 50% of guessing."""

MAX_LOWER_LIMIT = 0.008
"""An axis of error rates starts no higher than this, so that its tick at 1% is always in view."""

MIN_HISTOGRAM_BINS = 10
MAX_HISTOGRAM_BINS = 60
"""Between these limits, which keep the plot legible, the number of bins is the square root of that of same pairs."""

LOG10_PRIOR_ODDS = np.linspace(-3, 3, 61)
"""The priors of the cross-entropy plot. Beyond odds of 1,000 to 1, all its curves are too near 0 to be told apart."""

MAX_LABEL_LENGTH = 28
"""A longer name of a method is cut short, so that the legend does not cover the curves."""


def det(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw the detection error trade-off (DET) curve of every method.

    It shows FNMR against FMR on normal-deviate scales, on which normally distributed scores give a straight line. A dot
    marks the threshold, and a dotted line marks equal rates.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default they are the current ones.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> from matplotlib.figure import Figure
    >>> same = np.arange(2000) < 500
    >>> scores = np.random.default_rng(0).normal(loc=3 * same)
    >>> evaluation = sw.evaluate_scores(same, scores, fmr=0.05)
    >>> ax = sw.plots.det(evaluation, Figure().add_subplot())
    >>> ax.get_xlabel()
    'False match rate (FMR)'
    """
    ax = _checked_axes(evaluation, ax)
    left = _lowest_fmr_shown(evaluation)
    bottom = min(_lowest_fnmr_shown(result) for result in evaluation.results)
    top = _highest_fnmr_shown(evaluation)
    ax.set_xscale("function", functions=(_normal_deviate, ndtr))
    ax.set_yscale("function", functions=(_normal_deviate, ndtr))
    ax.set(xticks=DET_TICKS, yticks=DET_TICKS, xlim=(left, DET_UPPER_LIMIT), ylim=(bottom, top))

    diagonal = [1e-9, 0.99]
    ax.plot(diagonal, diagonal, color=GREY, linewidth=0.6, linestyle=":")
    lines = []
    for result, style in zip(evaluation.results, _line_styles(evaluation), strict=True):
        fmr, fnmr = outline(_curve(result))
        lines += ax.plot(fmr, fnmr, **style)

    # A threshold whose rates are out of view is marked at the edge.
    point = evaluation.subject.operating_point
    dot_fmr = max(point.fmr.value, left)
    dot_fnmr = float(np.clip(point.fnmr.value, bottom, top))
    _draw_dot(ax, dot_fmr, dot_fnmr)

    _label_in_percent(ax, "False match rate (FMR)", "False non-match rate (FNMR)")
    curves_are_low = evaluation.subject.eer <= 0.02
    empty_corner = "upper right" if curves_are_low else "lower left"
    _add_method_legend(ax, lines, evaluation, empty_corner)
    return ax


def roc(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw the receiver operating characteristic (ROC) of every method.

    It shows the share of same pairs that are accepted against FMR, which is on a log scale. A dot marks the threshold.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default they are the current ones.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = _checked_axes(evaluation, ax)
    lines = []
    for result, style in zip(evaluation.results, _line_styles(evaluation), strict=True):
        fmr, fnmr = outline(_curve(result))
        lines += ax.plot(fmr, 1 - fnmr, **style)

    left = _lowest_fmr_shown(evaluation)
    ax.set(xscale="log", xlim=(left, 1), ylim=(0, 1.02))
    point = evaluation.subject.operating_point
    _draw_dot(ax, max(point.fmr.value, left), 1 - point.fnmr.value)

    _label_in_percent(ax, "False match rate (FMR)", "Same pairs accepted (1 \N{MINUS SIGN} FNMR)")
    curves_are_high = point.fnmr.value < 0.9
    empty_corner = "lower right" if curves_are_high else "upper left"
    _add_method_legend(ax, lines, evaluation, empty_corner)
    return ax


def histograms(evaluation: Evaluation, ax: Axes | None = None, *, method: str | None = None) -> Axes:
    """Draw one method's histograms of the scores of same and of different pairs, with its threshold.

    Distances are shown in their own sign. The first and the last bin also hold the few scores beyond them.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default they are the current ones.
    method : str, optional
        The method to draw. By default it is the one that the verdict is about.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = _checked_axes(evaluation, ax)
    result = evaluation.result_of(method)
    n_bins = int(np.clip(np.sqrt(result.n_same), MIN_HISTOGRAM_BINS, MAX_HISTOGRAM_BINS))
    shares = _curve(result).histograms(n_bins)
    edges = sign(evaluation) * shares.edges
    _draw_histogram(ax, shares.different, edges, ORANGE, "different")
    _draw_histogram(ax, shares.same, edges, BLUE, "same")

    # The threshold's line stops short of the top, and the bars stay lower still, to leave room for the legend.
    threshold = result.operating_point.threshold
    label = "threshold"
    if evaluation.has_usable_threshold:
        label += f" {threshold_text(evaluation, result, threshold)}"
    ax.axvline(sign(evaluation) * threshold, ymax=0.86, color=INK, linewidth=1.2, linestyle="--", label=label)
    top = 1.22 * max(shares.same.max(), shares.different.max())

    ax.set(xlabel=score_name(evaluation).capitalize(), ylabel="Share of the pairs of each kind")
    ax.set_ylim(0, top)
    ax.locator_params(nbins=6)
    highest_tick = min(top, 1)
    ax.set_yticks([tick for tick in ax.get_yticks() if tick <= highest_tick])
    ax.yaxis.set_major_formatter(_percent_formatter())
    ax.legend(loc="upper center", ncols=3, frameon=False, fontsize="small", handlelength=1.4, columnspacing=1)
    return ax


def calibration(evaluation: Evaluation, ax: Axes | None = None, *, method: str | None = None) -> Axes:
    """Draw one method's reliability diagram.

    It shows the share of pairs that are the same against the probability that was stated for them, at even prior odds.
    Well calibrated probabilities lie on the dotted diagonal.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default they are the current ones.
    method : str, optional
        The method to draw. By default it is the one that the verdict is about.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = _checked_axes(evaluation, ax)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    stated, observed = reliability(evaluation.result_of(method))
    ax.plot(stated, observed, "o-", color=BLUE, markersize=4.5, linewidth=1.6, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    _label_in_percent(ax, "Stated probability of same", "Share that are the same")
    return ax


def tippett(evaluation: Evaluation, ax: Axes | None = None, *, method: str | None = None) -> Axes:
    """Draw one method's Tippett plot.

    For each likelihood ratio, it shows the share of same pairs and the share of different pairs that get at least that
    ratio. Where the curves cross the dotted line at 1, they show how often the evidence points the wrong way.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default they are the current ones.
    method : str, optional
        The method to draw. By default it is the one that the verdict is about.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = _checked_axes(evaluation, ax)
    curve = evidence_curve(evaluation.result_of(method))
    points = outline_points(curve)
    # The last point lies above every ratio, so it is drawn at the highest one, where both curves drop to 0.
    log10_ratios = curve.scores[np.minimum(points, len(curve.scores) - 1)] / np.log(10)
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    ax.step(log10_ratios, 1 - curve.fnmr[points], where="pre", color=BLUE, linewidth=1.8, label="same")
    ax.step(log10_ratios, curve.fmr[points], where="pre", color=ORANGE, linewidth=1.8, label="different")
    ax.set(xlabel="Likelihood ratio, as a power of 10", ylabel="Share of pairs with at least this ratio")
    ax.set_ylim(-0.02, 1.02)
    ax.yaxis.set_major_formatter(_percent_formatter())
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    ax.legend(loc="center", frameon=False, fontsize="small")
    return ax


def cross_entropy(evaluation: Evaluation, ax: Axes | None = None, *, method: str | None = None) -> Axes:
    """Draw one method's empirical cross-entropy (ECE) plot, after Ramos and others (2013).

    For each prior, it shows how many bits of doubt are left once the likelihood ratios are known. At even odds that is
    Cllr. The dashed curve is what the best calibration of these very scores would leave, and the dotted one is the
    doubt without any evidence. Where the solid curve rises above the dotted one, the ratios do harm.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate` or `evaluate_scores`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default they are the current ones.
    method : str, optional
        The method to draw. By default it is the one that the verdict is about.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = _checked_axes(evaluation, ax)
    curve = evidence_curve(evaluation.result_of(method))
    entropies = cross_entropies(curve, LOG10_PRIOR_ODDS * np.log(10))
    ax.plot(LOG10_PRIOR_ODDS, entropies.without_evidence, ":", color=GREY, linewidth=1.4, label="no evidence")
    ax.plot(LOG10_PRIOR_ODDS, entropies.as_stated, color=BLUE, linewidth=1.8, label="as stated")
    ax.plot(LOG10_PRIOR_ODDS, entropies.best, "--", color=INK, linewidth=1.1, label="best calibration")
    ax.set(xlabel="Prior odds of same, as a power of 10", ylabel="Empirical cross-entropy (bits)")
    ax.set_xlim(LOG10_PRIOR_ODDS[0], LOG10_PRIOR_ODDS[-1])
    ax.set_ylim(bottom=0)
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax


def _checked_axes(evaluation: Evaluation, ax: Axes | None) -> Axes:
    """Check the types of a plot's arguments, and return the axes to draw on."""
    if not isinstance(evaluation, Evaluation):
        raise SamewiseError(
            f"a plot takes an Evaluation, not {type(evaluation).__name__}: get one from evaluate(X, identities), "
            "evaluate(X, identities, model=model) or evaluate_scores(same, scores)"
        )
    if not isinstance(ax, Axes | None):
        raise SamewiseError(f"a plot's second argument is one Matplotlib Axes, not {type(ax).__name__}")
    if ax is not None:
        return ax

    from matplotlib import pyplot  # Only a caller without axes needs pyplot's global state.

    return pyplot.gca()


def _curve(result: Result) -> Curve:
    assert result.exhaustive_trials is not None
    return result.exhaustive_trials.curve


def _lowest_fmr_shown(evaluation: Evaluation) -> float:
    """Return where the FMR axis starts: at one false match, since nothing is known of lower rates."""
    n_different = evaluation.subject.operating_point.fmr.pairs
    return min(1 / n_different, MAX_LOWER_LIMIT)


def _lowest_fnmr_shown(result: Result) -> float:
    """Return where the FNMR axis starts: at one false non-match, but not so far under the EER as to waste the plot."""
    lowest_of_interest = max(1 / result.n_same, result.eer / 30)
    return min(lowest_of_interest, MAX_LOWER_LIMIT)


def _highest_fnmr_shown(evaluation: Evaluation) -> float:
    """Return where the FNMR axis ends: high enough to show every method at the target FMR."""
    highest_at_target = max(result.at_fmr[0].fnmr.high for result in evaluation.results)
    top = max(DET_UPPER_LIMIT, highest_at_target)
    return min(top, 0.99)  # A rate of 1 is infinitely far away on this scale.


def _normal_deviate(rates: Any) -> Floats:
    """Return the probit of some rates, kept finite at 0 and 1."""
    return ndtri(np.clip(rates, 1e-12, 1 - 1e-12))


def _line_styles(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Return Matplotlib's keywords for each result's line. The subject is bold, and plain distances are dashed."""
    colours = cycle(OTHER_METHOD_COLOURS)
    dashes = cycle(("--", "-."))
    styles: list[dict[str, Any]] = []
    for result in evaluation.results:
        if result is evaluation.subject:
            styles.append({"color": BLUE, "linewidth": 2.2, "zorder": 3})
        elif result.method in PLAIN:
            styles.append({"color": GREY, "linewidth": 1.2, "linestyle": next(dashes)})
        else:
            styles.append({"color": next(colours), "linewidth": 1.1})
    return styles


def _draw_histogram(ax: Axes, shares: Floats, edges: Floats, colour: str, label: str) -> None:
    translucent = (colour, 0.3)
    ax.stairs(shares, edges, fill=True, facecolor=translucent, edgecolor=colour, linewidth=1, label=label)


def _draw_dot(ax: Axes, x: float, y: float) -> None:
    ax.plot(x, y, "o", color=INK, markeredgecolor="white", markersize=7, zorder=4, clip_on=False)


def _percent_formatter() -> FuncFormatter:
    return FuncFormatter(lambda fraction, _position: target_text(fraction))


def _label_in_percent(ax: Axes, xlabel: str, ylabel: str) -> None:
    """Label both axes, write their ticks as percentages, and add a faint grid."""
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(_percent_formatter())
        axis.set_minor_locator(NullLocator())
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)


def _add_method_legend(ax: Axes, lines: Sequence[Artist], evaluation: Evaluation, location: Any) -> None:
    """Name the method of each line, unless there is only one."""
    if len(lines) == 1:
        return
    labels = [_shortened(result.method) for result in evaluation.results]
    legend = ax.legend(lines, labels, loc=location, fontsize="small", edgecolor="none", labelspacing=0.3)
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)  # A dollar sign in a user's name for a method is not TeX.


def _shortened(name: str) -> str:
    if len(name) <= MAX_LABEL_LENGTH:
        return name
    return name[: MAX_LABEL_LENGTH - 1] + "…"
