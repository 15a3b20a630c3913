import errno
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from synthetic import assert_close, people, with_rule

import samewise as sw
from samewise.core.vectors import Recipe
from samewise.io.formats.container import Layout
from samewise.learners.probabilistic.kernel_plda import KernelPLDA
from samewise.learners.wrappers import Fused
from samewise.model.model import FORMAT
from samewise.scoring.steps import UnitLength

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

X, Y = people()
FIXTURES = Path(__file__).parent / "fixtures"
# The other layouts only serve a migration, and are in no file.
RECORDS = {name: layout for name, layout in FORMAT.layouts.items() if isinstance(layout.kind, type)}


@pytest.fixture(scope="module")
def model():
    return sw.fit(X, Y, method="plda", fmr=0.05)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.samewise")), ids=lambda path: path.stem)
@pytest.mark.parametrize("saved_again", [False, True])
def test_files_of_every_released_format_open_whole(path, saved_again, tmp_path):
    """The fixtures were written once, by the release that introduced their format. Never write them again."""
    expected, model = json.loads(path.with_suffix(".json").read_text()), sw.load(path)
    if saved_again:
        model.save(tmp_path / "again")
        model = sw.load(tmp_path / "again")
    a, b = expected["a"], expected["b"]
    assert_close(model.compare(a, b), expected["scores"], 1e-9)
    assert_close(model.probability(a, b), expected["probabilities"], 1e-9)
    assert model.verify(a, b).tolist() == expected["decisions"]
    assert [model.method, model.threshold, list(model.notes)] == [expected[k] for k in ("method", "threshold", "notes")]
    assert str(model.operating_point.fmr) == expected["fmr"]
    assert model.recipe == Recipe("lbp", {"cell": 10, "crop": [80, 150]}, {"weights": np.arange(3.0)})


def test_the_fixtures_hold_every_type_that_a_file_can():
    headers = b"".join(path.read_bytes() for path in FIXTURES.glob("*.samewise"))
    assert [name for name in RECORDS if f'\\"type\\": \\"{name}\\"'.encode() not in headers] == []


def test_a_released_statistics_file_opens():
    statistics = sw.Statistics.load(FIXTURES / "v1.statistics")
    expected = sw.RMML().fit(np.arange(24.0).reshape(8, 3) ** 2 % 7, list("aabbccdd")).get_mahalanobis_matrix()
    assert_close(sw.RMML().fit_statistics(statistics).get_mahalanobis_matrix(), expected, 1e-9)


def test_every_flipped_bit_or_cut_is_refused_or_harmless(tmp_path):
    sw.calibrate(sw.PLDA().fit(*people(seed=1)).model_, X, Y).save(path := tmp_path / "m")
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(sw.SamewiseError, match="truncated"):
            sw.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ (1 << place % 8)]) + whole[place + 1 :])
        try:
            sw.load(path).save(path)
        except sw.SamewiseError:
            refused += 1
        else:  # The last digit of a float can change without changing the float.
            assert path.read_bytes() == whole
    assert refused > 0.98 * len(whole) / 7


def test_a_newer_format_is_refused_with_the_reason(model, tmp_path):
    replace(FORMAT, version=99).write(tmp_path / "m", model)
    with pytest.raises(sw.SamewiseError, match=r"version 99.*upgrade"):
        sw.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("record", "sign"),
    [
        ({"spline": Layout(UnitLength, "power")}, 'it holds a "spline"'),
        ({"unit-length": Layout(UnitLength, "power", floor="power")}, 'its "unit-length" has a "floor"'),
    ],
)
def test_an_unknown_record_or_key_is_put_down_to_a_newer_samewise(model, record, sign, tmp_path):
    known = {name: layout for name, layout in FORMAT.layouts.items() if name != "unit-length"}
    replace(FORMAT, layouts=known | record).write(tmp_path / "m", model)
    with pytest.raises(sw.SamewiseError, match=f"made by a newer Samewise \\({sign}"):
        sw.load(tmp_path / "m")


def test_the_manual_gives_every_record_with_its_keys():
    page = (Path(__file__).parents[2] / "docs" / "reference/model-file.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \|(.*?)\|", page, re.MULTILINE)
    written = {name: set(re.findall(r"`(\w+)`", keys)) for name, keys in rows}
    assert written == {name: set(layout.attributes) for name, layout in RECORDS.items()}


def test_calibrating_a_model_of_format_1_drops_its_old_thresholds_notes():
    old = sw.load(FIXTURES / "v1-distance.samewise")
    assert any(text.startswith("Threshold and") for text in old.notes)
    anew = sw.calibrate(old, *people(100, width=old.width), fmr=0.2)
    assert [text[:10] for text in anew.notes if "this threshold" not in text] == ["Trained on", "Calibrated"]


def test_a_plda_head_keeps_the_variances_of_its_gaussian_model(tmp_path):
    sw.PLDA().fit(X, Y).save(tmp_path / "m")
    scorer = sw.load(tmp_path / "m").scorer
    v, ones = scorer.head.variances, np.ones((2, 2))
    a, b = scorer.transform(X[:2]) / np.sqrt(v / (2 * v + 1))
    same, different = (
        sum(multivariate_normal.logpdf([a[i], b[i]], cov=np.eye(2) + v[i] * shared) for i in range(len(v)))
        for shared in (ones, np.eye(2))
    )
    assert scorer.score_pairs(X, np.array([[0, 1]]))[0] == pytest.approx(same - different)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_ctrl_c_leaves_the_old_file_and_no_draft(model, tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    (path := tmp_path / "m").write_bytes(b"the old model")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((sw.SamewiseError, KeyboardInterrupt)):
        model.save(path)
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"the old model"]


def test_the_file_gets_the_usual_permissions(model, tmp_path):
    model.save(tmp_path / "m")
    (tmp_path / "plain").touch()
    assert (tmp_path / "m").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_decisions_and_probabilities_follow_the_scores(model):
    a, b = X[:100], X[100:200]
    scores, odds = model.compare(a, b), np.exp(model.log_likelihood_ratio(a, b))
    assert model.verify(a, b).tolist() == (scores >= model.threshold).tolist()
    assert_close(model.probability(a, b, prior=0.1), odds / (odds + 9), 1e-12)
    on_the_line = with_rule(model, operating_point=replace(model.operating_point, threshold=scores[0]))
    assert on_the_line.verify(a, b)[0]


@pytest.mark.parametrize(
    "method", ["cosine", "euclidean", "plda", "ec-rmml", Fused([KernelPLDA(), sw.KISSME()], [1, 2])]
)
def test_the_score_is_an_inner_product(method):
    model = sw.fit(X, Y, method=method)
    assert_close(model.query_vectors(X[:5]) @ model.gallery_vectors(X).T, model.compare_all(X[:5], X), 1e-9)


def test_distances_stay_accurate_in_float32_far_from_the_origin():
    far = (X + 1000).astype(np.float32)
    expected = -np.square(far[:, None].astype(float) - far).sum(axis=2)
    assert_close(sw.Euclidean().fit(far, Y).compare_all(far, far), expected, 1e-5)


def test_tensors_lists_single_vectors_and_no_vectors(model):
    torch = pytest.importorskip("torch")
    expected = model.compare(X[:3], X[3:6])
    assert_close(model.compare(torch.tensor(X[:3], requires_grad=True), X[3:6].tolist()), expected, 1e-12)
    assert_close(model.compare(X[0], X[3:6])[0], expected[0], 1e-9)
    assert model.compare(X[:0], X[:0]).shape == (0,)


def test_named_columns_are_matched_by_name():
    frame = pd.DataFrame(X).add_prefix("f").assign(identity=Y.astype(str))
    model = sw.fit(frame, method="kissme")
    assert_close(model.compare_all(frame.iloc[:, ::-1], frame), model.compare_all(X, X), 1e-12)
    wider = sw.Vectors(np.c_[Y, X], feature_names=("ring", *frame.columns[:-1]))
    assert_close(model.compare_all(wider, X), model.compare_all(X, X), 1e-12)
    with pytest.raises(sw.SamewiseError, match='lacks the column "f3"'):
        model.compare(frame.drop(columns=["f3", "identity"]), X)
    assert_close(model.compare_all(pd.DataFrame(X).add_prefix("g"), X), model.compare_all(X, X), 1e-12)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.rename(columns={"c": "c_ppm"}),
        lambda table: table.rename(columns={"c": "c_ppm"}).iloc[:, ::-1],
        lambda table: table.rename(columns=lambda heading: f"{heading} (mm)"),
    ],
    ids=["one renamed", "and reordered", "all renamed"],
)
def test_a_table_with_other_headings_is_refused_and_never_goes_by_position(change):
    table = pd.DataFrame(X, columns=list("cdefghijklmn"))
    model = sw.fit(table, Y, method="kissme")
    with pytest.raises(sw.SamewiseError, match='lacks the column "c"'):
        model.compare(change(table), table)


def test_vectors_made_another_way_are_refused(model):
    with pytest.raises(sw.SamewiseError, match="not made the way"):
        replace(model, recipe=Recipe("lbp", {"cell": 10})).compare(sw.Vectors(X, recipe=Recipe("lbp", {"cell": 8})), X)
