"""An averaged model is compressed with little loss, and its vectors suit an approximate index."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import faiss
import numpy as np
import pytest
from synthetic import assert_close, people

import samewise as sw
from samewise.engine.step import apply
from samewise.scoring.compression import Compressed, max_directions
from samewise.scoring.streamlining import streamlined

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

FIXTURES = Path(__file__).parent / "fixtures"
ALL, WHO = people(700, 5, 40)
X, Y, NEW, NEW_WHO = ALL[WHO < 100], WHO[WHO < 100], ALL[WHO >= 100], WHO[WHO >= 100]
WIDE = ["plda", "ridge-plda", "kernel-plda", "ec-rmml"]


@cache
def fitted(method):
    return sw.fit(X, Y, method=method, fmr=0.01)


def all_scores(scorer, rows):
    embedded = scorer.embed(rows)
    return scorer.head.crossed(embedded, embedded)


@pytest.mark.parametrize("method", WIDE)
def test_compression_keeps_both_error_rates_on_new_identities(method):
    model, rows, who = fitted(method), NEW[:1500], NEW_WHO[:1500]
    assert isinstance(model.scorer.head, Compressed)
    assert model.scorer.rank <= max_directions(40) + 1 < model.scorer.uncompressed.rank
    same, is_pair = who[:, None] == who, ~np.eye(len(who), dtype=bool)
    small, exact = (all_scores(scorer, rows) >= model.threshold for scorer in (model.scorer, model.scorer.uncompressed))
    assert small[~same].mean() == pytest.approx(exact[~same].mean(), rel=0.15)
    assert small[same & is_pair].mean() == pytest.approx(exact[same & is_pair].mean(), abs=0.01)


def test_fewer_training_rows_than_columns_still_give_the_members_scores():
    rows, who = people(80, 4, 150)
    model = sw.fit(rows[who < 25], who[who < 25], method="ec-rmml", fmr=0.05)
    new = rows[who >= 25]
    is_pair = ~np.eye(len(new), dtype=bool)
    small, exact = (all_scores(scorer, new)[is_pair] for scorer in (model.scorer, model.scorer.uncompressed))
    assert isinstance(model.scorer.head, Compressed)
    assert np.corrcoef(small, exact)[0, 1] > 0.995


@pytest.mark.parametrize("method", WIDE)
def test_the_quicker_steps_give_what_the_saved_ones_do(method):
    steps = fitted(method).scorer.steps
    assert_close(apply(streamlined(steps, 40), NEW[:50]), apply(steps, NEW[:50]), 1e-9)


@pytest.mark.parametrize("method", [*WIDE, "cosine", "euclidean", "kissme", "rmml"])
def test_an_index_finds_the_best_match_and_its_products_are_the_scores(method):
    model = fitted(method)
    _, first_rows = np.unique(NEW_WHO, return_index=True)
    queries, gallery = NEW[first_rows[:300]], np.delete(NEW, first_rows, axis=0)
    stored, sought = model.gallery_vectors(gallery), model.query_vectors(queries)
    scores = model.compare_all(queries, gallery)
    assert stored.shape[1] <= 260
    assert_close(sought @ stored.T, scores, 1e-9)
    index = faiss.IndexHNSWFlat(stored.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, index.hnsw.efSearch = 64, 40
    index.add(stored)
    assert np.mean(index.search(sought, 1)[1][:, 0] == scores.argmax(axis=1)) > 0.95


def test_an_unusable_row_fails_in_an_index_on_either_side():
    model, rows = fitted("plda"), np.vstack([NEW[:1], np.full((1, 40), np.nan)]).astype(np.float32)
    products = model.query_vectors(rows) @ model.gallery_vectors(rows).T
    assert products.ravel()[1:] == pytest.approx([-1e30] * 3)
    assert products[0, 0] == pytest.approx(model.compare(rows[0], rows[0])[0], rel=1e-4)


def test_calibrating_keeps_stored_vectors_valid_but_gives_a_released_model_new_ones():
    model = fitted("plda")
    np.testing.assert_array_equal(sw.calibrate(model, NEW, NEW_WHO).gallery_vectors(X), model.gallery_vectors(X))

    old = sw.load(FIXTURES / "v2-mean-offsets.samewise")
    rows, who = people(100, width=3)
    np.testing.assert_allclose(old.gallery_vectors(rows)[:, :-2], old.scorer.head.right(old.scorer.transform(rows)))
    anew = sw.calibrate(old, rows, who, fmr=0.2)
    assert anew.gallery_vectors(rows).shape[1] == old.scorer.rank + 4
    assert_close(anew.query_vectors(rows) @ anew.gallery_vectors(rows).T, old.compare_all(rows, rows), 1e-9)


def test_a_gallery_scores_single_samples_as_pairs_and_several_as_sets(tmp_path):
    model = fitted("ridge-plda")
    gallery = sw.Gallery(tmp_path / "gallery", model)
    sets = {"a": NEW[:3], "b": NEW[3:4], "c": NEW[4:6], "d": NEW[6:7]}
    for name, rows in sets.items():
        gallery.enrol(name, rows)
    matches = gallery.identify(NEW[7:8], k=4, threshold=0)
    found = dict(zip(matches.identities[0], matches.scores[0], strict=True))
    assert found == pytest.approx({name: model.compare_sets(NEW[7], rows).score for name, rows in sets.items()})
    assert found["b"] == pytest.approx(model.compare(NEW[7], NEW[3])[0])
    exact = replace(model, scorer=model.scorer.uncompressed, index_layout=None)
    assert found["a"] == pytest.approx(exact.compare_sets(NEW[7], NEW[:3]).score)


def test_compressing_a_cascade_of_few_identities_keeps_its_false_match_rate(real_data):
    arrays = np.load(real_data / "fields/ivectors.npz")
    X, identities = arrays["features"], np.unique(arrays["identities"], return_inverse=True)[1]
    model = sw.fit(X[identities < 20], identities[identities < 20], method="ec-rmml", fmr=0.01)
    exact = replace(model, scorer=model.scorer.uncompressed)
    new, new_identities = X[identities >= 20], identities[identities >= 20]
    is_different = new_identities[:, None] != new_identities
    fmrs = [np.mean(one.compare_all(new, new)[is_different] >= model.threshold) for one in (model, exact)]
    assert model.scorer.rank < exact.scorer.rank / 5
    assert fmrs[0] == pytest.approx(fmrs[1], rel=0.4)
