"""An evaluation as one HTML page that needs no network, no script and no other file."""

import io
import re
from collections.abc import Callable
from functools import cache, partial

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from samewise import __version__
from samewise.core.files import PathLike
from samewise.metrics.rates import FEW_ERRORS, POPULATION_CAVEAT, OperatingPoint, interval_text
from samewise.report import plots
from samewise.report.rendering import as_base64, template, write_page
from samewise.report.verdict import cllr_text, score_name, score_text, sign, threshold_text, verdict
from samewise.verification.results import SIGNIFICANCE_LEVEL, Evaluation, GroupRates, Result

MAX_GROUPS = 40
"""A table of groups or of sites has at most so many rows, so that the page stays readable however many there are."""

_FIGURE_INCHES = (4.6, 3.6)
_TICK_COLOUR = "#566170"
_FIGURE_STYLE = {
    "svg.fonttype": "none",  # Text stays text, in the page's own font.
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": plots.GREY,
    "axes.labelcolor": plots.INK,
    "text.color": plots.INK,
    "xtick.color": _TICK_COLOUR,
    "ytick.color": _TICK_COLOUR,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
}
_NO_METADATA = {"Creator": None, "Date": None, "Format": None, "Type": None}
_PLOT_FUNCTIONS: dict[str, Callable[..., object]] = {
    "det": plots.det,
    "roc": plots.roc,
    "histograms": plots.histograms,
    "calibration": plots.calibration,
    "tippett": plots.tippett,
    "cross_entropy": plots.cross_entropy,
}


def write_report(
    evaluation: Evaluation,
    path: PathLike,
    *,
    command: str | None = None,
    thumbnail: Callable[[str], bytes | None] | None = None,
) -> None:
    """Write an evaluation as one self-contained HTML page.

    The page has the verdict, the plots, the error rates and the worst errors. The same evaluation always gives the
    same bytes. The page names samples by their ids, so share it as you would the data.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate` or `evaluate_scores`.
    path : str or Path
        The file to write. An existing file is replaced.
    command : str, optional
        The command that reproduces the result, to show at the end of the page.
    thumbnail : callable, optional
        A function from an id to the JPEG bytes to show beside it, or to None for no picture. If it is given, only the
        file's owner may read the file.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> same = np.arange(2000) < 500
    >>> scores = np.random.default_rng(0).normal(loc=3 * same)
    >>> evaluation = sw.evaluate_scores(same, scores, fmr=0.05)
    >>> sw.write_report(evaluation, "report.html")
    """

    @cache
    def picture(sample_id: str) -> str | None:
        if thumbnail is None:
            return None
        jpeg = thumbnail(sample_id)
        return as_base64(jpeg) if jpeg else None

    subject = evaluation.subject
    html = template("page.html").render(
        evaluation=evaluation,
        subject=subject,
        verdict=verdict(evaluation),
        points=_operating_points(subject),
        command=command,
        picture=picture,
        figure=partial(_plot_as_svg, evaluation),
        threshold=partial(threshold_text, evaluation, subject),
        score_text=partial(score_text, evaluation),
        cllr_text=cllr_text,
        interval=interval_text,
        groups_to_show=_groups_to_show,
        score=score_name(evaluation),
        sign=sign(evaluation),
        version=__version__,
        caveat=POPULATION_CAVEAT,
        few_errors=FEW_ERRORS,
        significance_level=SIGNIFICANCE_LEVEL,
        costs=evaluation.costs,
    )
    write_page(html, path, private=thumbnail is not None)


def _operating_points(result: Result) -> list[OperatingPoint]:
    """Return the operating point in use and the alternatives to it, with the most lenient first."""
    in_use = result.operating_point
    points = [in_use]
    for point in (result.at_eer, *result.at_fmr):
        is_in_use = point.threshold == in_use.threshold and point.target_fmr == in_use.target_fmr
        if not is_in_use:
            points.append(point)
    return sorted(points, key=lambda point: point.threshold)


def _groups_to_show(groups: tuple[GroupRates, ...]) -> list[GroupRates]:
    """Return all the groups or, if there are too many, those with the most errors."""
    if len(groups) <= MAX_GROUPS:
        return list(groups)
    most_errors_first = sorted(groups, key=_count_errors, reverse=True)
    return most_errors_first[:MAX_GROUPS]


def _count_errors(group: GroupRates) -> int:
    return sum(rate.errors for rate in (group.fmr, group.fnmr) if rate is not None)


def _plot_as_svg(evaluation: Evaluation, plot_name: str) -> Markup:
    """Draw one of the plots as inline SVG. The caller's own Matplotlib settings have no effect on it."""
    draw = _PLOT_FUNCTIONS[plot_name]
    # Matplotlib makes element ids by hashing with a salt, which is random by default. The plot's name as the salt makes
    # them repeatable, and different from those of the page's other plots.
    repeatable_ids = {"svg.hashsalt": plot_name}
    buffer = io.StringIO()
    with matplotlib.style.context(["default", _FIGURE_STYLE, repeatable_ids]):
        figure = Figure(_FIGURE_INCHES, layout="constrained")
        draw(evaluation, figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)

    document = buffer.getvalue()
    svg = document[document.index("<svg") :]  # The XML prologue has no place inside HTML.
    # Groups have ids such as "axes_1", which nothing refers to and which would repeat from plot to plot.
    return Markup(re.sub(r'<g id="[\w.]+"', "<g", svg))
