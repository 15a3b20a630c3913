"""How labels find their rows, and which labels are one."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from synthetic import pairs_of, people

import samewise as sw
from samewise.prepare.data_check import check_data
from samewise.prepare.examples import gather
from samewise.prepare.named_labels import by_name

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

X, Y = people()
TABLE = pd.DataFrame(X).add_prefix("f")


def partition(codes):
    """The same for two numberings of the same groups."""
    return pd.factorize(np.asarray(codes))[0].tolist()


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        (TABLE.sample(frac=1, random_state=0), pd.Series(Y)),
        (TABLE, pd.Series(Y).sort_values()),
        (TABLE.set_axis(np.arange(240) % 120).iloc[::-1], pd.Series(Y, np.arange(240) % 120)),
    ],
    ids=["shuffled rows", "sorted labels", "an index that repeats"],
)
def test_an_index_that_may_have_been_reset_is_refused(table, labels):
    for job in (sw.fit, sw.KISSME().fit, sw.KISSME().partial_fit, sw.Statistics.from_identities):
        with pytest.raises(sw.SamewiseError, match=r"labels\.to_numpy\(\)"):
            job(table, labels)


def test_some_rows_of_a_table_take_their_labels_by_index():
    some = TABLE.sample(frac=0.5, random_state=0)
    assert by_name(pd.Series(Y), some) == Y[some.index].tolist()


def test_keys_and_ids_are_compared_as_text():
    assert by_name({7.0: "ann", " 8": "bob"}, None, np.array(["8", "7"])) == ["bob", "ann"]


def test_every_way_into_an_estimator_matches_labels_by_index():
    table = TABLE.set_axis([f"s{row}" for row in range(240)])
    labels = pd.Series(Y, table.index).sample(frac=1, random_state=0)
    expected = sw.KISSME().fit(table, Y)
    assert expected.score(table, labels) == expected.score(table, Y)
    for learner in (
        sw.KISSME().fit(table, labels),
        sw.KISSME().partial_fit(table, labels),
        sw.KISSME().fit_statistics(sw.Statistics.from_identities(table, labels)),
    ):
        np.testing.assert_allclose(learner.get_mahalanobis_matrix(), expected.get_mahalanobis_matrix(), atol=1e-9)


def test_the_labels_of_pairs_and_of_scores_are_matched_by_index():
    pairs, same = pairs_of(Y)
    index = [f"t{place}" for place in range(600)]
    shuffled = pd.Series(same, index).sample(frac=1, random_state=0)
    assert gather(X, pairs=pd.DataFrame(pairs, index), same=shuffled).same.tolist() == same.tolist()
    assert sw.evaluate_scores(shuffled, pd.Series(same * 1.0, index)).subject.eer == 0


DAYS = np.arange(240) % 3
TIMES = [datetime(2021, 6, 1 + day, 9) + timedelta(seconds=7 * row) for row, day in enumerate(DAYS.tolist())]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y:%m:%d %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%b %d, %Y %H:%M",
        "%Y-%m-%d_%H-%M-%S",
        "%Y-%m-%d",
    ],
)
def test_a_time_counts_by_its_day(form):
    assert partition(gather(X, Y, sessions=[time.strftime(form) for time in TIMES]).sessions) == DAYS.tolist()


def test_times_need_not_be_text():
    for times in (TIMES, pd.Series(TIMES), np.array(TIMES, "datetime64[ns]")):
        assert partition(gather(X, Y, sessions=times).sessions) == DAYS.tolist()


@pytest.mark.parametrize("sessions", [1_622_538_000 + 7 * np.arange(240), [f"IMG_{row}" for row in range(240)]])
def test_a_session_for_each_row_is_refused(sessions):
    with pytest.raises(sw.SamewiseError, match="240 of 240 rows have a session of their own"):
        gather(X, Y, sessions=sessions)


def test_a_day_for_each_row_is_sound():
    days = pd.date_range("2020-01-01", periods=240)
    assert partition(gather(X, Y, sessions=days).sessions) == list(range(240))


@pytest.mark.parametrize("missing", [None, np.nan, ""])
def test_only_a_row_with_an_identity_needs_a_session(missing):
    rows = np.r_[people(80, 1, seed=5)[0], X]
    identities = [*[None] * 80, *Y]
    days = [*[missing] * 80, *DAYS]
    found = check_data(gather(rows, identities, sessions=days), None).examples
    assert found.sessions.tolist() == gather(X, Y, sessions=DAYS).sessions.tolist()

    with pytest.raises(sw.SamewiseError, match="sessions: row 319 "):
        gather(rows, identities, sessions=[*days[:-1], missing])
    with pytest.raises(sw.SamewiseError, match="240 of 240 rows have a session of their own"):
        gather(rows, identities, sessions=[*days[:80], *range(240)])


def clear_people():
    rng, identities = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    return rng.normal(size=(30, 10))[identities] + 0.3 * rng.normal(size=(120, 10)), identities


@pytest.mark.parametrize("retyped", [[2], [1, 4, 5, 119], range(0, 120, 2)])
def test_names_that_differ_in_case_are_one_where_their_vectors_agree(retyped):
    rows, identities = clear_people()
    names = [f"BIRD{who}" if row in retyped else f"Bird{who}" for row, who in enumerate(identities)]
    assert partition(check_data(gather(rows, names), None).examples.identities) == identities.tolist()


def test_case_is_meant_where_the_vectors_differ_and_in_single_letters():
    rows, identities = clear_people()
    keys = [f"{'kK'[who % 2]}ey{who // 2}" for who in identities]
    assert partition(check_data(gather(rows, keys), None).examples.identities) == identities.tolist()
    letters = ["o", "o", "O", "O", *identities[4:]]
    assert len(check_data(gather(rows, letters), None).examples.given_identities.names) == 31
