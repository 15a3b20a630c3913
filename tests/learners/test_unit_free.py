"""The classic learners on tables in raw units; RCA, LFDA, SDML and SCML against slow formulas; comparisons."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import eigh
from scipy.optimize import approx_fprime
from sklearn.covariance import graphical_lasso
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from synthetic import assert_close, pairs_of, people, rescaled

import samewise as sw
from samewise.learners import nearest
from samewise.learners.closed_form.lfda import local_scatter
from samewise.learners.iterative import scml
from samewise.learners.methods import make_learner
from samewise.learners.training.training_set import TrainingSet
from samewise.learners.unit_free import column_scaling

NEW = ["rca", "lfda", "nca", "mmc", "sdml", "lsml", "scml"]
NAMES = ["itml", "ldml", "lmnn", *NEW]
NARROWING = ["rca", "lfda", "lmnn", "nca"]


@pytest.mark.parametrize("name", NAMES)
def test_nearest_neighbours_work_on_wine_in_raw_units(name):
    pipeline = make_pipeline(getattr(sw, name.upper())(), KNeighborsClassifier())
    assert cross_val_score(pipeline, *load_wine(return_X_y=True), error_score="raise").mean() >= 0.9


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("load", [load_wine, load_iris])  # Iris has tied distances, and a repeated row.
def test_scores_do_not_depend_on_each_columns_unit(name, load):
    X, y = load(return_X_y=True)
    units = np.geomspace(1e-9, 1e9, X.shape[1])
    plain, moved = (make_learner(name, 0).fit(x, y).compare(x[1:], x[:-1]) for x in (X, (X + 7) * units))
    assert_close(moved, plain, 1e-6)


def test_many_weak_columns_do_not_drown_a_few_strong_ones():
    """Weights in proportion to each column's share would leave the weak ones 0.8 of the strong ones' variance."""
    rng, y = np.random.default_rng(0), np.repeat(np.arange(2_000), 4)
    shares = np.repeat([0.9, 0.2], [5, 200])
    X = rng.normal(size=(2_000, 205))[y] * np.sqrt(shares) + rng.normal(size=(len(y), 205)) * np.sqrt(1 - shares)
    variances = column_scaling(TrainingSet.from_identities(X, y))(X).var(axis=0)
    assert variances[5:].sum() < variances[:5].sum() / 8


def test_few_identities_do_not_silence_the_columns_in_which_they_happen_to_agree():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(207), 10)
    centres = rng.normal(size=(207, 20))
    centres[:7, 3:] = 0
    X = centres[y] + 0.7 * rng.normal(size=(len(y), 20))
    assert 1 - sw.LMNN().fit(X[:70], y[:70]).score(X[70:], y[70:]) < 0.1


@pytest.mark.parametrize("name", NAMES)
def test_a_constant_column_gets_no_weight_and_transform_gives_the_matrix(name):
    X, y = people(10, 4, width=3)
    learner = make_learner(name, 0).fit(np.insert(X, 1, 0.1, axis=1), y)
    root, matrix = learner.transform(np.eye(4)), learner.get_mahalanobis_matrix()
    assert not matrix[1].any()
    assert_close(root @ root.T, matrix, 1e-12)


@pytest.mark.parametrize("name", ["itml", "ldml", "lmnn", "nca", "mmc", "lsml"])
def test_constant_columns_do_not_narrow_the_embedding_of_a_learner_with_a_prior(name):
    X, y = people(10, 4, width=3)
    X, learner = np.insert(X, [1, 1], 0.1, axis=1), make_learner(name, 0)
    assert learner.fit_transform(X, y).shape == (40, 5)
    if name in NARROWING:
        assert learner.set_params(n_components=4).fit_transform(X, y).shape == (40, 4)


@pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")
@pytest.mark.parametrize("name", NEW)
def test_it_works_as_a_method_with_no_warning_of_units(name):
    X, y = people(30, 4, width=4)
    X = X * [1e-4, 1, 1, 1e4]
    evaluation = sw.evaluate(X, y, methods=[name, "euclidean"], fmr=0.1)
    assert evaluation[name].eer < evaluation["euclidean"].eer
    (warning,) = (text for text in evaluation.warnings if "units" in text)
    assert name not in warning


@pytest.mark.parametrize("name", NARROWING)
def test_n_components_keeps_the_telling_directions(name):
    """Two oblique directions of six tell the identity. Both together give an EER of 3%, and one alone of 10%."""
    rng, y = np.random.default_rng(0), np.repeat(np.arange(80), 5)
    hidden = np.hstack([rng.normal(size=(80, 2))[y] + 0.1 * rng.normal(size=(400, 2)), rng.normal(size=(400, 4))])
    X = hidden @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    learner = make_learner(name, 0).set_params(n_components=2).fit(X[:200], y[:200])
    assert (learner.transform(X).shape, learner.rank_, len(learner.get_feature_names_out())) == ((400, 2), 2, 2)
    assert 1 - learner.score(X[200:], y[200:]) < 0.08


@pytest.mark.parametrize("name", NARROWING)
@pytest.mark.parametrize("count", [0, 1.5, 13])
def test_bad_n_components_is_refused(name, count):
    with pytest.raises(sw.SamewiseError, match="n_components must be"):
        make_learner(name, 0).set_params(n_components=count).fit(*people())


@pytest.mark.parametrize("name", NEW)
def test_too_wide_a_table_is_refused_with_the_cure(name):
    with sw.resources(memory="1GB"), pytest.raises(sw.SamewiseError, match=r"30,000.*`pca`"):
        make_learner(name, 0).fit(np.ones((4, 30_000)), [0, 0, 1, 1])


def within_covariance(X, y):
    centred = X - [X[y == identity].mean(axis=0) for identity in y]
    return centred.T @ centred / (len(X) - len(set(y)))


def test_rca_is_the_inverse_covariance_within_identities_in_fishers_directions():
    X, y = people(width=5)
    within = within_covariance(X, y)
    assert_close(sw.RCA(shrinkage=0).fit(X, y).get_mahalanobis_matrix(), np.linalg.inv(within), 1e-9)
    leading = eigh(np.cov(X.T), within)[1][:, -2:]
    assert_close(sw.RCA(2, shrinkage=0).fit(X, y).get_mahalanobis_matrix(), leading @ leading.T, 1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learner", [sw.RCA, sw.LFDA])
@pytest.mark.parametrize("unit", [1, 1.1, 0.37])  # The unit decides which way that direction's zero is rounded.
def test_with_no_shrinkage_a_direction_that_only_identities_vary_in_is_not_lost_in_silence(learner, unit):
    X, y = people(width=3)
    assert learner(shrinkage=0).fit(np.column_stack([X, X[:, 0], np.ones(len(X))]), y).rank_ == 3
    X = np.column_stack([X, y * unit])
    assert learner().fit(X, y).rank_ == 4
    with pytest.warns(sw.SamewiseWarning, match=r"1 of the 4 directions.*raise shrinkage"):
        learner(shrinkage=0).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_rca_leaves_out_the_rows_in_no_chunk_as_metric_learn_does():
    X, y = people()
    found, expected = sw.RCA().fit(X, np.where(y < 20, y, -1)), sw.RCA().fit(X[y < 20], y[y < 20])
    np.testing.assert_allclose(found.get_mahalanobis_matrix(), expected.get_mahalanobis_matrix(), atol=1e-9)
    for labels in (y, np.where(y < 20, 1, -1), y.astype(str), [(0,) * (1 + identity) for identity in y]):
        sw.RCA().fit(X, labels)


def slow_local_scatters(X, y, k, sessions):
    """Sugiyama's definitions, pair by pair."""
    n, within, between = len(X), 0, 0
    mates = (y[:, None] == y) & (sessions[:, None] != sessions)
    scales = [max(sorted(np.linalg.norm(X[mates[i]] - X[i], axis=1))[:k], default=0) for i in range(n)]
    for i, j in product(range(n), repeat=2):
        half = np.outer(X[i] - X[j], X[i] - X[j]) / 2
        if y[i] != y[j]:
            between += half / n
        elif mates[i, j]:
            affinity, size = np.exp(-2 * np.trace(half) / (scales[i] * scales[j])), np.sum(y == y[i])
            within += affinity / size * half
            between += affinity * (1 / n - 1 / size) * half
    return within / n, between / n


def test_lfda_is_the_papers_weighted_embedding(monkeypatch):
    monkeypatch.setattr(nearest, "BLOCK", 5)
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(5), [1, 2, 3, 9, 15]))
    X = rescaled(people(30, 1, width=4)[0] + y[:, None], y)
    values, vectors = eigh(*slow_local_scatters(X, y, 3, np.arange(30))[::-1])
    expected = (vectors * values)[:, -3:] @ vectors[:, -3:].T
    assert_close(sw.LFDA(3, n_neighbors=3, shrinkage=0).fit(X, y).get_mahalanobis_matrix(), expected, 1e-9)

    sessions = np.arange(30) % 3
    found = local_scatter(replace(TrainingSet.from_identities(X, y), sessions=sessions), 3)
    assert_close(np.array([found.same, found.different]), np.array(slow_local_scatters(X, y, 3, sessions)), 1e-9)


@pytest.mark.parametrize(("balance", "sparsity"), [(1, 0.01), (0.5, 0.2), (0.8, 0), (1, 1)])
def test_sdml_has_the_optimum_and_the_zeros_of_a_graphical_lasso(balance, sparsity):
    X, y = people(width=6)
    X = rescaled(X, y)
    same, different = 2 * within_covariance(X, y), 2 * np.cov(X.T)
    blend = different + np.trace(different) / len(X) * np.eye(6) + balance * (same - different)
    scales = np.sqrt(np.outer(np.diag(blend), np.diag(blend)))
    expected = graphical_lasso(blend / scales, sparsity, tol=1e-10, enet_tol=1e-12)[1] / scales
    found = sw.SDML(balance, sparsity=sparsity, tol=1e-13).fit(X, y).get_mahalanobis_matrix()
    assert_close(found, expected, 1e-5)
    np.testing.assert_array_equal(np.abs(found) < 1e-12, expected == 0)


def test_sdml_is_the_same_diagonal_for_any_sparsity_from_one():
    one, large = (sw.SDML(sparsity=sparsity).fit(*people()) for sparsity in (1, 1e4))
    assert large.converged_
    assert_close(large.get_mahalanobis_matrix(), one.get_mahalanobis_matrix(), 1e-9)


def triplets_of(y, count=300):
    pairs, same = pairs_of(y, 2 * count)
    triplets = np.column_stack([pairs[same], np.random.default_rng(0).integers(len(y), size=same.sum())])
    return triplets[y[triplets[:, 0]] != y[triplets[:, 2]]]


def test_scml_has_the_formulas_value_and_gradient_and_finds_its_sparse_optimum():
    (X, y), rng = people(8, 4, width=3), np.random.default_rng(0)
    triplets, basis = triplets_of(y, 40), rng.normal(size=(3, 9)) / 3

    def slow(weights):
        near, far = (np.square((X[triplets[:, 0]] - X[triplets[:, k]]) @ basis) @ weights for k in (1, 2))
        hinges = [(v + 0.5) ** 2 / 2 if abs(v) < 0.5 else max(v, 0) for v in 1 + near - far]
        return len(X) * np.mean(hinges) + 0.7 * np.trace(basis @ np.diag(weights) @ basis.T)

    objective, weights = scml.composition_loss(X, triplets, basis, 0.7), rng.random(9)
    assert objective(weights)[0] == pytest.approx(slow(weights), rel=1e-9)
    assert_close(objective(weights)[1], approx_fprime(weights, slow), 1e-5)

    # The problem is convex, so at its optimum the slopes are 0 for the weights in use and positive for the rest.
    best = scml._minimize_nonnegative(objective, 9, 500, 1e-14).point
    slopes = approx_fprime(best, slow)
    assert 0 < np.count_nonzero(best) < 9
    assert np.abs(slopes[best > 0]).max() < 1e-4 < slopes[best == 0].min()


def test_scml_takes_each_rows_nearest_mates_and_impostors():
    X, y = people(6, 4, width=3)
    X, y = X[:15], y[:15]
    expected = []
    for row in range(len(X)):
        order = np.argsort(np.linalg.norm(X - X[row], axis=1))[1:]
        expected += product([row], order[y[order] == y[row]][:2], order[y[order] != y[row]][:3])
    learner = sw.SCML(n_neighbors=2, n_impostors=3)
    found = learner._triplets(TrainingSet.from_identities(X, y), X, np.random.default_rng(0))
    assert sorted(map(tuple, found)) == sorted(expected)


def test_scml_finds_a_rare_identity_in_a_sample_and_refuses_if_no_weight_is_left(monkeypatch):
    monkeypatch.setattr(scml, "MAX_ANCHORS", 4)
    X, y = people(200, 1, width=3)[0], np.arange(200) == 0
    assert sw.SCML().fit(X + 9 * y[:, None], y).get_mahalanobis_matrix().any()
    with pytest.raises(sw.SamewiseError, match="lower sparsity"):
        sw.SCML(1e9).fit(X, y)


def test_scml_names_another_cure_where_no_sparsity_would_leave_a_weight():
    """The groups that a few pairs link are parts of one species, so the nearest impostors are none."""
    X, y = load_iris(return_X_y=True)
    pairs = np.random.default_rng(0).integers(len(X), size=(200, 2))
    with pytest.raises(sw.SamewiseError, match="use itml or lsml"):
        sw.SCML(0).fit_pairs(X, pairs, np.equal(*y[pairs.T]))


@pytest.mark.parametrize("name", ["lsml", "scml"])
def test_triplets_teach_an_order_that_no_identities_give(name):
    """The comparisons follow a hidden distance, and chain all the rows together."""
    rng = np.random.default_rng(0)
    X, triplets = rng.normal(size=(100, 6)) * np.geomspace(0.01, 100, 6), rng.integers(100, size=(1_500, 3))
    hidden = X / X.std(axis=0) @ rng.normal(size=(6, 2))
    near, far = (np.linalg.norm(hidden[triplets[:, 0]] - hidden[triplets[:, k]], axis=1) for k in (1, 2))
    triplets = np.where((near < far)[:, None], triplets, triplets[:, [0, 2, 1]])
    learner, test = make_learner(name, 0).fit_triplets(X, triplets[:1_000]), triplets[1_000:]
    assert np.mean(learner.compare_pairs(X, test[:, :2]) > learner.compare_pairs(X, test[:, ::2])) > 0.9


@pytest.mark.parametrize(
    ("fit", "size"), [(sw.SCML().fit_triplets, 3), (sw.LSML().fit_triplets, 3), (sw.LSML().fit_quadruplets, 4)]
)
def test_bad_comparisons_are_refused(fit, size):
    X, good = people()[0], np.arange(2 * size).reshape(2, size)
    for bad, words in [
        (X[good], rf"T.reshape\({size} \* n, d\)"),
        (good[:, :2], rf"\(n, {size}\) integer row numbers"),
        (good / 2, "integer row numbers"),
        (good[:0], "there are no"),
        ([good[0].tolist(), good[1, 1:].tolist()], "lengths differ"),
        (pd.DataFrame(good, dtype="Int64").mask(good == 1), "integer row numbers"),
        (good - 1, "let 0 is .* rows are 0 to 239"),
        (good + 240 - size, "let 1 is .* rows are 0 to 239"),
    ]:
        with pytest.raises(sw.SamewiseError, match=words):
            fit(X, bad)


def test_row_numbers_may_be_pandas_nullable_integers():
    X, triplets = people()[0], np.arange(60).reshape(20, 3)
    plain, nullable = (sw.LSML().fit_triplets(X, one) for one in (triplets, pd.DataFrame(triplets, dtype="Int64")))
    scores = nullable.compare_pairs(X, pd.DataFrame(triplets[:, :2], dtype="Int64"))
    np.testing.assert_array_equal(scores, plain.compare_pairs(X, triplets[:, :2]))


@pytest.mark.parametrize(("learner", "size", "cure"), [(sw.SCML, 3, "fit_triplets$"), (sw.LSML, 4, "fit_quadruplets")])
def test_comparisons_given_to_fit_are_sent_to_their_own_method(learner, size, cure):
    tuples = np.arange(2 * size).reshape(2, size)
    for given in (tuples, people()[0][tuples]):
        with pytest.raises(sw.SamewiseError, match=cure):
            learner().fit(given)
