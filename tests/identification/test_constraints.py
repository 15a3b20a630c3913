"""Grouping obeys what is known, and cuts where the silhouette is best."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

import samewise as sw
from samewise.core.sampling import components
from samewise.engine.linkage import Constraints, link_table
from samewise.identification import piles
from samewise.metrics.silhouette import Typical, mean_silhouette, separation_in_table

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


def faces(sizes, seed=0):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(sizes), 64))[who] + 0.7 * rng.normal(size=(len(who), 64)), who


@pytest.fixture(scope="module")
def model():
    return sw.fit(*faces([4] * 100, seed=99), method="cosine")


@pytest.fixture(params=["table", "graph"])
def either_way(request, monkeypatch):
    if request.param == "graph":
        monkeypatch.setattr(piles, "TABLE_ROWS", 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_silhouette_is_rousseeuws(seed):
    rng = np.random.default_rng(seed)
    rows, labels = rng.normal(size=(40, 3)), np.r_[np.arange(39) % 5, 5]
    distances = np.linalg.norm(rows[:, None] - rows, axis=2)
    found = mean_silhouette(separation_in_table(-distances, labels), np.zeros(40), Typical(stranger=-100))
    assert found == pytest.approx(silhouette_score(distances, labels, metric="precomputed"))


@pytest.mark.parametrize("seed", range(5))
def test_constrained_linkage_equals_the_slow_way(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(14, 14))
    table += table.T
    must, cannot = np.array([[0, 1], [1, 2]]), np.array([[0, 5], [3, 4], [6, 7], [7, 9]])
    labels = components(must, 14)
    while True:
        forbidden = {frozenset(pair) for pair in labels[cannot].tolist()}
        couples = [(a, b) for a in set(labels) for b in set(labels) if a < b and {a, b} not in forbidden]
        score, a, b = (
            max((table[np.ix_(labels == a, labels == b)].mean(), a, b) for a, b in couples) if couples else (-1, 0, 0)
        )
        if score < 0:
            break
        labels[labels == b] = a
    found = link_table(table, Constraints(must, cannot)).labels(0)
    assert ((found[:, None] == found) == (labels[:, None] == labels)).all()


@pytest.mark.parametrize("seed", range(4))
def test_no_constraint_is_ever_broken(model, either_way, seed):
    rng = np.random.default_rng(seed)
    rows, who = faces([12] * 6, seed)
    must = rng.choice(len(rows), (4, 2), replace=False)
    mates = np.argwhere(np.triu(who[:, None] == who, 1))
    cannot = rng.permutation(mates[~np.isin(mates, must).all(axis=1)])[:25]
    labels = sw.group(model, rows, must_link=must, cannot_link=cannot).labels
    assert (labels[must[:, 0]] == labels[must[:, 1]]).all()
    assert (labels[cannot[:, 0]] != labels[cannot[:, 1]]).all()


def test_contradictions_are_refused_and_an_unusable_row_stays_alone(model):
    rows, _ = faces([3, 3])
    with pytest.raises(sw.SamewiseError, match="rows 0 and 4"):
        sw.group(model, rows, must_link=[[0, 1], [1, 4]], cannot_link=[[0, 4]])
    rows[1] = np.nan
    labels = sw.group(model, rows, must_link=[[0, 1], [1, 4]]).labels
    assert labels[0] == labels[4] != labels[1]


def test_two_faces_in_one_photo_differ_unless_they_are_near_copies(model, either_way):
    rows, _ = faces([6, 6])
    rows[7] = rows[6] + 0.1 * rows[0]
    photos = ["twins", "twins", *"abcd", "mirror", "mirror", *"efgh"]
    labels = sw.group(model, sw.Vectors(rows, columns={"photo": photos, "box": ["0 0 9 9"] * 12})).labels
    assert labels[0] != labels[1]
    assert len(set(labels[6:])) == 1


@pytest.mark.parametrize(
    "sizes", [[15], [6, 6], [1] * 80, [40, 30, 5, 2, *[1] * 60]], ids=lambda sizes: str(len(sizes))
)
def test_one_person_two_only_strangers_and_an_album_are_all_grouped_rightly(model, either_way, sizes):
    found = sw.group(model, *faces(sizes))
    assert min(found.precision, found.recall) > 0.98


@pytest.mark.parametrize("has_model", [True, False])
def test_bursts_of_near_copies_are_not_taken_for_identities(model, has_model):
    rows, who = faces([5] * 12)
    repeats = np.repeat(np.arange(len(rows)), 3)
    rows = rows[repeats] + 0.15 * np.random.default_rng(1).normal(size=(len(repeats), 64))
    assert sw.group(model if has_model else None, rows, who[repeats]).recall == 1


def test_calibrating_without_labels_keeps_an_albums_precision(model):
    rows, who = faces([40, 30, 20, 10, *[1] * 150])
    assert sw.group(sw.calibrate(model, rows, unlabelled=True), rows, who).precision > 0.99


def narrow_pile(noise):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(60), 5)
    return rng.normal(size=(60, 16))[who] + noise * rng.normal(size=(300, 16)), who


def test_exact_copies_do_not_pass_for_identities_without_labels():
    rows, who = narrow_pile(0.4)
    assert sw.group(None, np.vstack([rows, rows]), np.tile(who, 2)).recall > 0.95


def test_two_sites_do_not_pass_for_identities_without_labels():
    rows, who = narrow_pile(0.3)
    rows[who < 30] += 3
    assert sw.group(None, rows, who).precision > 0.9


def test_an_empty_pile_is_refused():
    with pytest.raises(sw.SamewiseError, match="no vectors"):
        sw.group(None, np.empty((0, 16)))
