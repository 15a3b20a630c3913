"""Keeping a gallery from the command line, from an unnamed pile to a refitted model."""

import json

import numpy as np
import pandas as pd
from synthetic import people
from typer.testing import CliRunner

import samewise as sw
from samewise.cli.app import app


def run(*arguments, status=0):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    assert result.exit_code == status, result.output
    return result


def test_a_pile_is_named_corrected_refitted_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, identities = people(8, 6, 40)
    np.save("pile.npy", X)
    run("create", "g")
    assert "no model yet" in run("inspect", "g").stdout
    assert json.loads(run("add", "g", "pile.npy", "--json").stdout)["added"] == list(range(1, 49))
    for _ in range(2):
        run("suggest", "g", "-o", "suggestions.csv")
    assert len(pd.read_csv("suggestions.csv")) == 48

    for identity in range(7):
        run("assign", "g", *(1 + np.flatnonzero(identities == identity)), "--name", f"p{identity}")
    run("rename", "g", "p0", "=ann")
    run("merge", "g", "p1", "p2")
    assert 'merging "p1" into "p2"' in run("undo", "g").stdout
    first = 1 + np.flatnonzero(identities == 0)[0]
    run("reject", "g", first, "--name", "=ann")
    assert sw.Gallery("g").identities == {"=ann": 5} | {f"p{identity}": 6 for identity in range(1, 7)}
    run("samples", "g", "-o", "samples.csv")
    assert ",=ann" not in (tmp_path / "samples.csv").read_text()

    assert str(sw.Gallery("g").model.operating_point.fnmr) == "unknown"
    assert json.loads(run("refit", "g", "--json").stdout)["n_identities"] == 7
    assert sw.Gallery("g").model.operating_point.fnmr.pairs > 0
    assert json.loads(run("review", "g", "--json").stdout).keys() == {"misfiled", "lookalikes"}
    run("remove-samples", "g", first)
    run("backup", "g", "copy")
    run("vectors", "copy", "-o", "all.npz")
    assert len(sw.read_vectors("all.npz")) == 47
    assert "no sample has the number" in run("assign", "g", first, "--name", "x", status=2).stderr
    assert "a gallery here already" in run("create", "g", status=2).stderr


def test_a_gallery_with_no_model_takes_an_enrolment(demo_folder, tmp_path):
    sw.Gallery.create(tmp_path / "g")
    result = CliRunner().invoke(app, ["enrol", str(tmp_path / "g"), str(demo_folder / "birds/enrol.csv")])
    assert result.exit_code == 0
    assert len(sw.Gallery(tmp_path / "g").identities) == 20
