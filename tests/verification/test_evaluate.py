import json
import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from synthetic import pairs_of, people

import samewise as sw
from samewise.learners import auto
from samewise.prepare.examples import gather
from samewise.verification import fold_scores as scoring
from samewise.verification import protocol_choice

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

X, Y = people(60)
PAIRS, SAME = pairs_of(Y, 1500)
QUICK = ["cosine", "kissme"]


@pytest.mark.parametrize("split_by", [None, Y % 4, np.arange(len(Y)) % 3], ids=["none", "nested", "crossed"])
@pytest.mark.parametrize(("listed", "train_on"), [(False, None), (True, "pairs"), (True, "identities")])
def test_no_identity_or_site_is_on_both_sides_of_a_fold(split_by, listed, train_on):
    examples = gather(X, Y, **({"pairs": PAIRS, "same": SAME} if listed else {}), split_by=split_by)
    protocol = protocol_choice.cross_validation(examples, train_on, 0, allow_overlap=True)
    for fold in protocol.folds:
        train = protocol.training_set(fold).view.index
        for labels in [Y] if split_by is None else [Y, split_by]:
            assert not set(labels[train]) & set(labels[fold.test_rows])


def test_equals_a_plain_loop_over_the_lists_folds_with_pca_inside():
    inside = Y[PAIRS[:, 0]] % 3 == Y[PAIRS[:, 1]] % 3
    pairs, same, eers = PAIRS[inside], SAME[inside], []
    folds = Y[pairs[:, 0]] % 3
    for fold in range(3):
        Z = PCA(8).fit(X[np.unique(pairs[folds != fold])]).transform(X)
        learner = sw.KISSME().fit_pairs(Z, pairs[folds != fold], same[folds != fold])
        eers.append(sw.metrics.eer(same[folds == fold], learner.compare_pairs(Z, pairs[folds == fold])))
    evaluation = sw.evaluate(X, pairs=pairs, same=same, folds=folds, methods=["kissme"], pca=8)
    assert evaluation.results[0].eer == pytest.approx(np.mean(eers))


def test_pure_noise_gives_chance_for_every_method():
    noise = np.random.default_rng(0).normal(size=(len(Y), 80))
    for result in sw.evaluate(noise, Y, methods=["kissme", "ec-xqda", "plda", "auto"]).results:
        assert abs(result.eer - 0.5) < 0.04


def test_results_come_in_order_with_a_paired_test_and_as_json():
    evaluation = sw.evaluate(X, Y, methods=["kissme", "euclidean", sw.RMML(0.2)])
    assert [result.method for result in evaluation.results] == ["kissme", "euclidean", "RMML(strength=0.2)"]
    test = evaluation["kissme"].versus_baseline
    assert (test.baseline, evaluation.best.method) == ("euclidean", "kissme")
    assert test.difference < 0 < test.p_value < 0.001
    assert json.loads(json.dumps(evaluation.to_dict()))["results"][0]["eer"] == evaluation.results[0].eer


@pytest.mark.parametrize("train_on", ["pairs", "identities"])
def test_a_lists_folds_that_share_identities_are_replaced(train_on):
    listed = {"pairs": PAIRS, "methods": QUICK, "train_on": train_on}
    assert sw.evaluate(X, Y, folds=np.arange(len(PAIRS)) % 4, **listed).results == sw.evaluate(X, Y, **listed).results


def test_such_folds_are_kept_for_a_plain_distance_or_for_seen_identities():
    listed = {"pairs": PAIRS, "folds": np.arange(len(PAIRS)) % 4}
    assert len(sw.evaluate(X, Y, methods=["cosine"], **listed).results[0].fold_eers) == 4
    seen = sw.evaluate(X, Y, methods=["kissme"], seen_identities=True, **listed)
    assert (len(seen.results[0].fold_eers), seen.protocol[:4]) == (4, "SEEN")


def test_a_model_is_tested_from_its_file(tmp_path):
    model = sw.fit(X, Y, method="plda")
    model.save(tmp_path / "m")
    rows, y = people(seed=1)
    for path in (tmp_path / "m", str(tmp_path / "m")):
        assert sw.evaluate(rows, y, model=path).results == sw.evaluate(rows, y, model=model).results
    with pytest.raises(sw.SamewiseError, match="this is a PLDA"):
        sw.evaluate(rows, y, model=sw.PLDA())


def test_seen_identities_are_labelled_and_flatter_a_learner():
    rows, y = people(30, 10, width=60)
    unseen, seen = (sw.evaluate(rows, y, methods=["kissme"], seen_identities=flag) for flag in (False, True))
    assert "SEEN" in seen.protocol
    assert seen.results[0].eer < unseen.results[0].eer / 2


def test_low_fmrs_are_counted_on_every_different_pair(monkeypatch):
    monkeypatch.setattr(scoring, "SAMPLED_PAIRS", 5000)
    monkeypatch.setattr(scoring, "EXACT_SCORES", 500)
    rows, y = people(150, seed=1)
    model = sw.fit(X, Y, method="plda")
    result = sw.evaluate(rows, y, model=model).results[0]
    a, b = np.nonzero(y[:, None] < y)
    impostors = model.compare_all(rows, rows)[a, b]
    for point, slack in [*((p, 0.001 * (p.fmr.errors > 500)) for p in result.at_fmr), (result.at_eer, 0.1)]:
        assert point.fmr.pairs == len(impostors)
        assert point.fmr.errors == pytest.approx((impostors >= point.threshold).sum(), rel=slack)


def test_testing_or_calibrating_on_the_training_vectors_is_refused():
    model = sw.fit(X, Y, method="plda")
    for job in (lambda: sw.evaluate(X, Y, model=model), lambda: sw.calibrate(model, X[:200], Y[:200])):
        with pytest.raises(sw.SamewiseError, match="trained the model"):
            job()
    assert sw.evaluate(*people(seed=1), model=model).kind == "model"


def test_groups_share_one_threshold():
    rows, y = people(80, seed=1)
    group = np.where(y % 2, "noisy", "clean")
    rows[y % 2 == 1] += np.random.default_rng(0).normal(size=(240, 12))
    model = sw.fit(X, Y, method="plda", fmr=0.05)
    clean, noisy = sw.evaluate(rows, y, model=model, group_by=group).results[0].groups
    a, b = np.nonzero(np.triu(y[:, None] == y, 1) & (y % 2 == 1))
    assert (noisy.name, noisy.fnmr.errors, noisy.fnmr.pairs) == ("noisy", (~model.verify(rows[a], rows[b])).sum(), 600)
    assert noisy.fnmr.low > clean.fnmr.high


def test_a_site_where_the_threshold_fails_shows():
    rows = X + 6 * (Y % 3 == 0)[:, None]
    result = sw.evaluate(rows, Y, methods=["cosine"], split_by=np.array(list("ABC"))[Y % 3], fmr=0.01).results[0]
    assert {site.name: site.fmr.value > 0.2 for site in result.sites} == {"A": True, "B": False, "C": False}


def test_mislabelled_rows_lead_the_suspects():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    rows = rng.normal(size=(40, 20))[y] + 0.3 * rng.normal(size=(320, 20))
    y[[3, 100]] = 30, 35
    assert {suspect.id for suspect in sw.evaluate(rows, y, methods=["cosine"]).suspects[:2]} == {"3", "100"}


@pytest.mark.parametrize("method", ["auto", "ec-rmml", "cosine"])
def test_the_threshold_holds_on_new_identities(method):
    model = sw.fit(*people(200), method=method, fmr=0.01)
    found = sw.evaluate(*people(300, seed=5), model=model).results[0]
    assert 0.007 < found.operating_point.fmr.value < 0.014
    assert found.operating_point.fnmr.value == pytest.approx(model.operating_point.fnmr.value, abs=0.05)
    assert found.cllr < found.min_cllr + 0.05


def test_from_pairs_alone_only_listed_pairs_set_the_threshold(caplog):
    with caplog.at_level(logging.INFO, "samewise"):
        point = sw.fit(X, pairs=PAIRS, same=SAME, method="kissme").operating_point
    assert point.fmr.pairs <= (~SAME).sum()
    assert point.target_fmr == 0.01
    assert "cannot support an FMR of 0.001" in caplog.text


def test_calibrating_moves_the_threshold_and_not_the_scores():
    model = sw.fit(X, Y, method="plda", fmr=0.01)
    rows, y = people(100, seed=3)
    rows += 2
    anew = sw.calibrate(model, rows, y, fmr=0.01)
    before, after = (sw.evaluate(rows, y, model=m).results[0].operating_point.fmr.value for m in (model, anew))
    assert before > 0.03
    assert after == pytest.approx(0.01, rel=0.02)
    np.testing.assert_array_equal(anew.compare_all(X, X), model.compare_all(X, X))
    equal = sw.calibrate(model, rows, y, equal_errors=True).operating_point
    assert equal.fmr.value == pytest.approx(equal.fnmr.value, abs=0.002)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"identities": Y[:5]}, "one for each of 360 rows"),
        ({"identities": Y % 2}, "at least 4 identities"),
        ({"identities": np.arange(len(Y)), "method": "plda"}, "two vectors or more"),
        ({"identities": Y, "fmr": 1e-9}, "cannot support"),
        ({"identities": Y, "fmr": 5}, "fraction"),
        ({"identities": Y, "method": "ec-plda"}, "no method is called"),
        ({"identities": Y, "method": "rmml", "params": {"strenght": 1}}, "they have: strength"),
        ({"identities": Y, "pca": 0}, "pca must be"),
        ({"identities": Y, "train_on": "pairs"}, "none were given"),
        ({"pairs": PAIRS}, "no same/different labels"),
    ],
)
def test_bad_requests_name_the_cause(arguments, message):
    with pytest.raises(sw.SamewiseError, match=message):
        sw.fit(X, **arguments)


def test_an_evaluation_needs_labels():
    with pytest.raises(sw.SamewiseError, match="nothing says which vectors are the same"):
        sw.evaluate(X)


def test_calibrating_drops_the_notes_on_the_old_threshold_and_keeps_those_on_training():
    model = sw.fit(X, Y, method="itml", params={"max_iter": 1}, fmr=1e-4)
    on_threshold = [text for text in model.notes if "rests on about" in text or "Threshold and" in text]
    assert len(on_threshold) == 2
    once = sw.calibrate(model, *people(seed=2), fmr=1e-4)
    assert any("rests on about" in text for text in once.notes)
    twice = sw.calibrate(once, *people(100, seed=3), fmr=0.2)
    assert [text[:14] for text in twice.notes] == ["Trained on 360", "Warning: ITML ", "Calibrated ane"]


@pytest.mark.parametrize("method", [make_pipeline(PCA(4), sw.KISSME()), sw.ScoreNorm(PCA(4)), sw.KISSME])
def test_what_is_no_learner_is_refused_with_the_way_to_do_it(method):
    with pytest.raises(sw.SamewiseError, match="For a PCA in front, pass `pca`"):
        sw.fit(X, Y, method=method)
    with pytest.raises(sw.SamewiseError, match="For a PCA in front, pass `pca`"):
        sw.evaluate(X, Y, methods=method)


def test_a_saved_model_reads_only_its_own_columns_of_a_table():
    model = sw.fit(pd.DataFrame(X).add_prefix("f"), Y, method="kissme")
    rows, y = people(seed=1)
    table = pd.DataFrame(rows).add_prefix("f").iloc[:, ::-1].assign(who=y, session=y % 3, weight=np.nan, row=y)
    clean, cluttered = sw.evaluate(rows, y, model=model), sw.evaluate(table, "who", model=model)
    assert (cluttered.results, cluttered.warnings) == (clean.results, clean.warnings)
    assert sw.calibrate(model, table, "who").threshold == pytest.approx(sw.calibrate(model, rows, y).threshold)
    matches = sw.search(model, table, table[:5], gallery_identities="who", threshold=-1)
    assert matches.rows[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_the_closed_forms_land_on_the_known_figures_for_lfw(real_data):
    known = {"euclidean": 30.5, "mahalanobis": 23.3, "kissme": 20.1, "xqda": 20.0, "rmml": 28.8, "ec-xqda": 20.8}
    vectors, pairs = sw.read_vectors(real_data / "lfw/lbp.npz"), sw.read_pairs(real_data / "lfw/pairs.txt")
    evaluation = sw.evaluate(
        vectors.features, pairs=pairs.rows(vectors), same=pairs.same, folds=pairs.folds, methods=list(known), pca=100
    )
    assert {result.method: 100 * result.eer for result in evaluation.results} == pytest.approx(known, abs=0.5)


def test_folds_in_which_auto_chooses_differently_pool_on_one_scale(monkeypatch):
    monkeypatch.setattr(auto, "_affords_kernel", lambda _: False)
    turns = iter(["cosine", "ridge-plda"] * 3)
    monkeypatch.setattr(auto, "_search", lambda better, widths, **_: auto.Settings(next(turns), widths[0]))
    result = sw.evaluate(*people(200), methods=["auto"]).results[0]
    assert "chose differently" in result.notes[-1]
    assert result.cllr < result.min_cllr + 0.03
    assert result.at_eer.fnmr.value == pytest.approx(result.eer, abs=0.015)
