from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import samewise as sw
from samewise.metrics.curve import Curve
from samewise.report.plot_points import outline, reliability


def drawn(plot, evaluation, **options):
    ax = Figure().add_subplot()
    assert plot(evaluation, ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def test_a_thinned_curve_keeps_to_the_whole_one():
    same = np.arange(300_000) < 30_000
    curve = Curve.of(same, np.random.default_rng(0).normal(3 * same))
    fmr, fnmr = outline(curve)
    assert len(fmr) < 800
    assert set(zip(fmr, fnmr, strict=True)) <= set(zip(curve.fmr, curve.fnmr, strict=True))
    np.testing.assert_allclose(np.interp(curve.fnmr - curve.fmr, fnmr - fmr, fnmr), curve.fnmr, atol=0.002)


def test_curves_are_drawn_in_rates_with_a_dot_at_the_threshold(compared):
    point = compared.subject.operating_point
    det, roc = drawn(sw.plots.det, compared), drawn(sw.plots.roc, compared)
    assert det.lines[-1].get_xydata().tolist() == [[point.fmr.value, point.fnmr.value]]
    assert roc.lines[-1].get_xydata().tolist() == [[point.fmr.value, 1 - point.fnmr.value]]
    assert np.interp(point.fmr.value, *roc.lines[-2].get_xydata()[::-1].T) == pytest.approx(1 - point.fnmr.value, 0.02)
    assert [text.get_text() for text in det.get_legend().get_texts()] == ["cosine", "euclidean", "plda"]


def test_histograms_of_distances_are_in_their_own_sign(distances):
    same, values, evaluation = distances
    ax = drawn(sw.plots.histograms, evaluation)
    shares, edges, _ = ax.patches[1].get_data()
    expected = np.histogram(values[same], edges[::-1])[0][::-1] / same.sum()
    np.testing.assert_allclose(shares[1:-1], expected[1:-1], atol=1e-12)
    assert ax.lines[0].get_xdata()[0] == -evaluation.subject.operating_point.threshold > 0


def test_reliability_equals_its_definition():
    same = np.arange(30_000) < 5_000
    ratios = np.random.default_rng(0).normal(np.where(same, 2, -2), 2)
    stated, observed = reliability(sw.evaluate_scores(same, ratios, llr=True).subject)
    weights, tenths = np.where(same, 5, 1), (10 * expit(ratios)).astype(int)
    np.testing.assert_allclose(observed, [np.average(same, weights=weights * (tenths == i)) for i in range(10)])
    np.testing.assert_allclose(stated, observed, atol=0.04)


def test_scores_that_are_no_ratios_are_calibrated_before_they_are_drawn():
    same = np.arange(30_000) < 5_000
    scores = np.random.default_rng(0).normal(np.where(same, 102, 98), 2)
    np.testing.assert_allclose(*reliability(sw.evaluate_scores(same, scores).subject), atol=0.04)


def test_a_method_is_chosen_by_name(compared):
    ax = drawn(sw.plots.histograms, compared, method="cosine")
    assert ax.lines[0].get_xdata()[0] == compared["cosine"].operating_point.threshold
    with pytest.raises(sw.SamewiseError, match="it has cosine, euclidean, plda"):
        drawn(sw.plots.calibration, compared, method="lmnn")


def test_a_name_is_not_read_as_mathematics(compared):
    renamed = replace(compared, results=(*compared.results[:2], replace(compared["plda"], method="$x^$")))
    assert drawn(sw.plots.roc, renamed).get_legend().get_texts()[2].get_text() == "$x^$"


@pytest.mark.parametrize("plot", sw.plots.__all__)
def test_the_wrong_kind_of_argument_is_told_what_is_taken(plot):
    same, scores = [True, False] * 20, np.arange(40.0)
    evaluation = sw.evaluate_scores(same, scores)
    for arguments in ((same, scores), (evaluation.results[0],), (evaluation.to_dict(),)):
        with pytest.raises(sw.SamewiseError, match=r"takes an Evaluation.*evaluate_scores\(same, scores\)"):
            getattr(sw.plots, plot)(*arguments)
    with pytest.raises(sw.SamewiseError, match="one Matplotlib Axes, not ndarray"):
        getattr(sw.plots, plot)(evaluation, Figure().subplots(2))
