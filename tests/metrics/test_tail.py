import numpy as np
import pytest

from samewise.metrics.curve import Curve
from samewise.metrics.tail import Tail


@pytest.mark.parametrize("fmr", [0.1, 3e-3, 1e-4, 1e-7])
def test_an_exponential_tail_is_followed_within_and_beyond_the_data(fmr):
    scores = np.random.default_rng(0).exponential(size=500_000)
    tail = Tail.of(Curve.of(np.zeros(len(scores), bool), scores))
    assert tail.threshold(fmr) == pytest.approx(-np.log(fmr), rel=0.06)


def test_it_keeps_the_fnmr_at_any_threshold():
    scores, same = np.random.default_rng(0).normal(size=20_000), np.arange(20_000) % 2 == 0
    tail = Tail.of(Curve.of(same, scores + same))
    assert [tail.fnmr(threshold) for threshold in (-9, 0, 1, 9)] == pytest.approx([0, 0.16, 0.5, 1], abs=0.02)


def distances_tail(n_pairs, n_identities=None, seed=0):
    """Minus the distance between random points in a cube. Small distances have the chance 4/3 pi r^3."""
    rng = np.random.default_rng(seed)
    different = -np.linalg.norm(rng.uniform(-0.5, 0.5, (n_pairs, 3)), axis=1)
    scores = np.concatenate([different, [0, -0.05]])
    return Tail.of(Curve.of(np.arange(len(scores)) >= n_pairs, scores), n_identities)


@pytest.mark.parametrize("fmr", [1e-2, 1e-3, 1e-5])
def test_a_prediction_keeps_its_fmr_on_average_far_beyond_the_data(fmr):
    radii = np.array([-distances_tail(2_000, seed=seed).predicted_threshold(fmr) for seed in range(40)])
    assert np.mean(4 / 3 * np.pi * radii**3) == pytest.approx(fmr, rel=0.4)


def test_a_prediction_is_never_an_impossible_score():
    tail = distances_tail(30, n_identities=3)
    thresholds = [tail.predicted_threshold(fmr) for fmr in np.geomspace(0.01, 1e-300)]
    assert thresholds == sorted(thresholds)
    assert thresholds[-1] == pytest.approx(0, abs=1e-3)


def test_many_pairs_of_few_identities_are_not_trusted_far():
    assert distances_tail(100_000).lowest_trusted_fmr == pytest.approx(5e-5)
    few = distances_tail(100_000, n_identities=8)
    assert few.lowest_trusted_fmr > 0.008
    assert few.predicted_threshold(1e-3) > distances_tail(100_000).predicted_threshold(1e-3)
