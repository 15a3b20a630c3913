import csv
import json
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from synthetic import pairs_of, people
from typer.testing import CliRunner

import samewise as sw
from samewise.cli.app import app
from samewise.cli.option_groups import TrainingOptions
from samewise.cli.options import METHOD_NAMES
from samewise.learners.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

X, Y = people()
IDS = ["=1+1", "<b>", "[red]", "$x^$", "007", "NA", *(f"v{row}" for row in range(6, len(X)))]
PAIRS, SAME = pairs_of(Y)


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X).add_prefix("f").assign(id=IDS, identity=Y, site=np.where(Y % 2, "[bold]", "\x1b[2J"))
    table.to_csv("v.csv", index=False)
    a, b = np.array(IDS)[PAIRS].T
    pd.DataFrame({"a": a, "b": b, "same": SAME.astype(int)}).to_csv("p.csv", index=False)


@pytest.fixture
def model():
    run("fit", "v.csv", "--method", "plda", "--fmr", 0.05, "-o", "m")
    return sw.load("m")


def test_evaluate_gives_what_python_gives():
    printed = as_json("evaluate", "v.csv", "--method", "ec-rmml", "--method", "cosine", "--param", "strength=0.3")
    expected = sw.evaluate(X, Y, methods=["ec-rmml", "cosine"], params={"strength": 0.3})
    assert [result["method"] for result in printed["results"]] == ["ec-rmml", "cosine"]
    assert [result["eer"] for result in printed["results"]] == pytest.approx([r.eer for r in expected.results])


def test_the_default_line_up_prints_users_text_as_text():
    shown = run("evaluate", "v.csv", "--pairs", "p.csv", "--group-by", "site").stdout
    assert all(text in shown for text in ("auto", "[bold]", r"\x1b[2J", "same population"))
    assert "\x1b" not in shown


@pytest.mark.parametrize("options", [(), ("--pairs", "p.csv")], ids=["identities", "pairs"])
def test_evaluate_is_brief_unless_asked(options):
    shown = run("evaluate", "v.csv", *options)
    lines = [part for line in shown.output.splitlines() for part in textwrap.wrap(line, 100) or [""]]
    assert len(lines) <= 24
    assert shown.stdout.startswith("Use the ")
    everything = run("evaluate", "v.csv", *options, "--method", "auto", "--verbose").stdout
    for detail in ("minDCF", "equal errors", "Fold 1: ", "folds disjoint by"):
        assert (detail in everything, detail in shown.stdout) == (True, False)


def test_evaluate_promises_nothing_from_seen_identities():
    shown = run("evaluate", "v.csv", "--method", "kissme", "--seen-identities").stdout
    assert "SEEN IDENTITIES" in shown
    assert "only for new identities" not in shown


def test_the_same_command_twice_gives_the_same_bytes(tmp_path):
    for name in ("one", "two"):
        subprocess.run([sys.executable, "-m", "samewise", "fit", "v.csv", "--cohort", "50", "-o", name], check=True)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


def test_score_keeps_the_lists_order_and_feeds_metrics(model):
    run("score", "m", "v.csv", "--pairs", "p.csv", "-o", "s.csv")
    with open("s.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    a, b = X[PAIRS.T]
    assert list(rows[0]) == ["a", "b", "score", "log_likelihood_ratio", "decision"]
    assert [float(row["log_likelihood_ratio"]) for row in rows] == pytest.approx(model.log_likelihood_ratio(a, b))
    assert [row["a"].removeprefix("'") for row in rows] == [IDS[row] for row in PAIRS[:, 0]]
    assert not any(row[side].startswith("=") for row in rows for side in "ab")
    assert [float(row["score"]) for row in rows] == pytest.approx(model.compare(a, b))
    assert [row["decision"] == "same" for row in rows] == model.verify(a, b).tolist()
    assert as_json("metrics", "s.csv", "--trials", "p.csv")["eer"] == sw.metrics.eer(SAME, model.compare(a, b))


def test_a_probability_needs_a_prior(model):
    run("score", "m", "v.csv", "--pairs", "p.csv", "-o", "s.csv", "--prior", 0.01)
    with open("s.csv", encoding="utf-8-sig") as file:
        probabilities = [float(row["probability"]) for row in csv.DictReader(file)]
    assert probabilities == pytest.approx(model.probability(*X[PAIRS.T], prior=0.01))
    assert as_json("verify", "m", "007", "NA", "--vectors", "v.csv")["probability"] is None


def test_verify_inspect_and_calibrate(model):
    verdict = as_json("verify", "m", "007", "NA", "--vectors", "v.csv", "--prior", 0.1)
    assert verdict["probability"] == pytest.approx(model.probability(X[4], X[5], prior=0.1)[0])
    assert run("verify", "m", "[red]", "[red]", "--vectors", "v.csv").stdout.startswith("same\n")
    assert as_json("inspect", "m")["threshold"] == model.threshold
    assert "same population" in run("inspect", "m").stdout
    assert "trained the model" in run("calibrate", "m", "v.csv", "-o", "m", status=2).stderr
    new, identities = people(seed=1)
    np.savez("new.npz", features=new, identities=identities)
    assert as_json("calibrate", "m", "new.npz", "--fmr", 0.01, "-o", "m")["threshold"] > model.threshold
    assert as_json("evaluate", "new.npz", "--model", "m")["results"][0]["operating_point"]["fmr"]["value"] < 0.011


def test_metrics_on_separate_files_of_distances():
    np.savetxt("g.txt", [1, 2, 3, 6])
    np.savetxt("i.txt", [5, 7, 8, 9])
    assert "--lower-is-same" in run("metrics", "--genuine", "g.txt", "--impostor", "i.txt").stderr
    printed = as_json("metrics", "--genuine", "g.txt", "--impostor", "i.txt", "--lower-is-same")
    assert (printed["eer"], printed["at_eer"]["threshold"]) == (0.25, 5.5)


def test_metrics_on_real_score_files(real_data):
    bob = as_json("metrics", real_data / "scores/bob-dev.txt")
    assert (round(100 * bob["eer"], 2), bob["failures"]) == (6.21, 54)
    assert (bob["at_eer"]["fmr"]["errors"], bob["at_eer"]["fnmr"]["errors"]) == (31, 28)
    spoof = as_json("metrics", real_data / "scores/asvspoof2019-ocsoftmax.txt", "--lower-is-same")
    assert round(100 * spoof["eer"], 2) == 2.18


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv -o out", "absent.csv"),
        ("fit v.csv -o v.csv", "another name"),
        ("fit v.csv -o nowhere/out", "does not exist"),
        ("fit v.csv -o out --fmr 1e-9", "cannot support"),
        ("fit v.csv -o out --param strength", "NAME=VALUE"),
        ("fit v.csv -o out --memory lots", "like 2GB"),
        ("fit v.csv -o out --split-by camera", "camera"),
        ("fit v.csv -o out --features lbp", "folder of photos"),
        ("score v.csv v.csv --pairs p.csv -o out", "not a Samewise model"),
        ("score m narrow.npy --pairs rows.csv -o out", "width 3, but the model takes vectors of width 12"),
        ("score m v.csv --pairs rows.csv -o out", 'rows.csv, line 2: no vector in v.csv has the id "0"'),
        ("verify m v7 v8", "--vectors"),
        ("metrics --genuine p.csv", "--impostor"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(model, tmp_path, arguments, message):
    np.save("narrow.npy", X[:, :3])
    (tmp_path / "rows.csv").write_text("a,b\n0,1\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(*arguments.split(), status=2)
    assert message in result.stderr.partition("Error: ")[2]
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_parameters_arrive_as_values():
    given = TrainingOptions(param=["a=1", "b-c=0.5", "d=false", "e=rbf", "f=cosine,1.5", "g=", "h=2,"]).params
    assert given == {"a": 1, "b_c": 0.5, "d": False, "e": "rbf", "f": ("cosine", 1.5), "g": (), "h": (2,)}


def test_help_names_every_method():
    assert set(METHODS) <= set(METHOD_NAMES.replace(",", " ").replace(";", " ").split())


@pytest.mark.parametrize("arguments", ["--help", "fit --help", "score m v.csv --pairs p.csv -o s.csv", "inspect m"])
def test_help_loading_and_scoring_do_not_import_scikit_learn(model, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "samewise", *arguments.split()]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "samewise.cli" in imported
    assert "sklearn" not in imported
    assert "--help" not in arguments or "numpy" not in imported
