"""Sets of samples are compared by one mechanism, whether through `compare_sets`, a gallery or a list of pairs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from synthetic import pairs_of, people
from typer.testing import CliRunner

import samewise as sw
from samewise.cli.app import app
from samewise.prepare.examples import Examples
from samewise.scoring.heads import LikelihoodRatio

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

FIXTURES = Path(__file__).parent / "fixtures"
rng = np.random.default_rng(0)
SAMPLES = rng.normal(size=(320, 1, 6)) + 0.6 * rng.normal(size=(320, 8, 6))
X, Y = SAMPLES[:120].reshape(-1, 6), np.repeat(np.arange(120), 8)
NEW = SAMPLES[120:]


@pytest.fixture(scope="module", params=["euclidean", "plda", "ridge-plda"])
def model(request):
    return sw.fit(X, Y, method=request.param, fmr=0.01)


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize(("n", "m"), [(1, 3), (2, 2), (5, 3)])
def test_plda_scores_sets_by_the_likelihood_of_all_their_samples(n, m):
    variances = np.array([0.3, 2.0, 9.0])
    samples = np.random.default_rng(n).normal(size=(n + m, 3))

    def log_likelihood(rows):
        covariances = [np.eye(len(rows)) + variance for variance in variances]
        return sum(multivariate_normal.logpdf(column, cov=c) for column, c in zip(rows.T, covariances, strict=True))

    expected = log_likelihood(samples) - log_likelihood(samples[:n]) - log_likelihood(samples[n:])
    scaled = samples * np.sqrt(variances / (2 * variances + 1))
    head = LikelihoodRatio(variances).for_sets(n, m)
    assert head.matched(scaled[:n].mean(0)[None], scaled[n:].mean(0)[None]) == pytest.approx([expected])


@pytest.mark.parametrize(("n", "m"), [(1, 5), (2, 2), (4, 4)])
def test_the_fmr_and_the_ratios_hold_for_sets_of_new_identities(model, n, m):
    scorer, rule = model.set_scorer, model.decision_rule.for_sets(n, m)
    first, second = scorer.embed(NEW[:, :n].mean(1)), scorer.embed(NEW[:, n : n + m].mean(1))
    scores = scorer.head.for_sets(n, m).crossed(first, second)
    same = np.eye(len(NEW), dtype=bool)
    assert 0.005 < rule.accepts(scores[~same]).mean() < 0.015
    ratios = rule.log_likelihood_ratios(scores).ravel()
    assert sw.metrics.cllr(same.ravel(), ratios) - sw.metrics.min_cllr(same.ravel(), ratios) < 0.05
    found = model.compare_sets(NEW[0, :n], NEW[1, n : n + m])
    assert (found.score, found.log_likelihood_ratio) == pytest.approx((scores[0, 1], ratios[1]))


def test_sets_of_one_are_a_pair(model):
    a, b = NEW[0, :1], NEW[0, 1:2]
    found = model.compare_sets(a, b)
    assert found.score == pytest.approx(model.compare(a, b)[0])
    assert found.log_likelihood_ratio == pytest.approx(model.log_likelihood_ratio(a, b)[0])
    assert (found.threshold, bool(found)) == (model.threshold, model.verify(a, b)[0])


def test_order_repeats_and_unusable_samples_change_nothing(model):
    a, b = NEW[0, :2], NEW[0, 2:7]
    expected = model.compare_sets(a, b)
    spoilt = np.vstack([a[::-1], a, np.full((1, 6), np.nan), np.full((1, 6), 1e6)])
    for found in model.compare_sets(b, a), model.compare_sets(spoilt, b):
        assert sorted(found.counts) == [2, 5]
        assert (found.score, found.threshold) == pytest.approx((expected.score, expected.threshold))


def test_a_set_with_no_usable_sample_is_no_evidence(model):
    found = model.compare_sets(NEW[0], np.full((2, 6), np.nan))
    assert (found.same, found.score, found.log_likelihood_ratio, found.at_bound) == (False, -1e30, 0, False)
    assert str(found).startswith("cannot tell")
    with pytest.raises(sw.SamewiseError, match=r"at least one|no rows|no vectors"):
        model.compare_sets(NEW[0], np.empty((0, 6)))


def test_ratios_stay_within_what_the_identities_support(model):
    lowest, highest = model.log_likelihood_ratio_bounds
    assert -np.log(120) <= lowest < 0 < highest <= np.log(120 * 119 / 2)
    far = min((model.compare_sets(NEW[0, :3], other[:3]) for other in NEW[1:60]), key=lambda found: found.score)
    assert far.at_bound
    assert far.log_likelihood_ratio >= -np.log(120) - 1e-9


def test_sets_are_measured_from_pairs_alone():
    pairs, same = pairs_of(Y, 6000)
    model = sw.fit(X, pairs=pairs, same=same, method="euclidean", fmr=0.01)
    assert model.compare_sets(NEW[0, :4], NEW[1, :4]).threshold > model.threshold


def test_a_model_that_never_saw_sets_refuses_them():
    model = sw.fit(X[::8], Y[::8], method="cosine", fmr=0.01)
    with pytest.raises(sw.SamewiseError, match="never measured on sets"):
        model.compare_sets(NEW[0, :2], NEW[0, 2:])


def test_a_released_model_keeps_its_thresholds_for_means_until_it_is_calibrated():
    old = sw.load(FIXTURES / "v2-mean-offsets.samewise")
    expected = json.loads((FIXTURES / "v2-mean-offsets.json").read_text())["thresholds_for_means"]
    rows = np.random.default_rng(0).normal(size=(51, 3))
    found = {count: old.compare_sets(rows[0], rows[1 : 1 + int(count)]).threshold for count in expected}
    assert found == pytest.approx(expected, abs=1e-12)
    assert old.log_likelihood_ratio_bounds == (-np.inf, np.inf)
    with pytest.raises(sw.SamewiseError, match="calibrate"):
        old.compare_sets(rows[:2], rows[2:4])
    anew = sw.calibrate(old, *people(100, width=3), fmr=0.2)
    assert anew.compare_sets(rows[:2], rows[2:4]).counts == (2, 2)


def test_a_file_keeps_what_was_measured_for_sets():
    expected = json.loads((FIXTURES / "v3-ranges.json").read_text())
    found = sw.load(FIXTURES / "v3-ranges.samewise").compare_sets(expected["a"][:2], expected["b"][1:4])
    assert [found.score, found.threshold, found.log_likelihood_ratio] == pytest.approx(expected["sets"])


@pytest.fixture
def files(model, tmp_path, monkeypatch):
    """Forty identities with five samples each, and a list of each name against every first sample."""
    monkeypatch.chdir(tmp_path)
    model.save("model")
    names = np.repeat([f"p{number}" for number in range(40)], 5)
    table = pd.DataFrame(NEW[:40, :5].reshape(-1, 6)).add_prefix("f")
    table.assign(id=[f"s{row}" for row in range(200)], identity=names).to_csv("v.csv", index=False)
    Path("list.csv").write_text("a,b\n" + "".join(f"p{a},s{5 * b}\n" for a in range(40) for b in range(40)))


def test_a_list_a_gallery_and_the_command_agree_with_compare_sets(model, files):
    own, other = model.compare_sets(NEW[0, 1:5], NEW[0, 0]), model.compare_sets(NEW[0, :5], NEW[1, 0])
    run("score", "model", "v.csv", "--pairs", "list.csv", "-o", "scores.csv")
    scores = pd.read_csv("scores.csv")
    for row, found in zip(scores.itertuples(), (own, other), strict=False):
        expected = found.score, found.threshold, found.log_likelihood_ratio
        assert (row.score, row.threshold, row.log_likelihood_ratio) == pytest.approx(expected, rel=1e-4)

    sw.Gallery("gallery", model).enrol("ann", NEW[0, :5])
    answer = json.loads(run("verify", "gallery", "ann", "s5", "--vectors", "v.csv", "--json").stdout)
    expected = other.score, other.threshold, other.log_likelihood_ratio
    assert (answer["score"], answer["threshold"], answer["log_likelihood_ratio"]) == pytest.approx(expected, rel=1e-4)

    answer = json.loads(run("compare-sets", "model", "p0", "p1", "--vectors", "v.csv", "--json").stdout)
    assert answer["score"] == pytest.approx(model.compare_sets(NEW[0, :5], NEW[1, :5]).score, rel=1e-4)
    assert answer["counts"] == [5, 5]


def test_evaluating_a_list_of_identities_counts_the_errors_that_score_makes(model, files):
    run("score", "model", "v.csv", "--pairs", "list.csv", "-o", "scores.csv")
    scores = pd.read_csv("scores.csv")
    evaluation = sw.evaluate(sw.read_vectors("v.csv"), pairs=sw.read_pairs("list.csv"), model=model)
    is_different = ~np.eye(40, dtype=bool).ravel()
    assert evaluation.subject.listed_fmr.errors == (scores.decision[is_different] == "same").sum()
    found = evaluation.held_out_scores().log_likelihood_ratio
    assert found.to_numpy() == pytest.approx(scores.log_likelihood_ratio.to_numpy(), abs=1e-3)


def test_the_report_of_a_fit_scores_large_sets_at_the_largest_measured_size(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(24, 1, 4)) + rng.normal(size=(24, 20, 4))).reshape(-1, 4)
    vectors = sw.Vectors(rows, [f"s{row}" for row in range(480)], [f"p{row // 20}" for row in range(480)])
    (tmp_path / "list.csv").write_text("a,b\n" + "".join(f"p{a},s{20 * b}\n" for a in range(24) for b in range(24)))

    def held_out_ratios():
        pairs = sw.read_pairs(tmp_path / "list.csv")
        fitted = sw.fit_for_report(vectors, pairs=pairs, train_on="identities", method="plda", fmr=0.01)
        return fitted.evaluation().subject.log_ratios

    found = held_out_ratios()
    true_counts = Examples.counts_of

    def counts_up_to_eight(examples, pairs):
        counts = true_counts(examples, pairs)
        return None if counts is None else np.minimum(counts, 8)

    monkeypatch.setattr(Examples, "counts_of", counts_up_to_eight)
    assert found == pytest.approx(held_out_ratios())


def test_a_list_of_identities_calibrates_single_samples_as_the_identities_do(model, files):
    vectors = sw.read_vectors("v.csv")
    by_list = sw.calibrate(model, vectors, pairs=sw.read_pairs("list.csv"), fmr=0.05)
    assert by_list.threshold == pytest.approx(sw.calibrate(model, vectors, fmr=0.05).threshold)


def test_the_command_takes_a_file_for_each_set_and_refuses_a_mixed_one(model, files):
    np.save("a.npy", NEW[0, :2])
    np.save("b.npy", NEW[0, 2:])
    assert (
        run("compare-sets", "model", "a.npy", "b.npy").stdout.split()
        == str(model.compare_sets(NEW[0, :2], NEW[0, 2:])).split()
    )
    assert "one source" in run("compare-sets", "model", "a.npy", "v.csv", status=2).stderr
    assert '"p99"' in run("compare-sets", "model", "p0", "p99", "--vectors", "v.csv", status=2).stderr


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float64", 1e-9)])
def test_onnx_gives_the_bounded_ratio(model, dtype, tolerance, tmp_path):
    import onnxruntime

    sw.export_onnx(model, tmp_path / "m.onnx", dtype=dtype, llr=True)
    a, b = NEW[:60, 0].astype(dtype), np.vstack([NEW[:30, 1], NEW[100:130, 1]]).astype(dtype)
    a[3] = np.nan
    *_, ratios = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"a": a, "b": b})
    assert ratios == pytest.approx(model.log_likelihood_ratio(a, b), abs=tolerance)
    assert ratios.min() == pytest.approx(model.log_likelihood_ratio_bounds[0])


def test_held_out_scores_give_the_stated_cllr():
    ids = [f"s{row}" for row in range(len(X))]
    evaluation = sw.evaluate(sw.Vectors(X, ids, Y), methods=["cosine", "plda"])
    frame = evaluation.held_out_scores("cosine")
    assert (frame.same == (frame.identity_a == frame.identity_b)).all()
    a, b = (X[frame[side].str[1:].astype(int)] for side in "ab")
    assert frame.score.to_numpy() == pytest.approx((a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1)))
    costs = np.logaddexp(0, np.where(frame.same, -1, 1) * frame.log_likelihood_ratio) / np.log(2)
    means = [np.average(costs[frame.same == kind], weights=frame.weight[frame.same == kind]) for kind in (True, False)]
    assert np.mean(means) == pytest.approx(evaluation["cosine"].cllr)


def test_the_tippett_plot_shows_the_share_of_pairs_above_each_ratio():
    from matplotlib.figure import Figure

    same = np.arange(2000) < 500
    ratios = np.random.default_rng(0).normal(4 * same - 2, 2)
    evaluation = sw.evaluate_scores(same, ratios, llr=True, fmr=0.05)
    _, same_line, different_line = sw.plots.tippett(evaluation, Figure().add_subplot()).lines
    for line, kind in (same_line, same), (different_line, ~same):
        x, y = line.get_xydata()[:-1].T
        assert y == pytest.approx((ratios[kind, None] / np.log(10) >= x).mean(0))
    _, stated, _ = sw.plots.cross_entropy(evaluation, Figure().add_subplot()).lines
    assert np.interp(0, *stated.get_data()) == pytest.approx(evaluation.subject.cllr, abs=1e-4)


def test_a_sample_on_both_sides_is_left_out_of_both(model):
    first, second, shared = NEW[0, :2], NEW[1, :2], NEW[0, 2:3]
    with pytest.warns(sw.SamewiseWarning, match="1 samples are in both sets"):
        found = model.compare_sets(np.vstack([first, shared]), np.vstack([shared, second]).astype(np.float32))
    assert found.counts == (2, 2)
    assert found.score == pytest.approx(model.compare_sets(first, second).score, rel=1e-4)


def test_a_set_that_lies_within_the_other_is_refused(model):
    with pytest.raises(sw.SamewiseError, match="nothing is left to compare"):
        model.compare_sets(NEW[0, :2], NEW[0])


def test_sets_far_larger_than_those_measured_are_not_wrongly_excluded():
    rng = np.random.default_rng(1)
    sessions = np.repeat(np.arange(200), 4)
    rows = rng.normal(size=(100, 6))[sessions // 2] + 0.4 * rng.normal(size=(200, 6))[sessions]
    model = sw.fit(rows + 0.2 * rng.normal(size=rows.shape), sessions // 2, sessions=sessions, method="ridge-plda")
    new = rng.normal(size=(40, 1, 1, 6)) + 0.4 * rng.normal(size=(40, 2, 1, 6)) + 0.2 * rng.normal(size=(40, 2, 30, 6))
    ratios = np.array([model.compare_sets(*sets).log_likelihood_ratio for sets in new])
    assert np.mean(ratios < np.log(0.1)) <= 0.05


def test_a_column_that_a_whole_set_lacks_does_not_exclude_its_source():
    table = pd.DataFrame(np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X), columns=list("abcdef"))
    model = sw.fit(table, Y, method="ridge-plda", fmr=0.01)
    first, second = (pd.DataFrame(NEW[0, part], columns=table.columns) for part in (slice(4), slice(4, 8)))
    with pytest.warns(sw.SamewiseWarning, match="missing from every sample"):
        found = model.compare_sets(first.assign(a=np.nan), second)
    assert found == model.compare_sets(first[:1].assign(a=np.nan), second)
