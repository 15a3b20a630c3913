"""The check of the data that `fit`, `evaluate` and `calibrate` share."""

import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import pairs_of, people

import samewise as sw
from samewise.core.diagnostics import collecting
from samewise.core.rows import StoredRows
from samewise.learners.wrappers import Standardised
from samewise.prepare import copies, failures
from samewise.prepare.data_check import check_data
from samewise.prepare.examples import Examples, Labels, gather
from samewise.prepare.identity_means import HeldRows
from samewise.prepare.leaving_out import without_rows

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

X, Y = people()
PAIRS, SAME = pairs_of(Y)
RNG = np.random.default_rng(0)


def unchecked(rows, identities):
    """Examples that may hold NaN."""
    return Examples(sw.Vectors(rows), Labels.of(identities, len(rows), "identities"))


def warnings_of(rows, identities=None, **labels):
    examples = rows if isinstance(rows, Examples) else gather(rows, identities, **labels)
    with collecting() as heard:
        check_data(examples, None, minding_units=["euclidean"])
    return "\n".join(heard.warning_texts())


def checked(rows, identities=None, **labels):
    return check_data(gather(rows, identities, **labels), None).examples


def with_strangers(name, count=30):
    """X and Y, and then rows of as many other identities, all under one name."""
    return np.r_[X, people(count, 1, seed=5)[0]], [*Y.astype(str), *[name] * count]


@pytest.mark.parametrize(
    "job",
    [
        lambda *data, **options: sw.fit(*data, method="plda", **options).notes,
        lambda *data, **options: sw.evaluate(*data, methods=["plda"], **options).warnings,
        lambda *data, **options: sw.evaluate(*data, model=sw.fit(*people(seed=1), method="plda"), **options).warnings,
        lambda *data, **options: sw.calibrate(sw.PLDA().fit(*people(seed=1)).model_, *data, **options).notes,
    ],
    ids=["fit", "evaluate", "evaluate a model", "calibrate"],
)
def test_every_job_keeps_the_warnings_with_its_result(job):
    rows, identities = with_strangers("-1")
    assert job(rows, identities) == job(X, Y)
    rows[:2] = 0
    said = "\n".join(job(np.r_[rows, rows[50:80]], identities + identities[50:80]))
    assert re.search("2 of (270 vectors|300 samples)", said)
    assert re.search("30 (of 268 vectors|vectors were copies)", said)


CLEAN = {
    "embeddings": (X, Y),
    "far from the origin": (X + 1e6, Y),
    "short binary codes": ((X[:, :8] > 0).astype(np.uint8), Y),
    "a few rounded measurements": (X[:, :3].round(), Y),
    "sparse counts, some empty": (RNG.poisson(0.02, (240, 100)), Y),
    "a rare flag and a constant": (np.c_[X, RNG.random(240) < 0.01, np.full(240, 0.1)], Y),
    "identities numbered below zero": (X, -Y),
    "identities that are marks": (X, np.array([*"?-0x", *map(str, range(1, 37))])[Y]),
    "one much sampled identity": (np.r_[X, X[Y == 0].mean(axis=0) + RNG.normal(size=(60, 12))], [*Y, *[0] * 60]),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_data_gets_no_warning(kind):
    assert warnings_of(*CLEAN[kind]) == ""
    assert warnings_of(CLEAN[kind][0][:240], pairs=PAIRS, same=SAME) == ""


def test_no_real_set_gets_a_false_alarm(real_data):
    said = {}
    for path in sorted(set(real_data.glob("*/*.npz")) - {real_data / "reference" / "ecml.npz"}):
        with np.load(path) as file:
            numbers = np.unique(file["identities"], return_inverse=True)[1]
            said[path.stem] = warnings_of(unchecked(file["features"], file["identities"]))
            said[path.stem] += warnings_of(unchecked(file["features"], numbers))
    for folder, vectors, pairs in [
        ("lfw", "lbp", "pairs.txt"),
        ("cfp", "mobilefacenet", "pairs.csv"),
        ("omniglot", "cnn", "pairs.csv"),
    ]:
        listed = sw.read_pairs(real_data / folder / pairs)
        said[folder] = warnings_of(sw.read_vectors(real_data / folder / f"{vectors}.npz"), pairs=listed)
    assert "duplicates of another identity's" in said.pop("glass-nfi")
    assert {name: text for name, text in said.items() if text} == {}


@pytest.mark.parametrize("name", ["-1", "-999.0", "Unknown", "#REF!", "0000", "?", "-7", None, np.nan, ""])
def test_the_rows_of_a_placeholder_are_left_out(name):
    np.testing.assert_array_equal(checked(*with_strangers(name)).vectors.features, X)


@pytest.mark.parametrize(("name", "quoted"), [("-1", ["-1"]), ("", []), (None, [])])
def test_the_note_on_unlabelled_rows_quotes_only_the_users_names_and_does_not_call_them_unused(name, quoted):
    with collecting() as heard:
        checked(*with_strangers(name))
    (said,) = (diagnostic.text for diagnostic in heard if diagnostic.code == "placeholder-rows-left-out")
    assert re.findall('"(.*?)"', said) == quoted
    assert "left out" not in said


def test_a_placeholder_of_any_name_is_known_by_its_spread():
    identities = np.repeat(np.arange(40), 5)
    rows = np.r_[RNG.normal(size=(40, 12))[identities] + 0.3 * RNG.normal(size=(200, 12)), RNG.normal(size=(30, 12))]
    examples = checked(rows, [*identities.astype(str), *["sonstige"] * 30])
    np.testing.assert_array_equal(examples.vectors.features, rows[:200])


@pytest.mark.parametrize(("name", "n_kept"), [("0", 400), ("guest", 390)])
def test_a_wide_identity_of_ordinary_size_stays_unless_its_name_is_odd(name, n_kept):
    rng, identities = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    noise = np.where(identities == 0, 1.5, 0.3)[:, None] * rng.normal(size=(400, 12))
    names = np.where(identities == 0, name, identities.astype(str))
    assert len(checked(rng.normal(size=(40, 12))[identities] + noise, names).vectors) == n_kept


def test_labelled_pairs_serve_where_no_row_has_an_identity():
    assert checked(X, [None] * 240, pairs=PAIRS, same=SAME).given_identities is None
    with pytest.raises(sw.SamewiseError, match="means no label"):
        checked(X, [-1] * 240)


@pytest.mark.parametrize(
    ("name", "skipped"), [("-1", -1), ("5000.0", [5000]), ("staff", "staff"), ("0", np.array([0.0]))]
)
def test_skipping_an_identity_is_never_having_had_it(name, skipped):
    rows, identities = np.r_[people(9, 1, seed=5)[0], X], [*[name] * 9, *(Y + 1).astype(str)]
    found = sw.fit(rows, identities, method="plda", skip_identities=skipped, sessions=[0] * 9 + [1, 2, 3] * 80)
    expected = sw.fit(X, Y, method="plda", sessions=[1, 2, 3] * 80)
    assert found.operating_point == expected.operating_point


def test_skipping_takes_listed_pairs_along_and_keeps_row_numbers():
    kept = (Y[PAIRS] != 3).all(axis=1)
    examples = check_data(gather(X, Y, pairs=PAIRS, same=SAME), [3]).examples
    assert examples.vectors.names[examples.pairs].astype(int).tolist() == PAIRS[kept].tolist()
    assert examples.same.tolist() == SAME[kept].tolist()


def test_skipping_what_is_not_there_or_everything_is_refused():
    with pytest.raises(sw.SamewiseError, match=r'no vector has the identity "p_7" \(the nearest is "p7"\)'):
        check_data(gather(X, [f"p{who}" for who in Y]), ["p_7"])
    assert len(check_data(gather(X, Y), [-1, "unknown"]).examples.vectors) == 240
    with pytest.raises(sw.SamewiseError, match="every vector is left out"):
        check_data(gather(X, Y), range(40))
    with pytest.raises(sw.SamewiseError, match="no identities"):
        check_data(gather(X, pairs=PAIRS, same=SAME), [0])
    with pytest.raises(sw.SamewiseError, match="no same pair"):
        check_data(gather(X[:4], list("aabc"), pairs=[[0, 1], [2, 3]]), "a")


@given(dropped=st.lists(st.booleans(), min_size=12, max_size=12), wanted=st.lists(st.integers(0, 99)))
def test_stored_rows_are_left_out_as_those_in_memory_are(dropped, wanted):
    dropped = np.array([*dropped, False])
    found = without_rows(unchecked(HeldRows(X[:13]), Y[:13]), dropped).vectors.features
    wanted = np.array(wanted, int) % len(found)
    np.testing.assert_array_equal(found[wanted], X[:13][~dropped][wanted])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_pairs_across_sessions_are_counted(rows):
    expected = sum(a[0] == b[0] and a[1] < b[1] for a in rows for b in rows)
    assert copies._count_pairs_across_sessions(*np.array(rows).T) == expected


@pytest.mark.parametrize("rows", [X, X.astype(np.float16), RNG.poisson(0.2, (240, 200)), HeldRows(X)])
def test_a_copy_counts_once_and_a_row_of_two_identities_not_at_all(rows):
    doubled = np.r_[rows[:], rows[:30]]
    doubled = HeldRows(doubled) if isinstance(rows, StoredRows) else doubled
    np.testing.assert_array_equal(checked(doubled, np.r_[Y, Y[:30]]).vectors.features[:], rows[:])
    np.testing.assert_array_equal(checked(doubled, np.r_[Y, Y[:30] + 1]).vectors.features[:], rows[:][30:])


def test_a_file_imported_twice_gives_the_rates_of_the_file():
    twice, once = sw.fit(np.r_[X, X], np.r_[Y, Y], method="plda"), sw.fit(X, Y, method="plda")
    assert twice.operating_point == once.operating_point
    with pytest.raises(sw.SamewiseError, match="give each vector one identity"):
        sw.fit(np.r_[X, X], np.r_[Y, Y + 100], method="plda")


def test_listed_pairs_outlast_the_copies_that_they_name():
    examples = checked(np.r_[X, X], np.r_[Y, Y], pairs=np.r_[PAIRS + np.array([0, 240]), [[3, 243]]])
    assert examples.pairs.tolist() == PAIRS.tolist()


def test_with_pairs_alone_equal_rows_are_one_sample():
    examples = checked(X[PAIRS.ravel()], pairs=np.arange(PAIRS.size).reshape(-1, 2), same=SAME)
    assert len(np.unique(examples.pairs)) == len(np.unique(PAIRS))
    np.testing.assert_array_equal(examples.vectors.features[examples.pairs], X[PAIRS])


def test_an_embedder_that_gives_one_vector_for_everything_is_noticed():
    assert "duplicates of another identity's" in warnings_of(np.tile(X[0], (240, 1)), Y)


def test_a_vector_that_many_identities_give_stays_in_the_rates():
    rows = X.copy()
    rows[np.unique(Y, return_index=True)[1][:10]] = 0.5
    result = sw.evaluate(rows, Y, model=sw.Euclidean().fit(X, Y).model_, fmr=0.01).results[0]
    assert np.count_nonzero(result.exhaustive_trials.impostors.scores > -1e-9) == 10 * 9 / 2


def test_a_few_duplicates_get_only_a_note(caplog):
    with caplog.at_level(logging.INFO, "samewise"):
        assert warnings_of(np.r_[X, X[:1]], np.r_[Y, Y[:1]]) == ""
    assert "1 of 241 vectors are duplicates within their identity, such as rows 0 and 240" in caplog.text


def test_duplicates_matter_only_across_sessions():
    rows, identities, days = np.r_[X, X], np.r_[Y, Y], np.arange(240) % 3
    assert warnings_of(rows, identities, sessions=np.r_[days, days]) == ""
    assert "240 of 480 vectors are duplicates" in warnings_of(rows, identities, sessions=np.r_[days, days + 1])


@pytest.mark.parametrize(
    ("pairs", "same"),
    [
        ([[5, 5]], [True]),
        ([[5, 5]], [False]),
        (PAIRS[:99, ::-1], SAME[:99]),
        ([[i, 240 + i] for i in range(20)], [True] * 20),
        ([[0, 239], [239, 0]], [True, False]),
    ],
    ids=["with itself", "unlike itself", "repeats", "copies", "both ways"],
)
def test_trivial_and_contradictory_pairs_are_left_out(pairs, same):
    examples = checked(np.r_[X, X[:20]], pairs=np.r_[PAIRS, pairs], same=np.r_[SAME, same])
    assert (examples.pairs.tolist(), examples.same.tolist()) == (PAIRS.tolist(), SAME.tolist())


def test_a_different_pair_of_equal_vectors_stays_as_a_false_match():
    examples = checked(np.r_[X, X[:1]], pairs=np.r_[PAIRS, [[0, 240]]], same=np.r_[SAME, False])
    assert examples.pairs[-1].tolist() == [0, 240]


def test_a_few_labels_against_the_identities_are_left_out_and_many_are_refused():
    slipped = SAME ^ (np.arange(600) < 3)
    assert checked(X, Y, pairs=PAIRS, same=slipped).pairs.tolist() == PAIRS[3:].tolist()
    assert "had contradictory labels" in "".join(sw.fit(X, Y, pairs=PAIRS, same=slipped, method="cosine").notes)
    with pytest.raises(sw.SamewiseError, match="600 have a label that contradicts the identities"):
        checked(X, Y, pairs=PAIRS, same=~SAME)
    with pytest.raises(sw.SamewiseError, match="60 are listed as both same and different"):
        checked(X, pairs=np.r_[PAIRS, PAIRS[:30]], same=np.r_[SAME, ~SAME[:30]])


def test_the_label_of_a_pair_does_not_contradict_a_placeholder():
    rows, identities = with_strangers("unknown")
    strangers = np.arange(240, 270).reshape(-1, 2)
    examples = checked(rows, identities, pairs=np.r_[PAIRS, strangers], same=np.r_[SAME, [False] * 15])
    assert examples.pairs.tolist() == PAIRS.tolist()


def pairs_with_copies():
    """Of 30,000 rows and their copies: 10,000 pairs of a row with its copy, and 35,000 others."""
    first = np.arange(35_000)
    others = np.c_[first % 30_000, (first + 1 + first // 30_000) % 30_000]
    return np.r_[np.c_[first, first + 30_000][:10_000], others]


def test_large_stored_data_is_sampled_and_its_faults_are_still_found(monkeypatch):
    class Counted(HeldRows):
        count = 0

        def _read(self, rows):
            self.count += len(rows)
            return super()._read(rows)

    monkeypatch.setattr(failures, "MAX_VALUES_ALWAYS_SCANNED", 0)
    monkeypatch.setattr(copies, "MAX_SAMPLED_ROWS", 2_000)
    rows, identities = people(10_000, 3)
    clean = Counted(people(10_000, 6)[0])
    assert warnings_of(clean, people(10_000, 6)[1]) == ""
    assert clean.count < len(clean) / 8
    stored = Counted(np.r_[rows, rows])
    assert len(checked(stored, np.r_[identities, identities]).vectors) == 30_000
    assert len(checked(stored, pairs=pairs_with_copies(), same=np.arange(45_000) < 20_000).pairs) == 35_000
    stored.matrix[::100] = 0
    assert "600 of 60,000 vectors" in warnings_of(stored, np.r_[identities, identities])


def test_missing_cells_neither_raise_nor_hide_an_alarm():
    def gappy(rows):
        return np.c_[np.where(np.random.default_rng(1).random(rows.shape) < 0.2, np.nan, rows), [np.nan] * len(rows)]

    rows = gappy(X)
    with np.errstate(all="raise", under="ignore"):
        assert warnings_of(unchecked(rows, Y)) == ""
    negated = np.where(np.isnan(rows), -rows, rows)  # NaN has a sign too.
    assert "240 of 480 vectors are duplicates" in warnings_of(unchecked(np.r_[rows, negated], np.r_[Y, Y]))
    assert "unlike units" in warnings_of(unchecked(rows * [1e4, *[1] * 12], Y))
    strangers, identities = with_strangers("0000")
    assert "taken as unlabelled" in warnings_of(unchecked(gappy(strangers), identities))
    rows[7] = np.nan
    assert "1 of 240 vectors, such as row 7" in warnings_of(unchecked(rows, Y))


def test_the_means_of_identities_are_no_samples(tmp_path):
    rows, ids = X.copy(), [f"s{row}" for row in range(240)]
    own = np.flatnonzero(Y == 0)
    rows[own[0]] = 0
    trials = [f"p{who} s{row}" for who in (0, 1, 2) for row in range(240) if Y[row] in (1, 2, 3)]
    (tmp_path / "trials").write_text("\n".join(["a b", *trials]))
    examples = gather(sw.Vectors(rows, ids, [f"p{who}" for who in Y]), pairs=sw.read_pairs(tmp_path / "trials"))
    with collecting() as heard:
        examples = check_data(examples, ["p2"]).examples
    assert len(heard.warning_texts()) == 1
    assert "1 of 234 vectors" in heard.warning_texts()[0]
    assert (examples.n_samples, examples.n_means) == (233, 1 + 1 + 6)
    assert all(name.startswith("mean of") for name in examples.vectors.ids[233:])
    np.testing.assert_allclose(examples.vectors.features[233], X[own[1:]].mean(axis=0))


def test_an_identitys_mean_holds_no_copy_of_the_sample_that_it_is_tested_on(tmp_path):
    ids, identities = ["a1", "a2", "a3", "a1 again", "b1"], ["ann"] * 4 + ["bob"]
    (tmp_path / "trials").write_text("a b\nann a1\nann b1\n")
    examples = gather(sw.Vectors(X[[0, 1, 2, 0, 3]], ids, identities), pairs=sw.read_pairs(tmp_path / "trials"))
    np.testing.assert_allclose(examples.vectors.features[examples.pairs[0, 0]], X[1:3].mean(axis=0))


@pytest.mark.parametrize("units", [[1] * 11 + [1_000], [1e-4] + [1] * 11, np.geomspace(1, 1e4, 12)])
def test_unlike_units_get_a_warning_under_a_method_that_minds(units):
    table = pd.DataFrame(X * units).add_prefix("f").assign(identity=Y)
    methods = ["kissme", "kernel-plda", Standardised(sw.PLDA()), "ec-rmml"]
    (said,) = (text for text in sw.evaluate(table, methods=methods).warnings if "units" in text)
    assert "drown the small in kissme, ec-rmml. Standardise the columns" in said
    assert 'as column "f0"' in said or 'column "f11" varies' in said


def test_auto_minds_no_units_but_a_pca_does():
    rows = X * np.geomspace(1, 1e4, 12)
    assert "units" not in "".join(sw.fit(rows, Y, cohort=20).notes)
    assert "units" in "".join(sw.fit(rows, Y, method="kernel-plda", pca=6).notes)


def test_a_model_of_dense_vectors_knows_failures_in_any_data():
    few = replace(gather(X[:6, :1], list("aabbcc")), vectors=sw.Vectors(np.r_[X[:5, :1], [[0]]]))
    assert [len(check_data(few, None, known_dense=known).examples.vectors) for known in (False, True)] == [6, 5]


def test_a_table_with_missing_cells_and_a_failure_is_fitted():
    rows = np.where(RNG.random(X.shape) < 0.05, np.nan, X)
    rows[3] *= 0
    model = sw.fit(pd.DataFrame(rows).add_prefix("f"), Y, method="plda")
    assert "1 of 240 vectors are left out" in "".join(model.notes)
    assert (model.compare(rows[:6], rows[:6]) > -1e29).tolist() == [True] * 3 + [False] + [True] * 2


def test_an_identitys_short_codes_are_equal_by_chance_but_its_long_ones_are_copies():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    bits = (rng.normal(size=(40, 64))[y] + 0.35 * rng.normal(size=(200, 64)) > 0).astype(float)
    assert len(np.unique(bits[:, :16], axis=0)) < 190
    assert "within their identity" not in warnings_of(bits[:, :16], y)
    bits[1::10] = bits[::10]
    assert "20 of 200 vectors are duplicates within their identity" in warnings_of(bits, y)
