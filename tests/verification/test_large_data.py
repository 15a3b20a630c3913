"""The short cuts for large data, each against the long way."""

import logging
from threading import Event, get_ident

import numpy as np
import pytest
from synthetic import assert_close, pairs_of, people
from threadpoolctl import threadpool_limits

import samewise as sw
from samewise.core.diagnostics import collecting, note, warn
from samewise.engine import runner
from samewise.learners import holdout
from samewise.learners.training import passes, training_set
from samewise.learners.training.training_set import TrainingSet
from samewise.prepare.examples import gather
from samewise.report.verdict import verdict
from samewise.verification import fold_scores as scoring
from samewise.verification import protocol_choice

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


@pytest.mark.parametrize("n_identities", [200, 400], ids=["halves", "folds"])
def test_the_folds_statistics_come_from_one_pass(n_identities, monkeypatch):
    X, identities = people(n_identities, 6)
    protocol, summed = protocol_choice.for_averaging(gather(X + 30, identities), None, 0, None), []
    folds = protocol.halves or protocol.folds
    expected = [TrainingSet.from_identities(X[f.train_rows], identities[f.train_rows]).scatter() for f in folds]

    def counting(view, *arguments):
        summed.append(len(view))
        return passes.row_moments(view, *arguments)

    monkeypatch.setattr(training_set, "row_moments", counting)
    for fold, slow in zip(folds, expected, strict=True):
        quick = protocol.training_set(fold).scatter()
        assert_close(quick.same, slow.same, 1e-9)
        assert_close(quick.different, slow.different, 1e-9)
    assert sum(summed) == len(X)


def test_only_the_pairs_that_the_target_needs_are_scored(monkeypatch):
    monkeypatch.setattr(scoring, "CHEAP_OPERATIONS", 0)
    monkeypatch.setattr(scoring, "AMPLE_ERRORS", 500)
    X, identities = people(800, 3)
    for fmr in (1e-2, 1e-3):
        model = sw.fit(X, identities, method="cosine", fmr=fmr)
        stated = model.operating_point.fmr
        assert stated.pairs == pytest.approx(500 / fmr, rel=0.01)
        on_all = np.mean(model.compare_all(X, X)[identities[:, None] < identities] >= model.threshold)
        assert stated.low < on_all < stated.high


def test_large_data_is_evaluated_on_one_fold(monkeypatch):
    X, identities = people(600, 4)
    on_five = sw.evaluate(X, identities, methods="plda", fmr=0.01).best
    monkeypatch.setattr(protocol_choice, "MANY_IDENTITIES", 500)
    evaluation = sw.evaluate(X, identities, methods=["plda", "cosine"], fmr=0.01)
    assert "a fifth held out" in evaluation.protocol
    assert "run fit" in " ".join(verdict(evaluation))
    assert evaluation["plda"].fold_eers == pytest.approx(on_five.fold_eers[:1])
    assert len(sw.evaluate(X, identities, methods="plda", fmr=1e-4).best.fold_eers) == 5


def test_the_short_cuts_take_no_pairs_from_a_group(monkeypatch):
    X, identities = people(600, 4)

    def groups():
        return sw.evaluate(X, identities, methods="cosine", fmr=0.01, group_by=identities < 30).best.groups

    in_full = groups()
    monkeypatch.setattr(protocol_choice, "MANY_IDENTITIES", 500)
    monkeypatch.setattr(scoring, "CHEAP_OPERATIONS", 0)
    monkeypatch.setattr(scoring, "AMPLE_ERRORS", 100)
    assert groups() == in_full


@pytest.mark.parametrize("from_pairs", [False, True])
def test_auto_chooses_on_one_fold_of_large_data(from_pairs, monkeypatch):
    X, identities = people(900, 4)
    pairs = pairs_of(identities, 6_000)
    data = TrainingSet.from_pairs(X, *pairs) if from_pairs else TrainingSet.from_identities(X, identities)
    assert len(holdout.make_holdouts(data, 0)) == 3
    for name, value in {"AMPLE_ROWS": 3_000, "AMPLE_IDENTITIES": 500, "TEST_ROWS": 600}.items():
        monkeypatch.setattr(holdout, name, value)
    (lone,) = holdout.make_holdouts(data, 0)
    assert lone.pairs.max() < 600
    assert sw.Auto().make_choices(data)[1][0].startswith("Auto chose")


def test_scattered_identities_add_up_in_float32_as_they_do_in_float64(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "MANY_OPEN", 10)
    X, identities = people(300, 8, dtype=np.float32)
    np.save(tmp_path / "x.npy", X + 100)
    expected = sw.KISSME().fit((X + 100).astype(float), identities).get_mahalanobis_matrix()
    with sw.resources(memory="100kB"):
        found = sw.KISSME().fit(np.load(tmp_path / "x.npy", mmap_mode="r"), identities).get_mahalanobis_matrix()
    assert_close(found, expected, 1e-4)


def test_folds_side_by_side_give_the_results_of_folds_in_turn():
    X, identities = people(60, 4)
    outcomes = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            outcomes.append(sw.evaluate(X, identities, methods=["kissme", "auto"]))
    assert outcomes[0].warnings == outcomes[1].warnings
    for one, other in zip(*(evaluation.results for evaluation in outcomes), strict=True):
        assert (one.notes, one.fold_eers) == (other.notes, pytest.approx(other.fold_eers))


def test_jobs_in_threads_speak_in_the_order_of_their_tasks(monkeypatch, caplog):
    monkeypatch.setattr(runner, "n_threads", lambda: 2)
    second_has_spoken = Event()

    def job(number):
        assert number or second_has_spoken.wait(10)
        warn("test-warning", f"warning {number}")
        note("test-note", f"note {number}")
        second_has_spoken.set()
        return number

    with collecting() as heard, caplog.at_level(logging.INFO, "samewise"):
        assert list(runner.jobs_in_threads(job, [0, 1])) == [0, 1]
    assert (list(heard.warning_texts()), caplog.messages) == (["warning 0", "warning 1"], ["note 0", "note 1"])


@pytest.mark.parametrize(("count", "expected"), [(1, [True]), (4, [False] * 4), (5, [False] * 4 + [True])])
def test_a_job_that_is_left_over_runs_in_the_callers_thread(monkeypatch, count, expected):
    monkeypatch.setattr(runner, "n_threads", lambda: 2)
    caller = get_ident()
    assert list(runner.jobs_in_threads(lambda _: get_ident() == caller, range(count))) == expected


def test_jobs_in_turn_speak_at_once(caplog):
    def job(number):
        note("test-note", "waiting for a worker")
        return len(caplog.messages)

    with caplog.at_level(logging.INFO, "samewise"):
        assert list(runner.jobs_in_threads(job, [0, 1], most=1)) == [1, 2]
