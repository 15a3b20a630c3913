import numpy as np
import pytest

from samewise.core.diagnostics import SamewiseWarning
from samewise.core.errors import SamewiseError
from samewise.io.formats.csv_writer import write_table
from samewise.io.score_files import read_scores, read_split_scores


@pytest.fixture
def saved(tmp_path):
    def save(text, name="scores"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1 0.5\n-1 nan\n-1 -2\n", {}),
        ("0.5,1.0\n,0.0\n-2,0.0\n", {}),
        ("Score;Label\n0,5;Genuine\nNA;Impostor\n-2;Impostor\n", {}),
        ("u1 - bonafide 0.5\nu2 A1 spoof nan\nu3 A2 spoof -2\n", {}),
        ("u1 real 0.5\nu2 fake nan\nu3 forged -2\n", {"same_label": "real"}),
        ("sim,gt,decision\n0.5,1,0\nnan,0,1\n-2,0,1\n", {}),
        ("0.5 0.1 1 0\nnan 0.2 0 1\n-2 0.3 0 1\n", {"score_column": "1", "label_column": "3"}),
    ],
)
def test_label_and_score_columns(saved, text, options):
    scores = read_scores(saved(text), **options)
    np.testing.assert_array_equal(scores.scores, [0.5, np.nan, -2])
    assert (scores.same.tolist(), scores.a, scores.identity_a) == ([True, False, False], None, None)


@pytest.mark.parametrize(
    ("text", "a"),
    [("1 1 p1 0.5\n1 02 p2 0.25\n", ["1", "1"]), ("1 m1 1 p1 0.5\n1 m2 02 p2 0.25\n", ["m1", "m2"])],
)
def test_bob_gives_identities(saved, text, a):
    scores = read_scores(saved(text))
    assert (scores.scores.tolist(), scores.same.tolist()) == ([0.5, 0.25], [True, False])
    assert (scores.identity_a.tolist(), scores.identity_b.tolist()) == (["1", "1"], ["1", "02"])
    assert (scores.a.tolist(), scores.b.tolist()) == (a, ["p1", "p2"])


def test_ids_beside_a_label_are_kept(saved):
    scores = read_scores(saved("x y target 0.5\ny z nontarget 0.25\n"))
    assert (scores.a.tolist(), scores.b.tolist()) == ([*"xy"], [*"yz"])


def test_kaldi_scores_are_matched_to_their_trials(saved):
    trials = saved("x y target\nx z nontarget\n", "trials")
    with pytest.warns(SamewiseWarning, match=r": 1 scores") as caught:
        scores = read_scores(saved("x z 0.25\ny x 9\nx y 0.5\n"), trials=trials)
    assert [warning.message.code for warning in caught] == ["unused-scores"]
    assert (scores.scores.tolist(), scores.same.tolist()) == ([0.5, 0.25], [True, False])
    assert read_scores(saved("0.5\n0.25\n"), trials=trials).b.tolist() == [*"yz"]
    with pytest.raises(SamewiseError, match=r'line 2: .* no score for "x" and "z"'):
        read_scores(saved("x y 0.5\n"), trials=trials)


def test_our_own_decisions_are_never_taken_for_the_truth(tmp_path, saved):
    path, values = tmp_path / "scores.csv", [1 / 3, -2 / 7]
    write_table(
        path,
        {
            "a": ["=1+1"] * 2,
            "b": ["007", "NA"],
            "score": values,
            "probability": [1, 0],
            "decision": ["same", "different"],
        },
    )
    with pytest.raises(SamewiseError, match="`trials`"):
        read_scores(path)
    scores = read_scores(path, trials=saved("a,b,same\n=1+1,007,0\n=1+1,NA,1\n"))
    assert (scores.scores.tolist(), scores.same.tolist()) == (values, [False, True])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("u1 real 0.5\nu2 fake 0.2\nu3 fake 0.1\n", {}, '"real" means same or different; .*`same_label`'),
        ("real 0.5\nfake 0.2\n", {"same_label": "live"}, 'no row has the `same_label` "live"'),
        ("1 0.5 0.7\n0 0.2 0.1\n", {}, "`score_column`"),
        ("1 0 0.7\n0 1 0.1\n", {}, "`label_column`"),
        ("1 0.5\n0 0.2\n0 failed\n", {}, 'line 3, column "2": "failed"'),
        ("0.5\n0.2\n", {}, "`trials`"),
    ],
)
def test_doubt_names_the_flag(saved, text, options, message):
    with pytest.raises(SamewiseError, match=message):
        read_scores(saved(text), **options)


def test_genuine_and_impostor_files(saved):
    scores = read_split_scores(saved("score\n80\n90\n", "genuine"), saved("x y 0.5\n", "impostor"))
    assert (scores.scores.tolist(), scores.same.tolist()) == ([80, 90, 0.5], [True, True, False])
    with pytest.raises(SamewiseError, match="decimal comma"):
        read_split_scores(saved("0,5\n0,25\n"), saved("1\n", "impostor"))


def test_real_scores(real_data):
    bob = read_scores(real_data / "scores/bob-dev.txt")
    compared = ~np.isnan(bob.scores)
    assert ((~compared).sum(), bob.same[compared].sum(), (~bob.same[compared]).sum()) == (54, 451, 495)
    spoofing = read_scores(real_data / "scores/asvspoof2019-ocsoftmax.txt")
    assert (len(spoofing), spoofing.same.sum(), spoofing.a) == (71_237, 7355, None)


def test_two_unknowns_are_no_same_pair(saved):
    lines = "identity_a,identity_b,score\nann,ann,0.9\nann,unknown,0.2\n"
    assert read_scores(saved(lines)).same.tolist() == [True, False]
    with pytest.raises(SamewiseError, match=r'line 4, .* both identities are "unknown"'):
        read_scores(saved(lines + "unknown,unknown,0.1\n"))
    numbered_below_zero = "identity_a,identity_b,score\n-1,-1,0.9\n-1,-3,0.2\n"
    assert read_scores(saved(numbered_below_zero)).same.tolist() == [True, False]


def test_identities_do_not_overrule_labels(saved):
    lines = "claimed_id,real_id,label,score\nann,ann,target,0.9\nann,bo,nontarget,0.2\n"
    assert read_scores(saved(lines)).identity_b.tolist() == ["ann", "bo"]
    path = saved(lines + "ann,ann,spoof,0.8\n")
    with pytest.raises(SamewiseError, match=r"line 4, .*`label_column`"):
        read_scores(path)
    scores = read_scores(path, label_column="label")
    assert (scores.same.tolist(), scores.spoof.tolist()) == ([True, False, False], [False, False, True])


@pytest.mark.parametrize("no_attack", ["bonafide", "Bona fide", "None"])
def test_no_attack_may_be_spelt_in_any_way(saved, no_attack):
    rows = f"ann,ann,{no_attack},0.9\nann,bob,{no_attack},0.1\nann,ann,print,0.7\n"
    assert read_scores(saved("claimed_id,real_id,attack_type,score\n" + rows)).same.tolist() == [True, False, False]


def test_genuine_and_impostor_files_may_hold_distances(tmp_path):
    (tmp_path / "genuine.csv").write_text("distance\n0.1\n0.2\n")
    (tmp_path / "impostor.csv").write_text("distance\n0.8\n0.9\n")
    assert read_split_scores(tmp_path / "genuine.csv", tmp_path / "impostor.csv").are_distances()
