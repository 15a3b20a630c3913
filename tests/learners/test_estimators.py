"""What the estimators leave out, what their models give away, and how they suit scikit-learn's tools."""

import numpy as np
import pytest
import sklearn
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from synthetic import assert_close, people

import samewise as sw
from samewise.learners.probabilistic.kernel_plda import mixing_weights
from samewise.scoring.table_steps import Kernel

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

X, Y = people()
STRANGERS = people(30, 1, seed=5)[0]


@pytest.mark.parametrize("placeholder", [-1, None, np.nan, "unknown", ""])
@pytest.mark.parametrize("kind", [sw.KISSME, sw.RCA, sw.PLDA, sw.KernelPLDA])
def test_rows_with_no_label_are_left_out(kind, placeholder):
    rows, labels = np.r_[STRANGERS, X], [*[placeholder] * 30, *Y.tolist()]
    found, expected = kind().fit(rows, labels), kind().fit(X, Y)
    assert_close(found.compare_all(X, X), expected.compare_all(X, X), 1e-9)
    assert found.score(rows, labels) == pytest.approx(expected.score(X, Y))


def test_a_part_may_have_some_labels_or_none():
    learner = sw.KISSME().partial_fit(STRANGERS, [-1] * 30)
    learner.partial_fit(np.r_[STRANGERS, X], np.r_[[-1] * 30, Y])
    assert_close(learner.get_mahalanobis_matrix(), sw.KISSME().fit(X, Y).get_mahalanobis_matrix(), 1e-9)


@pytest.mark.parametrize(("labels", "plain"), [(-Y, Y), (2 * (Y % 2) - 1, Y % 2)])
def test_negative_numbers_can_be_identities(labels, plain):
    assert_close(sw.KISSME().fit(X, labels).compare_all(X, X), sw.KISSME().fit(X, plain).compare_all(X, X), 1e-9)


@pytest.mark.parametrize("n_identities", [2, 3, 4, 10, 60, 300])
def test_no_identity_has_most_of_the_weight_of_a_landmark(n_identities):
    rng = np.random.default_rng(0)
    weights = mixing_weights(rng.normal(size=(n_identities, 5)), min(n_identities, 12), 300, rng)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.abs(weights).max() <= max(1 / 3, 1 / n_identities) + 1e-12


@pytest.mark.parametrize("sizes", [[8] * 2, [8] * 5, [8] * 40, [400, *[4] * 9]], ids=["2", "5", "40", "one large"])
def test_no_landmark_lies_at_an_identity(sizes):
    rng, identities = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    rows = rng.normal(size=(len(sizes), 12))[identities] + 0.1 * rng.normal(size=(len(identities), 12))
    assert_landmarks_are_apart(sw.KernelPLDA().fit(rows, identities), rows, identities)


def assert_landmarks_are_apart(learner, rows, identities):
    """Each is further from every identity's mean than the identity's own rows are."""
    scorer = learner.model_.scorer
    place = [type(step) for step in scorer.steps].index(Kernel)
    for step in scorer.steps[:place]:
        rows = step(rows)
    means = np.array([rows[identities == who].mean(axis=0) for who in np.unique(identities)])
    spread = np.linalg.norm(rows - means[identities], axis=1).mean()
    assert np.linalg.norm(scorer.steps[place].landmarks[:, None] - means, axis=2).min() > spread
    assert scorer.stored_rows == 0


def test_no_landmark_lies_at_an_identity_that_pairs_leave_in_many_groups():
    rng, identities = np.random.default_rng(0), np.repeat(np.arange(8), 30)
    rows = rng.normal(size=(8, 12))[identities] + 0.1 * rng.normal(size=(240, 12))
    pairs = np.r_[np.arange(240).reshape(-1, 2), np.c_[np.arange(210), np.arange(30, 240)]]
    assert_landmarks_are_apart(sw.KernelPLDA().fit_pairs(rows, pairs, np.arange(330) < 120), rows, identities)


def test_landmarks_that_are_not_pooled_count_as_personal():
    assert Kernel(np.zeros((7, 3))).stored_rows() == 7


@pytest.mark.parametrize("kind", [sw.KISSME, sw.PLDA, sw.KernelPLDA])
def test_the_names_of_the_output_follow_scikit_learns_rules(kind):
    estimator_checks.check_transformer_get_feature_names_out(kind.__name__, kind())
    estimator_checks.check_transformer_get_feature_names_out_pandas(kind.__name__, kind())
    assert kind().fit(X, Y).get_feature_names_out()[0] == f"{kind.__name__.lower()}0"


def test_a_grid_search_scores_alike_with_metadata_routing():
    def scores(routing):
        with sklearn.config_context(enable_metadata_routing=routing):
            pipeline = make_pipeline(PCA(8), sw.KISSME())
            search = GridSearchCV(pipeline, {"kissme__shrinkage": [0.001, 0.1]}, cv=GroupKFold(3), error_score="raise")
            return search.fit(X, Y, groups=Y).cv_results_["mean_test_score"].tolist()

    assert scores(routing=True) == scores(routing=False)
