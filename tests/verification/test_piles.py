"""Unlabelled samples help where they can, never leak into a test, and are enough to start from."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import samewise as sw
from samewise.cli.app import app
from samewise.learners.self_training import Pile, learn_apart_from

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

WIDTH = 30
MIXING = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)))[0] * np.geomspace(0.1, 1.3, WIDTH)[:, None]


def population(n_identities, each, seed):
    """The noise is large in a few oblique directions, which a dozen identities are too few to find."""
    rng = np.random.default_rng(seed)
    identities = np.repeat(np.arange(n_identities), each)
    return rng.normal(size=(n_identities, WIDTH))[identities] + 1.3 * rng.normal(
        size=(len(identities), WIDTH)
    ) @ MIXING, identities


X, Y = population(12, 4, seed=1)
PILE, PILE_Y = population(150, 6, seed=2)
NEW, NEW_Y = population(200, 4, seed=3)


def on_new(model):
    """The EER and the FMR on new identities."""
    a, b = np.triu_indices(len(NEW), 1)
    same, scores = NEW_Y[a] == NEW_Y[b], model.compare_all(NEW, NEW)[a, b]
    return sw.metrics.eer(same, scores), np.mean(scores[~same] >= model.threshold)


@pytest.fixture(scope="module")
def helped():
    return sw.fit(X, Y, unlabelled=PILE, fmr=0.01)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result


def test_a_pile_lowers_the_error_and_the_model_says_so(helped, tmp_path):
    eer, fmr = on_new(helped)
    assert eer < 0.7 * on_new(sw.fit(X, Y, fmr=0.01))[0]
    assert fmr <= helped.operating_point.fmr.high
    assert helped.operating_point.fnmr.pairs == 12 * 6
    assert any("unlabelled samples" in text and "share" in text for text in helped.notes)
    helped.save(tmp_path / "model")
    np.testing.assert_allclose(
        sw.load(tmp_path / "model").compare(NEW[:9], NEW[9:18]), helped.compare(NEW[:9], NEW[9:18])
    )


@pytest.mark.parametrize("no_label", [None, np.nan, "", "unknown", -1])
def test_rows_with_no_identity_are_the_pile(helped, no_label):
    model = sw.fit(np.vstack([X, PILE]), [*Y.tolist(), *[no_label] * len(PILE)], fmr=0.01)
    assert model.threshold == pytest.approx(helped.threshold)


@pytest.mark.parametrize("seed", range(3))
def test_more_rows_of_the_labelled_identities_do_not_leak_into_their_tests(seed):
    rows, who = population(12, 24, seed=10 + seed)
    is_labelled = np.arange(len(rows)) % 24 < 4
    pile = np.vstack([PILE[:480], rows[~is_labelled]])
    taught = learn_apart_from(Pile.of(pile, 0), rows[is_labelled], who[is_labelled])
    assert taught.n_rows < 480 + 0.05 * (~is_labelled).sum()
    model = sw.fit(rows[is_labelled], who[is_labelled], unlabelled=pile, fmr=0.01)
    assert on_new(model)[1] <= model.operating_point.fmr.high


def test_a_pile_that_groups_by_something_else_does_no_harm():
    rng = np.random.default_rng(0)
    misleading = (rng.normal(size=(100, WIDTH)) @ MIXING * 3).repeat(6, axis=0) + 0.5 * rng.normal(size=(600, WIDTH))
    alone, helped = (on_new(sw.fit(X, Y, unlabelled=pile, fmr=0.01))[0] for pile in (None, misleading))
    assert helped <= 1.1 * alone


def test_the_pile_cannot_test_the_model_later_but_can_be_grouped(helped):
    with pytest.raises(sw.SamewiseError, match="trained"):
        sw.evaluate(PILE, PILE_Y, model=helped)
    assert sw.group(helped, PILE, PILE_Y).precision > 0.9


def test_a_table_with_gaps_learns_from_its_pile():
    table = pd.DataFrame(np.vstack([X, PILE]) * np.geomspace(1, 1000, WIDTH)).add_prefix("f")
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.02)
    model = sw.fit(table, [*Y.tolist(), *[None] * len(PILE)], fmr=0.01)
    assert any("has a share" in text for text in model.notes)
    assert np.isfinite(model.compare(table[:50], table[50:100])).all()


def test_evaluate_shows_the_gain():
    rows, who = population(25, 4, seed=4)
    evaluation = sw.evaluate(rows, who, unlabelled=PILE, methods=["cosine", "auto"])
    assert evaluation["auto with unlabelled"].min_cllr < evaluation["auto"].min_cllr


@pytest.mark.parametrize("options", [{"method": "plda"}, {"pairs": [[0, 1], [0, 9]]}])
def test_a_pile_that_nothing_would_use_is_refused(options):
    with pytest.raises(sw.SamewiseError, match="used only by"):
        sw.fit(X, Y, unlabelled=PILE, **options)


def test_with_no_labels_the_fmr_is_an_estimate_and_the_fnmr_unknown():
    with pytest.warns(sw.SamewiseWarning) as caught:
        model = sw.fit(PILE, fmr=0.01)
    assert {"no-labels", "unlabelled-estimate"} <= {warning.message.code for warning in caught}
    eer, fmr = on_new(model)
    assert 0.003 < fmr < 0.02
    assert eer < on_new(sw.fit(PILE, method="cosine", fmr=0.01))[0]
    assert model.operating_point.fnmr.pairs == 0
    with pytest.raises(sw.SamewiseError, match="not calibrated"):
        model.probability(NEW[0], NEW[1])


def test_a_family_is_grouped_but_gets_no_rate(tmp_path):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(6), [40, 12, 10, 8, 5, 3])
    rows = rng.normal(size=(6, 128))[who] + 0.8 * rng.normal(size=(len(who), 128))
    found = sw.group(None, rows, who)
    assert (found.precision, found.recall) == (1, 1)

    np.save(tmp_path / "family.npy", rows)
    printed = json.loads(run("fit", tmp_path / "family.npy", "-o", tmp_path / "model", "--json").stdout)
    assert printed["operating_point"]["fmr"]["value"] is None
    assert "unknown" in run("inspect", tmp_path / "model").stdout
    assert sw.load(tmp_path / "model").verify(rows[0], rows[[1, -1]]).tolist() == [True, False]
    assert (
        json.loads(run("group", tmp_path / "family.npy", "-o", tmp_path / "groups.csv", "--json").stdout)["groups"] == 6
    )


@pytest.mark.parametrize("options", [{"method": "plda"}, {"equal_errors": True}, {"pca": 3}])
def test_what_needs_labels_is_refused_without_them(options):
    with pytest.raises(sw.SamewiseError, match=r"labels|which vectors are the same"):
        sw.fit(PILE, **options)


def test_the_command_takes_a_second_file(helped, tmp_path):
    np.savez(tmp_path / "labelled.npz", features=X, identities=Y)
    np.save(tmp_path / "pile.npy", PILE)
    run(
        "fit", tmp_path / "labelled.npz", "--unlabelled", tmp_path / "pile.npy", "--fmr", 0.01, "-o", tmp_path / "model"
    )
    assert sw.load(tmp_path / "model").threshold == pytest.approx(helped.threshold)


def test_a_pile_blends_with_a_cohort_and_comes_in_any_precision():
    model = sw.fit(X, Y, unlabelled=(100 * PILE).astype(np.float16) / 100, cohort=20, fmr=0.01)
    assert np.isfinite(model.compare(NEW[:5], NEW[5:10])).all()
    assert Pile.of(np.tile(300 * PILE, 3).astype(np.float16), 0).is_embedding


def test_rows_that_the_user_skips_are_no_part_of_the_pile():
    identities = np.concatenate([Y.astype(str), np.full(len(PILE), "junk")])
    model = sw.fit(np.concatenate([X, PILE]), identities, skip_identities="junk")
    np.testing.assert_array_equal(model.compare_all(X, X), sw.fit(X, Y.astype(str)).compare_all(X, X))
