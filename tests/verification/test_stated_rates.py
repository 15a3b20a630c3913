"""The rates that `fit` states, against those that its model has on fresh identities."""

import re

import numpy as np
import pandas as pd
import pytest
from synthetic import assert_close, pairs_of, people

import samewise as sw
from samewise.prepare.examples import gather
from samewise.verification import protocol_choice

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


def crowd(seed, sizes, width=32):
    """Identities with so many rows each. A few columns are mostly noise."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    noise = np.where(np.arange(width) < max(2, width // 16), 6, 1) * rng.normal(size=(len(y), width))
    return 2.6 / width**0.25 * rng.normal(size=(len(sizes), width))[y] + noise, y


def fresh_rates(model, rows=None):
    """The FMR and FNMR among new identities of two rows each."""
    rows = crowd(999, [2] * 500, model.width)[0] if rows is None else rows
    accepted = model.compare_all(rows[::2], rows[1::2]) >= model.threshold
    return accepted[~np.eye(len(accepted), dtype=bool)].mean(), 1 - accepted.diagonal().mean()


def warnings_of(model):
    return " ".join(text for text in model.notes if text.startswith("Warning"))


@pytest.mark.parametrize("method", ["plda", "kissme", "cosine"])
def test_both_bounds_hold_from_eight_identities_up_and_are_not_idle(method):
    fits = [sw.fit(*crowd(seed, [6] * n), method=method, fmr=0.01) for n in (8, 20, 50) for seed in range(10)]
    fmrs, fnmrs = np.transpose([fresh_rates(model, crowd(100 + i, [2] * 800)[0]) for i, model in enumerate(fits)])
    assert (fmrs <= [model.operating_point.fmr.high for model in fits]).sum() >= 28
    assert (fnmrs <= [model.operating_point.fnmr.high for model in fits]).sum() >= 28
    assert 0.003 < np.median(fmrs[20:]) < 0.02
    assert np.median([model.operating_point.fmr.high for model in fits[20:]]) < 0.03


@pytest.mark.parametrize("method", ["kissme", "xqda", "mahalanobis", "sild", "plda"])
@pytest.mark.parametrize("n_identities", [22, 27, 44])
def test_rows_less_identities_near_the_width_of_all_the_data_or_of_a_part(method, n_identities):
    model = sw.fit(*crowd(0, [4] * n_identities, width=64), method=method, fmr=0.01)
    assert fresh_rates(model)[0] <= model.operating_point.fmr.high < 0.1


@pytest.mark.parametrize("n_identities", [8, 13, 60])
def test_no_pair_is_scored_by_a_model_that_saw_either_identity(n_identities):
    X, y = people(n_identities)
    protocol = protocol_choice.for_averaging(gather(X, y), None, 0, 1e-3)
    rows = (protocol.training_set(half).view.index for half in protocol.halves)
    trained = np.array([np.isin(np.arange(n_identities), y[index]) for index in rows])
    np.testing.assert_array_equal(trained[:, y], [half.train_rows for half in protocol.halves])
    assert ((~trained).T.astype(int) @ ~trained).min() == 3


def test_pure_noise_is_stated_as_hopeless():
    X, y = np.random.default_rng(0).normal(size=(240, 60)), np.arange(240) // 6
    assert sw.fit(X, y, method="plda", equal_errors=True).operating_point.fnmr.value == pytest.approx(0.5, abs=0.06)


def test_large_data_trains_one_model(monkeypatch):
    monkeypatch.setattr(protocol_choice, "MANY_IDENTITIES", 400)
    model = sw.fit(*crowd(0, [4] * 500), method="plda", fmr=0.01)
    assert "it uses" in model.notes[0]
    assert fresh_rates(model)[0] == pytest.approx(0.01, rel=0.3)


def test_a_plain_distance_is_measured_on_all_pairs():
    assert sw.fit(*people(40), method="cosine").operating_point.fmr.pairs == 240 * 234 // 2


@pytest.mark.parametrize("giant", [300, 1000])
def test_one_giant_identity_does_not_own_the_rates(giant):
    model = sw.fit(*crowd(1, [giant] + [2] * 30 + [1] * 200), method="ridge-plda", fmr=0.01)
    (fmr, fnmr), stated = fresh_rates(model), model.operating_point
    assert fmr <= stated.fmr.high
    assert stated.fnmr.low - 0.05 <= fnmr <= stated.fnmr.high
    assert "one identity would outweigh the others" in warnings_of(model)


def test_pairs_alone_say_that_people_may_span_the_folds():
    X, y = people(60)
    pairs = np.argsort(y, kind="stable").reshape(-1, 2)
    pairs[1::2, 1] = np.roll(pairs[1::2, 1], 7)
    alone = sw.fit(X, pairs=pairs, same=np.equal(*y[pairs.T]), method="kissme")
    assert "identities-guessed-from-pairs" in [diagnostic.code for diagnostic in alone.diagnostics]
    assert "fold" not in warnings_of(sw.fit(X, y, pairs=pairs, method="kissme"))


@pytest.mark.parametrize("method", ["cosine", "euclidean"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_threshold_never_lies_inside_a_tie(method, dtype):
    X, y = people(100, 4, width=9)
    bits, (a, b) = (X > 0).astype(dtype), np.nonzero(y[:, None] < y)
    bits[:, 0] = 1
    model = sw.fit(bits, y, method=method, fmr=0.03)
    assert 0 < model.verify(bits[a], bits[b]).sum() == model.operating_point.fmr.errors <= 0.03 * len(a)
    assert (model.compare_all(bits, bits)[a, b] >= model.threshold).sum() == model.operating_point.fmr.errors


def test_a_list_of_hard_pairs_beside_identities_shows_both_rates():
    X, y = people(80)
    a, b = np.nonzero(y[:, None] < y)
    hardest = np.argsort(np.square(X[a] - X[b]).sum(axis=1))[:400]
    pairs, same = pairs_of(y)
    pairs = np.vstack([pairs[same], np.column_stack([a, b])[hardest]])
    model = sw.fit(X, y, pairs=pairs, method="euclidean", fmr=0.01)
    assert f"100% (400/400) of the listed different pairs, and {model.operating_point.fmr} of all" in warnings_of(model)
    result = sw.evaluate(X, y, pairs=pairs, methods=["euclidean"], fmr=0.01).results[0]
    assert result.listed_fmr.value > 0.5 > 0.011 > result.operating_point.fmr.value


def test_one_sample_an_identity_gives_an_fmr_and_an_unknown_fnmr(tmp_path):
    X, y = crowd(0, [1] * 400)
    sw.fit(X, y, fmr=0.01).save(tmp_path / "m")
    model = sw.load(tmp_path / "m")
    assert 0.005 < fresh_rates(model)[0] < 0.02
    assert (str(model.operating_point.fnmr), model.operating_point.fnmr.high) == ("unknown", 1)
    with pytest.raises(sw.SamewiseError, match="not calibrated"):
        model.probability(X[0], X[1])
    with pytest.raises(sw.SamewiseError, match="a plain distance can still"):
        sw.fit(X, y, method="plda")


def test_with_one_sample_an_identity_the_fmr_is_that_within_sites():
    X, y = crowd(0, [1] * 200)
    X += 3 * np.random.default_rng(0).normal(size=(4, 32))[sites := y % 4]
    model, (a, b) = sw.fit(X, y, split_by=sites, fmr=0.02), np.nonzero((y[:, None] < y) & (sites[:, None] == sites))
    assert model.operating_point.fmr.pairs == len(a)
    assert model.verify(X[a], X[b]).mean() == pytest.approx(0.02, abs=0.001)


def test_with_confidence_the_fmr_stays_under_its_target():
    fits = [sw.fit(*crowd(seed, [5] * 50), method="plda", fmr=0.01, confidence=0.95) for seed in range(20)]
    fmrs = np.array([fresh_rates(model)[0] for model in fits])
    assert (fmrs <= 0.01).sum() >= 19
    assert np.median(fmrs) > 0.002
    assert max(model.operating_point.fmr.high for model in fits) <= 0.01
    X, y = crowd(50, [5] * 60)
    plain, fairly, very = (sw.calibrate(fits[0], X, y, fmr=0.01, confidence=c).threshold for c in (None, 0.8, 0.99))
    assert plain < fairly < very


def test_a_confidence_past_the_data_says_how_many_identities_would_do():
    with pytest.raises(sw.SamewiseError, match="takes about") as refusal:
        sw.fit(*crowd(0, [6] * 12), method="plda", fmr=0.001, confidence=0.95)
    needed = int(re.search(r"about (\d+) identities, not 12", str(refusal.value))[1])
    assert sw.fit(*crowd(0, [6] * needed), method="plda", fmr=0.001, confidence=0.95).operating_point.fnmr.value < 0.9


def recordings(seed, n_identities):
    """Two days each, of four rows. A day shifts half the columns, which otherwise vary least."""
    rng, day = np.random.default_rng(seed), np.repeat(np.arange(2 * n_identities), 4)
    shifts = rng.normal(size=(2 * n_identities, 12)) * np.repeat([1.5, 0], 6)
    noise = rng.normal(size=(len(day), 12)) * np.repeat([0.05, 0.4], 6)
    return rng.normal(size=(n_identities, 12))[day // 2] + shifts[day] + noise, day // 2, day % 2


@pytest.mark.parametrize("method", ["plda", "kissme", "auto", "itml"])
def test_sessions_count_same_pairs_only_across_days_in_training_too(method):
    X, y, day = recordings(0, 80)
    across_days = recordings(1, 400)[0][::4]
    blind, aware = (sw.fit(X, y, method=method, fmr=0.01, sessions=given) for given in (None, day))
    assert aware.operating_point.fnmr.pairs == 80 * 16
    assert fresh_rates(aware, across_days)[1] == pytest.approx(aware.operating_point.fnmr.value, abs=0.08)
    assert fresh_rates(blind, across_days)[1] > blind.operating_point.fnmr.value + 0.05
    assert fresh_rates(aware, across_days)[1] < fresh_rates(blind, across_days)[1]


def test_sessions_by_column_in_every_job():
    X, y, day = recordings(0, 30)
    table = pd.DataFrame(X).add_prefix("f").assign(identity=y, day=day)
    model = sw.fit(table, method="kissme", sessions="day")
    assert_close(model.compare_all(table, table), sw.fit(X, y, method="kissme", sessions=day).compare_all(X, X), 1e-9)
    new_table = table.assign(**pd.DataFrame(recordings(1, 30)[0]).add_prefix("f"))
    assert sw.calibrate(model, new_table, sessions="day").operating_point.fnmr.pairs == 30 * 16
    assert sw.evaluate(table, methods=["cosine"], sessions="day").results[0].n_same == 30 * 16
    with pytest.raises(sw.SamewiseError, match="no identity has vectors from two sessions"):
        sw.fit(X, y, sessions=y)


@pytest.mark.parametrize(("cost", "prior"), [(1, 0.5), (10, 0.2), (0.1, 0.01)])
def test_costs_give_the_cheapest_threshold_and_its_min_dcf(cost, prior):
    X, y = people(25)
    model = sw.fit(X, y, method="euclidean", false_match_cost=cost, prior=prior)
    a, b = np.triu_indices(len(y), 1)
    scores, same = model.compare(X[a], X[b]), y[a] == y[b]

    def expected_cost(threshold):
        return prior * np.mean(scores[same] < threshold) + (1 - prior) * cost * np.mean(scores[~same] >= threshold)

    least = min(map(expected_cost, [*scores[same], np.inf]))
    assert expected_cost(model.threshold) == pytest.approx(least)
    found = sw.evaluate_scores(same, scores, false_match_cost=cost, prior=prior).results[0]
    assert found.min_dcf == pytest.approx(least / min(prior, (1 - prior) * cost))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"confidence": 95}, "such as 0.95"),
        ({"confidence": 0.95, "equal_errors": True}, "one target"),
        ({"false_match_cost": 10}, "also need `prior`"),
        ({"false_match_cost": -1, "prior": 0.1}, "above 0"),
        ({"prior": 0.1, "fmr": 0.01}, "one target"),
        ({"sessions": [1, 2]}, "one for each of 240 rows"),
    ],
)
def test_bad_targets_name_the_cause(arguments, message):
    with pytest.raises(sw.SamewiseError, match=message):
        sw.fit(*people(), **arguments)
